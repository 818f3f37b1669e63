"""Li et al.'s laboratory model, on a 70/30 split of BIWI by person.

    python -m hpe_jax.main --config=configs/biwi.py --data=PATH

It needs a GPU: on a CPU, two steps take minutes and 14 GB of memory.
The paper reports an MAE of 1.40° over three splits by frame, which is the easier task;
we have not run it at this scale. For another split, name it: configs/biwi.py:frame0.
"""

from ml_collections import ConfigDict

from hpe_configs import wild


def get_config(split: str = "person0") -> ConfigDict:
    config = wild.get_config()
    config.data.update(train=(f"biwi/{split}:train",), validation="", test=(f"biwi/{split}:test",))
    return config
