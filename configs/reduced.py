"""Any of the papers' experiments at a scale that one CPU core can run, on the Parquet faces.

    python -m hpe_jax.main --config=configs/reduced.py:ablation_both --data=PATH

PATH holds `faces/` and AFLW2000. A run takes three to seven minutes; docs/methods.md has the scores.
The experiment keeps its method, losses and augmentation. Its nets, data and optimiser are the compact ones.
"""

import importlib

from ml_collections import ConfigDict

from hpe_configs import base


def get_config(experiment: str = "ablation_both") -> ConfigDict:
    config, compact = importlib.import_module(f"hpe_configs.{experiment}").get_config(), base.get_config()
    for key in ("backbone", "tsir_backbone", "tsir_halves_input", "crop_size", "colour", "head_units"):
        config.model[key] = compact.model[key]
    config.update(data=compact.data, optimizer=compact.optimizer, imagenet=False)
    config.data.test = ("faces_parquet:validation", "aflw2000")
    config.batch_size, config.max_steps = 64, 1000
    return config
