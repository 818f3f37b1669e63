"""The ablation with AGPL, which pairs the unturned input with its anchor, and without TSIR.

    python -m hpe_jax.main --config=configs/ablation_agpl.py --data=PATH

PATH holds 300W-LP and AFLW2000. The paper reports 4.74° on AFLW2000.
It needs a GPU, and we have not run it at this scale.
"""

from ml_collections import ConfigDict

from hpe_configs import ablation_both


def get_config() -> ConfigDict:
    config = ablation_both.get_config()
    config.model.straighten = "none"
    return config
