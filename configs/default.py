"""The shipped pose model."""

from ml_collections import ConfigDict

from hpe_configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.confidence = True
    config.data.face_or_not = 0.15
    config.data.tilted = 0.16
    config.max_steps = 30_000
    return config
