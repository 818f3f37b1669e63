"""The in-the-wild model on ShuffleNetV2, from scratch.

    python -m hpe_jax.main --config=configs/wild_shufflenet.py --data=PATH

PATH holds 300W-LP and AFLW2000. The paper reports 4.06° on AFLW2000.
It needs a GPU, and we have not run it at this scale.
"""

from ml_collections import ConfigDict

from hpe_configs import wild


def get_config() -> ConfigDict:
    config = wild.get_config()
    config.model.update(backbone="shufflenet_v2", tsir_backbone="shufflenet_v2")
    config.imagenet = False
    return config
