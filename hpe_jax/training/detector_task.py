"""Training the detector: its data, its targets and its losses."""

import functools
from collections.abc import Sequence
from typing import Any

import grain
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float
from ml_collections import ConfigDict

from hpe_jax.arrays import Array, PyTree
from hpe_jax.estimation.compiling import each
from hpe_jax.geometry import boxes, warp
from hpe_jax.geometry.roi import Roi
from hpe_jax.models import store
from hpe_jax.models.detector import Detector, cell_centres
from hpe_jax.models.model import load_model
from hpe_jax.models.spec import FACE_SIZES, STRIDE, DetectorSpec, PoseSpec
from hpe_jax.training import face_windows, occluders, photometric, sources
from hpe_jax.training.augment import random_angle
from hpe_jax.training.face_windows import Record
from hpe_jax.training.mining import scene_records
from hpe_jax.training.photometric import BLURRED, sometimes
from hpe_jax.training.scene_windows import WINDOW_SIZE, SceneWindows
from hpe_jax.training.task import init_variables, warm_started

_CROP_SIZE = 112
_VALIDATION_WINDOWS = 1024
_PASTED = PoseSpec(crop_margin=1.5)  # the windows that pasted heads come from


class DetectorTask:
    file_name = store.DETECTOR_FILE

    def __init__(self, config: ConfigDict) -> None:
        self._config, data = config, config.data
        self.spec = DetectorSpec(**config.detector)
        self._net: Any = Detector(self.spec, jnp.dtype(config.dtype))
        scenes = sources.scenes(data)
        self.epoch_size = sum(map(len, scenes))
        self.examples = self._windows(scenes, data.scene_shares, data.train, data.shares, data.mistakes_of)
        self._held_out = None
        if data.validation:
            scenes = [sources.load(data.scenes.replace(":train", ":validation"), data)]
            windows = self._windows(scenes, (), (data.validation,), (), "")
            self._held_out = face_windows.stack(list(windows[:_VALIDATION_WINDOWS]))

    def init(self, key: Array) -> PyTree:
        variables = init_variables(self._net, key, (_CROP_SIZE, _CROP_SIZE, 1))
        if self._config.start_from:
            return warm_started(variables, load_model(self._config.start_from).detector.variables)
        return variables

    def loss_terms(self, variables: PyTree, batch: PyTree, keys: Array) -> tuple[dict[str, Array], PyTree]:
        batch = each(functools.partial(_augmented, config=self._config.augment), keys, batch)
        (logits, found), updates = self._net.apply(variables, batch["window"], True, mutable="batch_stats")
        return jax.vmap(detection_losses)(logits, found, batch), updates["batch_stats"]

    def validate(self, variables: PyTree) -> dict[str, float]:
        if self._held_out is None:
            return {}
        return {name: float(term.mean()) for name, term in self._terms(variables, self._held_out).items()}

    @functools.partial(jax.jit, static_argnums=0)
    def _terms(self, variables: PyTree, batch: PyTree) -> dict[str, Array]:
        logits, found = self._net.apply(variables, batch["window"].astype(jnp.float32))
        return jax.vmap(detection_losses)(logits, found, batch)

    def _windows(
        self,
        scenes: Sequence[Any],
        scene_shares: Sequence[float],
        names: Sequence[str],
        shares: Sequence[float],
        mistakes_of: str,
    ) -> grain.MapDataset:
        sets, seed = [sources.load(name, self._config.data) for name in names], self._config.seed
        heads = [
            face_windows.face_records(faces, _PASTED).cached(faces.dataset_info.data_dir) for faces in sets
        ]
        background = scene_records(scenes[0], _PASTED, None, 4).cached(scenes[0].dataset_info.data_dir)
        model = load_model(mistakes_of) if mistakes_of else None
        draw = SceneWindows(scenes, heads, sources.shares(heads, shares, "data.shares"), background, model)
        photos = [[(source, index) for index in range(len(each))] for source, each in enumerate(scenes)]
        weights = sources.shares(scenes, scene_shares, "data.scene_shares")
        return sources.mix(photos, weights, seed).random_map(draw, seed=seed)


