"""The ablation with TSIR and without AGPL.

    python -m hpe_jax.main --config=configs/ablation_tsir.py --data=PATH

PATH holds 300W-LP and AFLW2000. The paper reports 4.40° on AFLW2000.
It needs a GPU, and we have not run it at this scale.
"""

from ml_collections import ConfigDict

from hpe_configs import ablation_both


def get_config() -> ConfigDict:
    config = ablation_both.get_config()
    config.anchor_share = 0.0
    return config
