"""The design of `configs/default.py` at the size of "fast": narrower, and on a smaller crop.

    python -m hpe_jax.main --config=configs/fast.py --data=PATH

PATH is as for `configs/default.py`. It takes about an hour on one core. The shipped weights have an MAE of
3.58° on AFLW2000.
"""

from ml_collections import ConfigDict

from hpe_configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.model.update(backbone="slim", tsir_backbone="tiny", crop_size=48, local_contrast=False)
    config.data.update(shares=(0.68, 0.06, 0.06, 0.2), face_or_not=0.13, hard_positives=0.02)
    config.augment.update(any_turn=0.15, loose_boxes=0.22, backlight=0.03)
    config.optimizer.learning_rate = 8e-3
    return config
