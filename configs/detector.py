"""The shipped detector, of faces and of heads.

    python -m hpe_jax.main --config=configs/detector.py --data=PATH

PATH holds the folders that docs/model-card.md lists, and rendering needs the `render` extra. It takes about
3.5 hours on one core. With the shipped weights, 93% of the validation scenes' faces are found.
To mine mistakes again, name a run as `start_from` and `data.mistakes_of` of the next.
"""

from ml_collections import ConfigDict

from hpe_configs import base, default


def get_config() -> ConfigDict:
    config, pose_data = base.get_config(), default.get_config().data
    config.task = "detector"
    config.detector.update(coarse=(64, 3), contrast="stretched", heads=True)
    config.data.update(train=pose_data.train, shares=(0.36, 0.3, 0.17, 0.17))
    config.data.update(other_scenes=pose_data.other_scenes, scene_shares=(0.58, 0.26, 0.16))
    config.data.test = ("scenes_parquet:validation",)
    config.augment.update(turn_deg=10.0, any_turn=0.3, max_turn_deg=125.0, blur=0.012, occlusion=0.15)
    config.batch_size = 64
    config.optimizer.learning_rate = 3.5e-3
    config.max_steps = 90_000
    return config
