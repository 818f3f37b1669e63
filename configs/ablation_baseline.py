"""The ablation's baseline: bins and squared error only, in reordered angles.

    python -m hpe_jax.main --config=configs/ablation_baseline.py --data=PATH

PATH holds 300W-LP and AFLW2000. The paper reports 5.43° on AFLW2000.
It needs a GPU, and we have not run it at this scale.
"""

from ml_collections import ConfigDict

from hpe_configs import ablation_agpl


def get_config() -> ConfigDict:
    config = ablation_agpl.get_config()
    config.anchor_share = 0.0
    return config
