"""Checks on what users pass in."""

import math
import os
from typing import Any, Protocol, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.arrays import Array, is_traced
from hpe_jax.geometry.camera import Camera
from hpe_jax.limits import MAX_FACES, MAX_PIXELS


class HasPixels(Protocol):
    """Such as a Pillow image."""

    @property
    def __array_interface__(self) -> dict[str, Any]: ...


ImageLike: TypeAlias = np.ndarray | jax.Array | HasPixels | str | os.PathLike[str]
_IMAGE = "an array of shape (..., H, W, 3), of integers or floats"
_MAX_COORDINATE = 1e7


def checked_images(images: Any, leave_on_device: bool = False) -> Array:
    """The images with one channel or three, as a NumPy array unless they are traced."""
    if not isinstance(images, np.ndarray | jax.Array):
        if isinstance(images, str | os.PathLike) or hasattr(images, "getbands"):
            images = _read(images)
        elif not hasattr(images, "__array_interface__") and not hasattr(images, "__array__"):
            raise TypeError(f"Expected a path, a Pillow image or {_IMAGE}, got {type(images).__name__}.")
    if not (isinstance(images, jax.core.Tracer) or (leave_on_device and is_on_accelerator(images))):
        images = np.asarray(images)
    is_whole = images.dtype.kind in "ui"
    if not is_whole and not jnp.issubdtype(images.dtype, jnp.floating):
        raise TypeError(f"Expected {_IMAGE}, got dtype {images.dtype}.")

    shape = images.shape
    if images.ndim == 2:
        images = images[..., None]
    if images.ndim < 3 or images.shape[-1] not in (1, 3, 4) or 0 in images.shape[-3:]:
        raise ValueError(
            f"Expected {_IMAGE}, got shape {shape}. Channels come last: 3 for RGB, 4 for RGBA, "
            "or 1 for grey, which only a single image may leave out."
        )
    if images.shape[-3] * images.shape[-2] > MAX_PIXELS:
        raise ValueError(f"An image of shape {shape} is over the limit of {MAX_PIXELS:,} pixels.")
    if images.shape[-1] == 4:
        images = images[..., :3]
    if not is_whole and isinstance(images, np.ndarray) and not np.isfinite(images).all():
        raise ValueError(f"Expected {_IMAGE}, got NaN or infinite pixels.")
    return images


def _read(photo: Any) -> np.ndarray:
    from hpe_jax.photos import read_photo  # Pillow is slow to import, and arrays do not need it

    if isinstance(photo, str | os.PathLike):
        os.stat(photo)  # a missing file gets Python's usual error
    try:
        return read_photo(photo)
    except ValueError as error:
        raise ValueError(f"Cannot read {photo}: {error}") from error


def is_on_accelerator(array: Any) -> bool:
    return isinstance(array, jax.Array) and next(iter(array.devices())).platform != "cpu"


def checked_boxes(box: Any, images: Array) -> Array:
    """The boxes in float32, and in NumPy unless they or the images are JAX's."""
    on_host = isinstance(images, np.ndarray) and (isinstance(box, np.ndarray) or not is_traced(box))
    box, batch = (np if on_host else jnp).asarray(box, np.float32), images.shape[:-3]
    if box.shape in ((0,), (4,)):
        box = box.reshape(len(box) // 4, 4)
    if box.ndim != len(batch) + 2 or box.shape[:-2] != batch or box.shape[-1] != 4:
        expected = ", ".join([*map(str, batch), "N", "4"])
        raise ValueError(f"Expected boxes of shape ({expected}), as x0, y0, x1, y1, got shape {box.shape}.")
    check_face_count(box.shape[-2])
    return box


def usable_boxes(box: Array, height: int, width: int) -> Array:
    """Which boxes can be measured: not the empty, inverted or NaN ones, nor those outside the image."""
    low, high = box[..., :2], box[..., 2:]
    lowest = np.array([-_MAX_COORDINATE, -_MAX_COORDINATE, -1, -1], np.float32)
    highest = np.array([width, height, _MAX_COORDINATE, _MAX_COORDINATE], np.float32)
    return ((lowest < box) & (box < highest)).all(-1) & (low < high).all(-1)


def check_options(has_boxes: bool, max_faces: Any, find: Any, min_size: Any, camera: Any) -> None:
    if find not in ("faces", "heads"):
        raise ValueError(f"Expected find to be 'faces' or 'heads', got {find!r}.")
    if max_faces is not None:
        check_max_faces(max_faces)
    if min_size is not None and not (
        isinstance(min_size, int | float | np.number) and 0 < min_size < _MAX_COORDINATE
    ):
        raise ValueError(
            f"Expected min_size to be a positive number of pixels, static under jit, got {min_size!r}."
        )
    if has_boxes and (max_faces is not None or min_size is not None):
        other = "min_size" if max_faces is None else "max_faces"
        raise ValueError(f"Pass boxes or {other}, not both: the boxes already choose the faces.")
    if camera is not None:
        check_camera(camera)


def check_max_faces(max_faces: Any) -> None:
    if not isinstance(max_faces, int | np.integer) or max_faces < 0:
        raise ValueError(f"Expected max_faces to be a whole number, static under jit, got {max_faces!r}.")
    check_face_count(int(max_faces))


def check_face_count(count: int) -> None:
    if count > MAX_FACES:
        raise ValueError(f"{count:,} faces in one image is over the limit of {MAX_FACES:,}.")


def check_camera(camera: Any) -> None:
    if not isinstance(camera, Camera):
        raise TypeError(f"Expected a Camera(fx, fy, cx, cy), got {type(camera).__name__}.")
    if not is_traced(camera) and not (all(map(math.isfinite, camera)) and camera.fx > 0 and camera.fy > 0):
        raise ValueError(f"Expected finite intrinsics with positive focal lengths, got {camera}.")
