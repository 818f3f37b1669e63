"""The first stage of the shipped pose model: TSIR alone, which needs more samples than AGPE and costs less.

    python -m hpe_jax.main --config=configs/tsir.py --data=PATH

PATH holds `faces/` and the head mesh. `configs/default.py` then starts from this workdir.
"""

from ml_collections import ConfigDict

from hpe_configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.tsir_only = True
    config.data.face_or_not = 0.0
    config.augment.update(any_turn=0.55, loose_boxes=0.45, worn=0.1)
    config.optimizer.learning_rate = 8e-3
    config.max_steps = 22_000
    return config
