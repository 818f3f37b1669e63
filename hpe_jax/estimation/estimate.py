"""`estimate`, the way in for images."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.arrays import Array
from hpe_jax.estimation import checks, host, traced
from hpe_jax.estimation.faces import PADDING_ROW, Faces, pack, seen_by, unpack
from hpe_jax.geometry.camera import Camera
from hpe_jax.models.store import Model, ModelLike, load_model


def estimate(
    images: Shaped[Array, "... h w 3"],
    *,
    boxes: Float[Array, "... n 4"] | None = None,
    max_faces: int | None = None,
    model: ModelLike = "default",
    camera: Camera | None = None,
) -> Faces:
    """Finds the faces in an image or a batch of images, and estimates their head poses.

    It works inside `jit`, `vmap` and `grad`. Outside them, the result holds NumPy arrays.

    Args:
      images: RGB, uint8 or float. Floats run from 0 to 255, like uint8.
      boxes: x0, y0, x1, y1 round each face, from brows to chin. With them nothing is detected.
        Empty and NaN boxes, and those outside the image, come back with `valid` false.
      max_faces: returns exactly this many slots an image, best first, as `size` does for `jnp.nonzero`.
        Detection needs it under `jit` and `vmap`. Without it nothing is cut off, and a batch is padded
        to its largest count.
      model: "default", "fast", "accurate", a training workdir, or the result of `load_model`.
      camera: with it, rotations are in the camera's frame and `position_mm` is set. Without it they
        are relative to the line of sight.
    """
    images, loaded = checks.checked_images(images), load_model(model)
    if max_faces is not None:
        checks.check_max_faces(max_faces)
    if camera is not None:
        checks.check_camera(camera)

    if boxes is not None:
        if max_faces is not None:
            raise ValueError("Pass boxes or max_faces, not both: the boxes already fix the number of faces.")
        boxes, usable = checks.checked_boxes(boxes, images.shape)
        concrete = isinstance(images, np.ndarray) and isinstance(boxes, np.ndarray)
        faces = unpack((_measure if concrete else _measure_traced)(loaded, images, boxes, usable))
    elif isinstance(images, np.ndarray):
        faces = _find(loaded, images, max_faces)
    elif max_faces is None:
        raise ValueError(
            "Under jit, vmap or grad the number of faces must be fixed: pass max_faces or boxes."
        )
    else:
        faces = unpack(_find_traced(loaded, images, max_faces))
    return faces if camera is None else seen_by(faces, camera, loaded.mean_face)


def _find(model: Model, images: np.ndarray, max_faces: int | None) -> Faces:
    batch = images.shape[:-3]
    with jax.core.eval_context():  # a concrete image may be met inside a caller's trace
        found = [host.find_faces(model, images[index]) for index in np.ndindex(batch)]
    if not batch and max_faces is None:
        return found[0]
    slots = max(map(len, found), default=0) if max_faces is None else max_faces
    rows = np.tile(PADDING_ROW, (len(found), slots, 1))
    for row, faces in zip(rows, found, strict=True):
        row[: len(faces)] = pack(faces)[:slots]
    return unpack(rows.reshape(*batch, *rows.shape[1:]))


def _measure(model: Model, images: np.ndarray, boxes: np.ndarray, usable: np.ndarray) -> np.ndarray:
    owners = [images[index[:-1]] for index in zip(*usable.nonzero(), strict=True)]
    with jax.core.eval_context():
        measured = host.measure_boxes(model, owners, boxes[usable])
    if len(measured) == usable.size:
        return measured.reshape(*usable.shape, len(PADDING_ROW))
    rows = np.tile(PADDING_ROW, (*usable.shape, 1))
    rows[usable] = measured
    return rows


@functools.partial(jax.jit, static_argnums=(0, 2))
def _find_traced(model: Model, images: Array, max_faces: int) -> Array:
    rows = jax.lax.map(functools.partial(traced.find_faces, model, max_faces), _flat(images, 3))
    return rows.reshape(*images.shape[:-3], *rows.shape[1:])


@functools.partial(jax.jit, static_argnums=0)
def _measure_traced(model: Model, images: Array, boxes: Array, usable: Array) -> Array:
    if not usable.size:
        return jnp.empty((*usable.shape, len(PADDING_ROW)), jnp.float32)
    boxes = jnp.where(usable[..., None], boxes, np.array([0, 0, 1, 1], np.float32))
    rows = jax.lax.map(lambda one: traced.measure_boxes(model, *one), (_flat(images, 3), _flat(boxes, 2)))
    return jnp.where(usable[..., None], rows.reshape(*usable.shape, -1), PADDING_ROW)


def _flat(array: Array, rank: int) -> Array:
    """The array with one leading axis before its last `rank`."""
    return array.reshape(math.prod(array.shape[:-rank]), *array.shape[-rank:])
