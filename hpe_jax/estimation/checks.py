"""Checks on what users pass in."""

import math
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.arrays import Array, is_traced
from hpe_jax.geometry.camera import Camera
from hpe_jax.limits import MAX_FACES, MAX_PIXELS

_IMAGE = "an array of shape (..., H, W, 3), uint8 or float from 0 to 255"
_MAX_COORDINATE = 1e7


def checked_images(images: Any, leave_on_device: bool = False) -> Array:
    """The images with one channel or three, as a NumPy array unless they are traced."""
    if not isinstance(images, np.ndarray | jax.Array):
        if not hasattr(images, "__array_interface__") and not hasattr(images, "__array__"):
            hint = " Read the file first." if isinstance(images, str | os.PathLike) else ""
            raise TypeError(f"Expected {_IMAGE}, got {type(images).__name__}.{hint}")
        if hasattr(
            images, "getbands"
        ):  # Pillow's array of a palette or CMYK picture would pass for another kind
            images = images.convert("RGB")
    if not (isinstance(images, jax.core.Tracer) or (leave_on_device and is_on_accelerator(images))):
        images = np.asarray(images)
    if images.dtype != np.uint8 and not jnp.issubdtype(images.dtype, jnp.floating):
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
    if images.dtype != np.uint8 and isinstance(images, np.ndarray) and not np.isfinite(images).all():
        raise ValueError(f"Expected {_IMAGE}, got NaN or infinite pixels.")
    return images


def is_on_accelerator(array: Any) -> bool:
    return isinstance(array, jax.Array) and next(iter(array.devices())).platform != "cpu"


def checked_boxes(box: Any, images: Array) -> Array:
    """The boxes in float32, and in NumPy unless they or the images are JAX's."""
    on_host = isinstance(images, np.ndarray) and (isinstance(box, np.ndarray) or not is_traced(box))
    box, batch = (np if on_host else jnp).asarray(box, np.float32), images.shape[:-3]
    if box.shape == (0,):
        box = box.reshape(0, 4)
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