def detection_losses(
    logits: Float[Array, "y x classes"], found: Float[Array, "y x 4"], labels: Record
) -> dict[str, Array]:
    """A focal loss on the cells' scores and an L1 loss on their boxes, summed over one image.

    The cells at a face's centre are positive. Those round them, and those on faces a little outside
    the detector's sizes, may score as they like. Parts of much larger faces are background.
    """
    faces, ignore = labels["boxes"], labels["ignore"]
    cells, size = cell_centres(*logits.shape[:2])[:, :, None], boxes.side(faces)
    distance = abs(cells - boxes.centre(faces)).max(-1)
    smallest, largest = FACE_SIZES
    near = (distance < jnp.maximum(STRIDE, 0.33 * size)) & (size < 1.4 * largest)
    central = (distance <= jnp.maximum(0.6 * STRIDE, 0.16 * size)) & (size >= smallest) & (size <= largest)
    doubtful = (abs(cells - boxes.centre(ignore)) < boxes.extent(ignore) / 2 + STRIDE / 2).all(-1)
    doubtful &= boxes.side(ignore) < 1.4 * largest

    # The classes are heads that show a face, then all heads. To a class, other heads are background.
    member = jnp.stack([labels["shows_face"], jnp.ones_like(size)], -1)[:, : logits.shape[-1]]
    positive = (central[..., None] & (member == 1)).any(-2)
    excused = (near[..., None] & (member != 0)).any(-2) | doubtful.any(-1, keepdims=True)
    focal = optax.sigmoid_focal_loss(logits, positive.astype(float), gamma=1.5)

    target = faces[jnp.where(near, distance, jnp.inf).argmin(-1)]
    error = abs(found - target).mean(-1) / jnp.maximum(boxes.side(target), smallest)
    weight = jnp.where(central.any(-1), 1, 0.25 * (near & (size > 0.8 * smallest)).any(-1))
    return {"score": ((positive | ~excused) * focal).mean(-1).sum(), "box": (weight * error).sum()}


def _augmented(key: Array, record: Record, config: ConfigDict) -> Record:
    crop_key, angle_key, clutter_key, blur_key, light_key = jax.random.split(key, 5)
    u, angle = jax.random.uniform(crop_key, (2,)), random_angle(angle_key, config)
    zoom = jnp.exp(jnp.interp(u[0], np.array([0, 1]), np.log([0.68, 1.36])))
    affine = Roi(jnp.full(2, WINDOW_SIZE / 2), zoom * _CROP_SIZE, angle).affine(1)
    affine = jnp.where(u[1] < 0.5, warp.mirrored(affine), affine)
    image = warp.warp(record["window"].astype(jnp.float32), affine, _CROP_SIZE)
    image = sometimes(clutter_key, config.occlusion, occluders.clutter, image, 0.5 * _CROP_SIZE)
    image = sometimes(
        blur_key, BLURRED * bool(config.blur), photometric.blur, image, config.blur * _CROP_SIZE
    )
    image = photometric.expose(light_key, image, config.lighting)

    def carried(corners: Array) -> Array:
        """Boxes in the crop's pixels, each taken to hold an ellipse."""
        middle = (warp.to_crop(affine, boxes.centre(corners)) + 1) * _CROP_SIZE / 2 - 0.5
        extent, sin_squared = boxes.extent(corners) / zoom, jnp.sin(jnp.radians(angle)) ** 2
        return boxes.from_centre(
            middle, jnp.sqrt(extent**2 + sin_squared * (extent[:, ::-1] ** 2 - extent**2))
        )

    return record | {"window": image, "boxes": carried(record["boxes"]), "ignore": carried(record["ignore"])}
