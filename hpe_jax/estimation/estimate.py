"""`estimate`, the way in for images."""

import jax
import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.arrays import Array
from hpe_jax.estimation import checks, host, traced
from hpe_jax.estimation.faces import PADDING_ROW, Faces, pack, seen_by, unpack
from hpe_jax.geometry.camera import Camera
from hpe_jax.models.model import Model, ModelLike, load_model


def estimate(
    images: Shaped[Array, "... h w 3"],
    *,
    boxes: Float[Array, "... n 4"] | None = None,
    max_faces: int | None = None,
    model: ModelLike = "default",
    camera: Camera | None = None,
) -> Faces:
    """Finds the faces in an image or a batch of images, and estimates their head poses.

    It works inside `jit`, `vmap` and `grad`. Outside them the result holds NumPy arrays, except that
    images on a GPU or TPU stay there, with their result, when `boxes` or `max_faces` is given.

    Args:
      images: RGB, RGBA or grey, uint8 or float. Floats run from 0 to 255, like uint8.
      boxes: x0, y0, x1, y1 round each face, from brows to chin. With them nothing is detected.
        Empty, inverted and NaN boxes, and those outside the image, come back with `valid` false.
      max_faces: returns exactly this many slots an image, best first, as `size` does for `jnp.nonzero`.
        Detection needs it under `jit` and `vmap`. Without it nothing is cut off, and a batch is padded
        to its largest count.
      model: "default", "fast", "accurate", a training workdir, or the result of `load_model`.
      camera: with it, rotations are in the camera's frame and `position_mm` is set. Without it they
        are relative to the line of sight.
    """
    fixed_shapes = boxes is not None or max_faces is not None
    images, loaded = checks.checked_images(images, leave_on_device=fixed_shapes), load_model(model)
    if max_faces is not None:
        checks.check_max_faces(max_faces)
    if camera is not None:
        checks.check_camera(camera)

    if boxes is not None:
        if max_faces is not None:
            raise ValueError("Pass boxes or max_faces, not both: the boxes already fix the number of faces.")
        boxes = checks.checked_boxes(boxes, images)
        concrete = isinstance(images, np.ndarray) and isinstance(boxes, np.ndarray)
        faces = unpack((_measure if concrete else traced.measure_boxes)(loaded, images, boxes))
    elif isinstance(images, np.ndarray):
        faces = _find(loaded, images, max_faces)
    elif max_faces is None:
        raise ValueError(
            "Under jit, vmap or grad the number of faces must be fixed: pass max_faces or boxes."
        )
    else:
        faces = unpack(traced.find_faces(loaded, images, max_faces))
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


def _measure(model: Model, images: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    batch, (count, _) = boxes.shape[:-2], boxes.shape[-2:]
    owners = (
        [image for index in np.ndindex(batch) for image in [images[index]] * count]
        if batch
        else [images] * count
    )
    boxes = boxes.reshape(-1, 4)
    with jax.core.eval_context():
        rows = host.measure_boxes(
            model, owners, boxes, usable=checks.usable_boxes(boxes, *images.shape[-3:-1])
        )
    return rows.reshape(*batch, count, len(PADDING_ROW))
