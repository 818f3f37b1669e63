"""The ablation's full model, with TSIR and AGPL.

    python -m hpe_jax.main --config=configs/ablation_both.py --data=PATH

PATH holds 300W-LP and AFLW2000. The paper reports 3.83° on AFLW2000.
It needs a GPU, and we have not run it at this scale.
"""

from ml_collections import ConfigDict

from hpe_configs import wild


def get_config() -> ConfigDict:
    config = wild.get_config()
    config.data.test = ("aflw2000",)
    return config
