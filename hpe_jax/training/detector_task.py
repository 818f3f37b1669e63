"""Training the detector: its data, its targets and its losses."""

import functools
from pathlib import Path
from typing import Any

import grain
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float
from ml_collections import ConfigDict

import hpe_datasets
from hpe_jax.arrays import Array, PyTree
from hpe_jax.geometry import boxes, warp
from hpe_jax.models import store
from hpe_jax.models.detector import FACE_SIZES, STRIDE, Detector, cell_centres
from hpe_jax.models.model import load_model
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training import face_windows, occlusion, photometric, tilt
from hpe_jax.training.augment import random_turn
from hpe_jax.training.background import background_records
from hpe_jax.training.face_windows import Record
from hpe_jax.training.scene_windows import WINDOW_SIZE, SceneWindows
from hpe_jax.training.task import init_variables, warm_started

_CROP_SIZE = 96
_CACHED_PHOTOS = 8192
_VALIDATION_WINDOWS = 1024
_PASTED = PoseSpec()  # pasted faces come from the default pose net's windows


class DetectorTask:
    file_name = store.DETECTOR_FILE
    spec: PoseSpec | None = None

    def __init__(self, config: ConfigDict) -> None:
        self._config = config
        self._net: Any = Detector(jnp.dtype(config.dtype))
        self.epoch_size, self.examples = self._windows(config.data.scenes, config.data.train[0])
        self._held_out = None
        if config.data.validation:
            name = config.data.scenes.partition(":")[0]
            windows = self._windows(f"{name}:validation", config.data.validation)[1]
            self._held_out = face_windows.stack(list(windows[:_VALIDATION_WINDOWS]))

    def init(self, key: Array) -> PyTree:
        variables = init_variables(self._net, key, (_CROP_SIZE, _CROP_SIZE, 1))
        if self._config.start_from:
            return warm_started(variables, load_model(self._config.start_from).detector.variables)
        return variables

    def loss_terms(self, variables: PyTree, batch: PyTree, keys: Array) -> tuple[dict[str, Array], PyTree]:
        image, faces, ignore = jax.vmap(functools.partial(_augmented, config=self._config.augment))(
            keys, batch
        )
        (logits, found), updates = self._net.apply(variables, image, True, mutable="batch_stats")
        return jax.vmap(detection_losses)(logits, found, faces, ignore), updates["batch_stats"]

    def validate(self, variables: PyTree) -> dict[str, float]:
        if self._held_out is None:
            return {}
        return {name: float(term.mean()) for name, term in self._terms(variables, self._held_out).items()}

    @functools.partial(jax.jit, static_argnums=0)
    def _terms(self, variables: PyTree, batch: PyTree) -> dict[str, Array]:
        logits, found = self._net.apply(variables, batch["window"].astype(jnp.float32))
        return jax.vmap(detection_losses)(logits, found, batch["boxes"], batch["ignore"])

    def _windows(self, scenes_name: str, faces_name: str) -> tuple[int, grain.MapDataset]:
        data = self._config.data
        scenes, source = hpe_datasets.load(scenes_name, data.path), hpe_datasets.load(faces_name, data.path)
        folder = source.dataset_info.data_dir
        faces = [face_windows.face_records(source, _PASTED).cached(folder)] * 3
        if data.tilted:
            faces.append(tilt.tilted_records(faces[0], Path(data.path) / data.head_mesh).cached(folder))
        background = background_records(scenes, _PASTED).cached(scenes.dataset_info.data_dir)
        indices = grain.MapDataset.range(len(scenes)).seed(self._config.seed).shuffle().repeat()
        return len(scenes), indices.random_map(SceneWindows(scenes, faces, background, _CACHED_PHOTOS))


def detection_losses(
    logits: Float[Array, "y x"], found: Float[Array, "y x 4"], faces: Float[Array, "n 4"], ignore: Array
) -> dict[str, Array]:
    """A focal loss on the cells' scores and an L1 loss on their boxes, summed over one image.

    The cells at a face's centre are positive. Those round them, and those on faces a little outside
    the detector's sizes, may score as they like. Parts of much larger faces are background.
    """
    cells, size = cell_centres(*logits.shape)[:, :, None], boxes.side(faces)
    distance = abs(cells - boxes.centre(faces)).max(-1)
    smallest, largest = FACE_SIZES
    near = (distance < jnp.maximum(STRIDE, 0.33 * size)) & (size < 1.4 * largest)
    central = (distance <= jnp.maximum(0.6 * STRIDE, 0.16 * size)) & (size >= smallest) & (size <= largest)
    doubtful = (abs(cells - boxes.centre(ignore)) < boxes.extent(ignore) / 2 + STRIDE / 2).all(-1)
    doubtful &= boxes.side(ignore) < 1.4 * largest

    positive = central.any(-1)
    counted = positive | ~(near.any(-1) | doubtful.any(-1))
    focal = optax.sigmoid_focal_loss(logits, positive.astype(float), gamma=1.5)

    target = faces[jnp.where(near, distance, jnp.inf).argmin(-1)]
    error = abs(found - target).mean(-1) / jnp.maximum(boxes.side(target), smallest)
    weight = jnp.where(positive, 1, 0.25 * (near & (size > 0.8 * smallest)).any(-1))
    return {"score": (counted * focal).sum(), "box": (weight * error).sum()}


def _augmented(key: Array, record: Record, config: ConfigDict) -> tuple[Array, Array, Array]:
    view_key, turn_key, occlude_key, blur_key, light_key = jax.random.split(key, 5)
    u, turn = jax.random.uniform(view_key, (2,)), random_turn(turn_key, config)
    zoom = jnp.exp(jnp.interp(u[0], np.array([0, 1]), np.log([0.68, 1.36])))
    view = warp.view_of(boxes.from_centre(jnp.full(2, WINDOW_SIZE / 2), zoom * jnp.full(2, _CROP_SIZE)), 1)
    view = warp.turn_view(jnp.where(u[1] < 0.5, warp.mirror_view(view), view), turn)
    image = warp.warp(record["window"].astype(jnp.float32), view, _CROP_SIZE)
    image = occlusion.occlude(occlude_key, image, config.occlusion)
    image = photometric.blur(blur_key, image, config.blur * _CROP_SIZE)
    image = photometric.expose(light_key, image, config.lighting)

    def carried(corners: Array) -> Array:
        """Boxes in the crop's pixels, each taken to hold an ellipse."""
        middle = (warp.to_crop(view, boxes.centre(corners)) + 1) * _CROP_SIZE / 2 - 0.5
        extent, sin_squared = boxes.extent(corners) / zoom, jnp.sin(jnp.radians(turn)) ** 2
        return boxes.from_centre(
            middle, jnp.sqrt(extent**2 + sin_squared * (extent[:, ::-1] ** 2 - extent**2))
        )

    return image, carried(record["boxes"]), carried(record["ignore"])
