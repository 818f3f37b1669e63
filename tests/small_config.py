"""A run that is small enough to test the trainer with."""

from hpe_configs import base


def get_config():
    config = base.get_config()
    config.model.update(backbone="tiny", crop_size=16, straighten="none")
    config.data.update(validation="", test=())
    config.augment.update(occlusion=0.0, lighting=False)
    # Adam divides by the gradient's size, and so magnifies rounding where that is near zero.
    config.optimizer.update(name="adam", learning_rate=1e-3)
    config.update(batch_size=8, anchor_share=0.5, max_steps=3, checkpoint_every=5, log_every=1)
    return config
