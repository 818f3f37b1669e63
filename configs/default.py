"""The shipped pose net, in two runs. The second learns from the first's labels and mistakes.

    hpe-jax --config=default --data=PATH --workdir=first --config.start_from=workdirs/tsir
    hpe-jax --config=default --data=PATH --config.start_from=first --config.data.teacher=first \\
        --config.data.mistakes_of=first --config.data.max_elevation_deg=90

PATH holds the folders that docs/model-card.md lists, and rendering needs the `render` extra. A run takes
about three hours on one core. The shipped weights have an MAE of 3.34° on AFLW2000.
"""

from ml_collections import ConfigDict

from hpe_configs import base


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(confidence=True, bins=False, local_contrast=True, back_zoom=1.5, back_shift=0.45)
    config.model.update(tsir_backbone="small", tsir_reframes=True, tsir_limit=1.0)
    data = config.data
    data.train = (
        "faces_parquet:train",
        "faces_parquet:train@hard-faces",
        "heads_parquet:train",
        "rendered_heads:train",
    )
    data.update(
        shares=(0.53, 0.065, 0.075, 0.33), max_elevation_deg=28.0, face_or_not=0.14, hard_positives=0.04
    )
    data.other_scenes = ("scenes_parquet:train@no-faces", "head_scenes_parquet:train")
    data.scene_shares = (0.48, 0.44, 0.08)
    data.calibration = tuple(
        name.replace("train", "validation") for name in (data.scenes, *data.other_scenes)
    )
    config.augment.update(any_turn=0.18, shift=0.02, zoom=0.035, loose_boxes=0.25, nudge=True)
    config.augment.update(occlusion=0.13, worn=0.09, cut_off=0.08, backlight=0.05, drawn=0.025, blur=0.022)
    config.anchor_share, config.hopeless_deg = 1 / 24, 5.0
    config.loss.update(coarse=0.5, turn=1e-4, face=8.0)
    config.optimizer.learning_rate = 1.1e-3
    config.batch_size, config.max_steps = 192, 25_000
    return config
