"""Every setting, with the value that the compact models use. Other configs override these."""

import dataclasses

from ml_collections import ConfigDict

from hpe_jax.models.spec import DetectorSpec, PoseSpec


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.task = "pose"  # or "detector"
    config.seed = 0
    config.model = ConfigDict(dataclasses.asdict(PoseSpec(confidence=False)))  # see PoseSpec
    config.detector = ConfigDict(dataclasses.asdict(DetectorSpec()))  # see DetectorSpec
    config.imagenet = False  # start ResNet backbones from ImageNet weights
    config.start_from = ""  # a model whose weights to start from, wherever their names and shapes fit
    config.tsir_only = False  # train TSIR alone, at a quarter of the cost, and leave AGPE as it starts
    config.dtype = "float32"  # or "bfloat16"; weights and losses stay in float32

    config.batch_size = 128  # over all devices and hosts
    config.epochs = 30
    config.max_steps = 0  # if set, it takes the place of `epochs`
    config.log_every = 50
    config.checkpoint_every = 1000  # validation runs then too

    # Data sets are named as `name[/config][:split][@folder]`. The folder lies under `path`.
    config.data = data = ConfigDict()
    data.path = ""  # --data sets it
    data.train = ("faces_parquet:train",)
    data.shares = ()  # of the examples, for each of `train`; by default they go by size
    data.validation = "faces_parquet:validation"
    data.test = ("faces_parquet:validation",)  # evaluated after training
    data.scenes = "scenes_parquet:train"
    data.other_scenes = ()  # further sets of whole photos
    data.scene_shares = ()  # as `shares`, for `scenes` and then each of those
    data.face_or_not = 0.0  # the share of a pose net's examples that are cut from the whole photos
    data.hard_positives = 0.0  # the share that are the faces of `scenes` which `mistakes_of` finds hardest
    data.mistakes_of = "default"  # the model whose detector picks the hard negatives, and is calibrated with
    data.max_elevation_deg = 90.0  # model-labelled faces that are steeper keep only a coarse azimuth
    data.teacher = ""  # a model to relabel the steep, turned and coarsely labelled heads, and add landmarks
    data.calibration = ()  # held-out sets of whole photos, to which the score is fitted after training
    data.cache = True  # keep the decoded windows on disk, beside the prepared data set
    data.threads = 1

    config.augment = augment = ConfigDict()
    augment.turn_deg = 14.0  # deviation of the in-plane turns
    augment.any_turn = 0.06  # the share of turns that are drawn evenly instead
    augment.max_turn_deg = 180.0  # the largest of those
    augment.shift = 0.03  # deviation, as a share of the box
    augment.zoom = 0.055  # deviation of the scale's logarithm
    augment.loose_boxes = 0.0  # the share of boxes that are as far off as other detectors' instead
    augment.nudge = False  # add errors to TSIR's framing
    augment.blur = 0.018  # the largest deviation, as a share of the head (for the detector, of its crop)
    augment.lighting = True  # changes of light and contrast, and sensor noise
    augment.backlight = 0.0  # the chance of a dark head before a bright ground
    augment.occlusion = 0.3  # the chance of a blob over the face
    augment.worn = 0.0  # of a face mask or sunglasses
    augment.cut_off = 0.0  # of a photo's edge close by
    augment.drawn = 0.0  # of a drawing in the place of a frontal face, as an example of what is no head

    config.optimizer = optimizer = ConfigDict()
    optimizer.name = "muon"  # or "adam"
    optimizer.learning_rate = 8e-3
    optimizer.weight_decay = 0.03
    optimizer.schedule = "linear"  # warm up, then fall to zero; or "steps"
    optimizer.decay_epochs = 6  # for "steps"

    config.anchor_share = 0.125  # of each batch, the share that also goes through the anchor branch
    config.hopeless_deg = 0.0  # if set, faces whose expected error passes it are weighted by its inverse
    config.loss = loss = ConfigDict()
    loss.geodesic = 1.0
    loss.landmarks = 1.0
    loss.cross_entropy = 0.1
    loss.squared_error = 2e-4
    loss.coarse_agpl = 0.02
    loss.fine_agpl = 2e-4
    loss.rotation_agpl = 0.03  # for a continuous readout
    loss.coarse = 0.15  # for heads with no rotation
    loss.turn = 1e-3
    loss.framing = 0.1
    loss.face = 8.0
    loss.expected_error = 0.3
    loss.score = 1.0  # the detector's
    loss.box = 4.0  # the detector's
    return config.lock()
