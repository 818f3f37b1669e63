"""The shipped pose net, tuned on a folder of your own images with a CSV file of boxes and angles.

    python -m hpe_jax.main --config=configs/own_faces.py --data=labels.csv

docs/datasets.md lays out the file. The weights keep the shipped ones' non-commercial terms.
"""

import dataclasses

from ml_collections import ConfigDict

from hpe_configs import base, default
from hpe_jax import load_model


def get_config() -> ConfigDict:
    config = default.get_config()
    config.start_from = "default"
    config.model.update(dataclasses.asdict(load_model().spec))
    config.data = data = base.get_config().data
    data.update(train=("faces_csv:train",), validation="faces_csv", test=("faces_csv",))
    # A CSV file has no landmarks and shows only faces. The shipped net supplies the one, and the images'
    # own backgrounds the rest, so that the landmarks, the score and `error_deg` stay true.
    data.update(teacher="default", scenes="faces_csv:train", face_or_not=0.05, mistakes_of="")
    config.optimizer.learning_rate = 5e-4
    config.batch_size, config.max_steps = 128, 1500
    return config
