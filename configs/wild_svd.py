"""The ShuffleNetV2 model, straightened by an SVD fit of the true landmarks instead of TSIR.

    python -m hpe_jax.main --config=configs/wild_svd.py --data=PATH

PATH holds 300W-LP and AFLW2000. The paper reports 3.92° on AFLW2000.
It needs a GPU, and we have not run it at this scale.
"""

from ml_collections import ConfigDict

from hpe_configs import wild_shufflenet


def get_config() -> ConfigDict:
    config = wild_shufflenet.get_config()
    config.model.straighten = "svd"
    config.model.landmarks = True  # where no true landmarks exist, a first pass supplies its own
    config.loss.landmarks = 0.2
    return config
