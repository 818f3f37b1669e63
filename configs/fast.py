"""The shipped "fast" pose model: the default's design, narrower and on a smaller crop.

    python -m hpe_jax.main --config=configs/fast.py --data=PATH

PATH holds `faces/`, `scenes/` and the head mesh. docs/model-card.md has the cost and the scores.
"""

from ml_collections import ConfigDict

from hpe_configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.model.update(backbone="slim", tsir_backbone="tiny", crop_size=48)
    config.augment.update(any_turn=0.15, loose_boxes=0.3)
    config.optimizer.learning_rate = 8e-3
    config.max_steps = 22_000
    return config
