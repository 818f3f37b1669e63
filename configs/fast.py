"""The "fast" pose model: the default's design, narrower and on a smaller crop.

    python -m hpe_jax.main --config=configs/fast.py --data=PATH

PATH is as for `configs/default.py`. The shipped weights are of this size and this many samples, but
learnt from `faces` alone, without local contrast: 40 minutes on one core, for MAE_FAST on AFLW2000.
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
