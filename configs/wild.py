"""Li et al.'s in-the-wild model: TSIR and AGPE on ResNet-50, trained on 300W-LP.

    python -m hpe_jax.main --config=configs/wild.py --data=PATH

PATH holds 300W-LP, AFLW2000 and BIWI. It needs a GPU. The paper reports an MAE, in reordered angles,
of 3.83° on AFLW2000 and 3.96° on BIWI; we have not run it at this scale.
"""

from ml_collections import ConfigDict

from hpe_configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(backbone="resnet50", tsir_backbone="resnet50", crop_size=224, colour=True)
    config.model.update(tsir_halves_input=False, end_to_end=True, head_units=256, readout="bins")
    config.model.landmarks = False
    config.imagenet = True
    config.data.update(train=("the300w_lp_pose:train",), validation="the300w_lp_pose:validation")
    config.data.update(test=("aflw2000", "biwi/person0_uncalibrated:all"), cache=False, threads=16)
    config.augment.update(any_turn=0.0, occlusion=0.0, lighting=False)  # crops, blur and turns only
    config.batch_size, config.epochs = 32, 30
    config.optimizer.update(
        name="adam", learning_rate=1e-3, weight_decay=0.0, schedule="steps", decay_epochs=6
    )
    config.anchor_share = 1.0
    # The paper gives no weights. These bring its five terms to like sizes.
    config.loss.update(cross_entropy=1.0, squared_error=0.02, coarse_agpl=0.2, fine_agpl=0.01, turn=0.02)
    config.loss.geodesic = 0.0
    return config
