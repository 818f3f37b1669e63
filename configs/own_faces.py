"""The shipped pose net, tuned on a folder of your own images with a CSV file of boxes and angles.

    python -m hpe_jax.main --config=configs/own_faces.py --data=labels.csv

docs/training.md lays out the file. The weights keep the shipped ones' non-commercial terms,
unless `--config.start_from=` starts it from nothing.
"""

from ml_collections import ConfigDict

from hpe_configs import base, default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.start_from = "default"
    config.model.update(landmarks=False, confidence=False)  # a CSV file has no labels to keep them true
    config.data = base.get_config().data
    config.data.update(train=("faces_csv:train",), validation="faces_csv", test=("faces_csv",))
    config.optimizer.learning_rate = 5e-4
    config.max_steps = 1500
    return config
