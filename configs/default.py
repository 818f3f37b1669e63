"""The shipped pose model, which starts from the workdir of `configs/tsir.py`.

    python -m hpe_jax.main --config=configs/default.py --data=PATH --config.start_from=workdirs/tsir

PATH holds `faces/`, `scenes/` and the head mesh. docs/model-card.md has the cost and the scores. To ship
the result, copy the workdir's weights to hpe_jax/models/weights.
"""

from ml_collections import ConfigDict

from hpe_configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(confidence=True, tsir_backbone="small", tsir_reframes=True)
    config.data.update(face_or_not=0.1)
    config.augment.update(any_turn=0.35, shift=0.02, zoom=0.035, loose_boxes=0.35, nudge=True)
    config.augment.update(occlusion=0.22, worn=0.12, cut_off=0.06)
    config.anchor_share = 1 / 16
    config.hopeless_deg = 8.0
    config.loss.update(turn=1e-4, fine_agpl=2e-5)
    config.optimizer.learning_rate = 3e-3
    config.max_steps = 14_500
    return config
