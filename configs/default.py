"""The shipped pose model.

    python -m hpe_jax.main --config=configs/default.py --data=PATH

PATH holds `faces/`, `scenes/` and the head mesh. It takes about 80 minutes on one CPU core;
docs/model-card.md has the scores. To ship it, copy the workdir's weights to hpe_jax/models/weights.
"""

from ml_collections import ConfigDict

from hpe_configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.confidence = True
    config.data.face_or_not = 0.15
    config.data.tilted = 0.16
    config.max_steps = 30_000
    return config
