"""The design of `configs/default.py` at the size of "fast": narrower, and on a smaller crop.

    python -m hpe_jax.main --config=configs/fast.py --data=PATH

PATH is as for `configs/default.py`. A net of this size takes about 40 minutes on one core. This recipe has
not been run to its end; the shipped "fast" weights are from that of release 0.2.0.
"""

from ml_collections import ConfigDict

from hpe_configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.model.update(backbone="slim", tsir_backbone="tiny", crop_size=48)
    config.augment.update(any_turn=0.15, loose_boxes=0.3)
    config.optimizer.learning_rate = 8e-3
    config.max_steps = 15_000
    return config
