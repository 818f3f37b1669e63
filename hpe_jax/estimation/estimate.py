"""`estimate`, the way in for images."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, overload

import jax
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, is_traced
from hpe_jax.estimation import checks, compiling, host, programs, traced
from hpe_jax.estimation.detect import Find
from hpe_jax.estimation.faces import Faces, to_camera_frame
from hpe_jax.geometry.camera import Camera
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.model import Model, ModelLike, load_model

_LIST_CHUNK = 64  # images of a list that are held in memory together


@overload
def estimate(images: list[Any] | tuple[Any, ...], **options: Any) -> list[Faces]: ...  # type: ignore[overload-overlap]
@overload
def estimate(images: checks.ImageLike, **options: Any) -> Faces: ...
def estimate(  # type: ignore[misc]
    images: checks.ImageLike | Sequence[checks.ImageLike],
    *,
    boxes: Float[Array, "... n 4"] | Sequence[Any] | None = None,
    max_faces: int | None = None,
    find: Find = "faces",
    min_size: float | None = None,
    model: ModelLike = "default",
    camera: Camera | None = None,
) -> Faces | list[Faces]:
    """Finds the faces in an image or a batch of images, and estimates their head poses.

    It works inside `jit`, `vmap` and `grad`. Outside them the result holds NumPy arrays, except that
    images on a GPU or TPU stay there, with their result, when `boxes` or `max_faces` is given.

    Args:
      images: a photo's path, a Pillow image, or an array `(..., H, W, C)` of RGB, RGBA or grey with
        values in any range. A list of these may have any sizes.
      boxes: x0, y0, x1, y1 round each face or head. With them nothing is detected. Empty, inverted
        and NaN boxes, and those outside the image, come back with `valid` false.
        A list of images takes a list of boxes for each.
      max_faces: returns exactly this many slots an image, best first, as `size` does for `jnp.nonzero`.
        Detection needs it under `jit` and `vmap`. Without it nothing is cut off, and a batch is padded
        to its largest count.
      find: "faces", or "heads" to also detect those that show no face, as far as the model knows them.
      min_size: the smallest face to detect, in pixels. Under the model's own limit, it looks closer.
      model: "default", "fast", "accurate", a training workdir, or the result of `load_model`.
      camera: with it, rotations are in the camera's frame and `position_mm` is set. Without it they
        are relative to the line of sight.

    Returns:
      `Faces` with the leading axes `(..., N)`, or a list of them for a list of images.
    """
    programs.check_not_forked()
    checks.check_options(boxes is not None, max_faces, find, min_size, camera)
    loaded = load_model(model)
    if isinstance(images, list | tuple):
        options = {"max_faces": max_faces, "find": find, "min_size": min_size, "camera": camera}
        if boxes is None:
            each: Iterator[checks.ImageLike] = (checks.checked_images(image, True) for image in images)
            return [estimate(image, model=loaded, **options) for image in each]
        return _measure_list(loaded, images, boxes, camera)

    pixels = checks.checked_images(images, leave_on_device=boxes is not None or max_faces is not None)
    concrete = isinstance(pixels, np.ndarray) and not (camera and is_traced(camera))
    if boxes is not None:
        box = checks.checked_boxes(boxes, pixels)
        if concrete and isinstance(box, np.ndarray):
            (faces,) = _measure(loaded, [pixels], [box], camera)
        else:
            faces = traced.measure_boxes(loaded, pixels, box, camera, not compiling.on_cpu())
    elif concrete:
        faces = _find(loaded, pixels, max_faces, find, min_size, camera)
    elif max_faces is None:
        raise ValueError(
            "Under jit, vmap or grad the number of faces must be fixed: pass max_faces or boxes."
        )
    else:
        faces = traced.find_faces(loaded, pixels, max_faces, find, min_size, camera, not compiling.on_cpu())
    return faces if camera is None else to_camera_frame(faces, camera, loaded.mean_face)


def _find(
    model: Model,
    images: np.ndarray,
    max_faces: int | None,
    find: Find,
    min_size: float | None,
    camera: Camera | None,
) -> Faces:
    batch = images.shape[:-3]
    with jax.core.eval_context():  # a concrete image may be met inside a caller's trace
        found = [host.find_faces(model, image, find, min_size, camera) for image in _each_image(images)]
    if not batch and max_faces is None:
        return found[0]
    slots = max(map(len, found), default=0) if max_faces is None else max_faces
    result = Faces.padding(*batch, slots)
    for index, faces in zip(np.ndindex(batch), found, strict=True):
        result.assign((*index, slice(len(faces))), faces[:slots])
    return result


def _measure_list(model: Model, images: Sequence[Any], boxes: Any, camera: Camera | None) -> list[Faces]:
    if len(boxes) != len(images):
        raise ValueError(f"Expected boxes for each of the {len(images)} images, got them for {len(boxes)}.")
    if is_traced(images, boxes, camera):
        return [
            estimate(image, boxes=box, model=model, camera=camera)
            for image, box in zip(images, boxes, strict=True)
        ]
    found = []
    for start in range(0, len(images), _LIST_CHUNK):
        pixels = [checks.checked_images(image) for image in images[start : start + _LIST_CHUNK]]
        found += _measure(model, pixels, list(map(checks.checked_boxes, boxes[start:], pixels)), camera)
    return found if camera is None else [to_camera_frame(faces, camera, model.mean_face) for faces in found]


def _measure(
    model: Model, images: Sequence[np.ndarray], boxes: Sequence[np.ndarray], camera: Camera | None
) -> list[Faces]:
    """The faces for each array of images and its boxes, all measured together."""
    owners, usable = [], []
    for batch, box in zip(images, boxes, strict=True):
        owners += [image for image in _each_image(batch) for _ in range(box.shape[-2])]
        usable += checks.usable_boxes(box, *batch.shape[-3:-1]).ravel().tolist()
    flat = np.concatenate([box.reshape(-1, 4) for box in boxes])
    with jax.core.eval_context():
        if all(usable):
            faces = host.measure(model, owners, Roi.of_box(flat), camera=camera)
        else:
            faces, owners = Faces.padding(len(flat)), list(itertools.compress(owners, usable))
            faces.assign(usable, host.measure(model, owners, Roi.of_box(flat[usable]), camera=camera))
    if len(boxes) == 1:
        return [faces.reshape(boxes[0].shape[:-1])]
    edges = itertools.pairwise(itertools.accumulate((math.prod(box.shape[:-1]) for box in boxes), initial=0))
    return [faces[slice(*edge)].reshape(box.shape[:-1]) for edge, box in zip(edges, boxes, strict=True)]


def _each_image(images: np.ndarray) -> list[np.ndarray]:
    return [images] if images.ndim == 3 else [images[index] for index in np.ndindex(images.shape[:-3])]
