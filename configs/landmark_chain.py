"""Yang et al.'s chain: Landmark-CNN, Pose-CNN on its landmarks, then the refinement.

    python -m hpe_jax.main --config=configs/landmark_chain.py --data=PATH

PATH holds 300-W, 300W-LP and AFLW2000. The paper reports 3.59° on AFLW2000. It names no layers, so
both nets are ResNet-18, and 300W-LP stands in for its pose data.
It needs a GPU, and we have not run it at this scale.
"""

from ml_collections import ConfigDict

from hpe_configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(method="chain", backbone="resnet18", crop_size=128, colour=True, straighten="none")
    config.model.update(order="benchmark", refine_share=1.0)
    config.data.update(
        train=("the300w_lp_pose:train", "the300w:train"), validation="the300w_lp_pose:validation"
    )
    config.data.update(test=("aflw2000",), cache=False, threads=16)
    config.augment.update(any_turn=0.0, occlusion=0.0, lighting=False)
    config.augment.zoom = 0.13  # about 0.6 to 1.2, as a spread round the true size
    config.batch_size, config.epochs = 32, 150
    config.optimizer.update(
        name="adam", learning_rate=1e-3, weight_decay=0.0, schedule="steps", decay_epochs=10
    )
    config.anchor_share = 0.0
    config.loss.update(geodesic=1.0, squared_error=0.0)
    return config
