"""A first run, on drawn heads, with no download.

    python -m hpe_jax.main --config=configs/quick.py

It takes about a minute on two cores, and its geodesic error falls to a few degrees.
"""

from ml_collections import ConfigDict

from hpe_configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(backbone="tiny", crop_size=32)
    config.data.update(train=("synthetic_heads:train",), validation="synthetic_heads:validation")
    config.data.test = ("synthetic_heads:validation",)
    config.augment.update(any_turn=0.0, occlusion=0.0)
    config.batch_size, config.max_steps = 32, 1500
    config.log_every, config.checkpoint_every = 25, 150
    return config
