"""The first stage of the shipped pose net: TSIR alone, which needs more samples than AGPE and costs less.

    python -m hpe_jax.main --config=configs/tsir.py --data=PATH

PATH is as for `configs/default.py`, which then starts from this workdir. A core takes half an hour.
"""

from ml_collections import ConfigDict

from hpe_configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.tsir_only = True
    config.data.update(face_or_not=0.0, calibration=())
    config.augment.update(any_turn=0.55, loose_boxes=0.45, worn=0.1)
    config.optimizer.learning_rate = 8e-3
    config.max_steps = 15_000
    return config
