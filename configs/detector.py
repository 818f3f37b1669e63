"""The shipped face detector.

    python -m hpe_jax.main --config=configs/detector.py --data=PATH

PATH holds `faces/`, `scenes/` and the head mesh. docs/model-card.md has the cost and the scores.
"""

from ml_collections import ConfigDict

from hpe_configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.task = "detector"
    config.data.test = ("scenes_parquet:validation",)
    config.augment.update(turn_deg=10.0, any_turn=0.35, max_turn_deg=125.0, blur=0.011, occlusion=0.1)
    config.batch_size = 64
    config.optimizer.learning_rate = 3.5e-3
    config.max_steps = 16_000
    return config
