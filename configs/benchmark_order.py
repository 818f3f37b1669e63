"""The baseline, trained in benchmark angles. TSIR and AGPL work only in reordered ones.

    python -m hpe_jax.main --config=configs/benchmark_order.py --data=PATH

PATH holds 300W-LP and AFLW2000.
It needs a GPU, and we have not run it at this scale.
"""

from ml_collections import ConfigDict

from hpe_configs import ablation_baseline


def get_config() -> ConfigDict:
    config = ablation_baseline.get_config()
    config.model.order = "benchmark"
    return config
