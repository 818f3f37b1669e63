"""Checks on what users pass in."""

import math
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.arrays import Array, is_traced, namespace
from hpe_jax.geometry.camera import Camera
from hpe_jax.limits import MAX_PIXELS

_IMAGE = "an RGB array of shape (..., H, W, 3), uint8 or float from 0 to 255"
_MAX_COORDINATE = 1e7


def checked_images(images: Any) -> Array:
    """The images as a NumPy array, or as they are if traced."""
    if not hasattr(images, "__array_interface__") and not hasattr(images, "__array__"):
        hint = " Read the file first." if isinstance(images, str | os.PathLike) else ""
        raise TypeError(f"Expected {_IMAGE}, got {type(images).__name__}.{hint}")
    if not isinstance(images, jax.core.Tracer):
        images = np.asarray(images)
    if images.dtype != np.uint8 and not jnp.issubdtype(images.dtype, jnp.floating):
        raise TypeError(f"Expected {_IMAGE}, got dtype {images.dtype}.")
    if images.ndim < 3 or images.shape[-1] != 3 or 0 in images.shape[-3:]:
        raise ValueError(f"Expected {_IMAGE}, got shape {images.shape}.")
    if images.shape[-3] * images.shape[-2] > MAX_PIXELS:
        raise ValueError(f"An image of shape {images.shape[-3:]} is over the limit of {MAX_PIXELS:,} pixels.")
    if images.dtype != np.uint8 and isinstance(images, np.ndarray) and not np.isfinite(images).all():
        raise ValueError(f"Expected {_IMAGE}, got NaN or infinite pixels.")
    return images


def checked_boxes(box: Any, image_shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The boxes in float32, and which are usable. Empty, NaN and outlying ones count as padding."""
    box = (jnp if is_traced(box) else np).asarray(box, np.float32)
    *batch, height, width, _ = image_shape
    if box.shape == (0,):
        box = box.reshape(0, 4)
    if box.ndim != len(batch) + 2 or box.shape[:-2] != tuple(batch) or box.shape[-1] != 4:
        expected = ", ".join([*map(str, batch), "N", "4"])
        raise ValueError(f"Expected boxes of shape ({expected}), as x0, y0, x1, y1, got shape {box.shape}.")
    low, high = box[..., :2], box[..., 2:]
    inside = (low < np.array([width, height], np.float32)) & (high > -1)
    usable = (inside & (low < high) & (high - low < _MAX_COORDINATE)).all(-1)
    if namespace(box) is np and not usable.all() and (high < low).any():
        raise ValueError("Expected boxes as x0, y0, x1, y1, got one with x1 < x0 or y1 < y0.")
    return box, usable


def check_max_faces(max_faces: Any) -> None:
    if not isinstance(max_faces, int | np.integer) or max_faces < 0:
        raise ValueError(f"Expected max_faces to be a whole number, static under jit, got {max_faces!r}.")


def check_camera(camera: Any) -> None:
    if not isinstance(camera, Camera):
        raise TypeError(f"Expected a Camera(fx, fy, cx, cy), got {type(camera).__name__}.")
    if not is_traced(camera) and not (all(map(math.isfinite, camera)) and camera.fx > 0 and camera.fy > 0):
        raise ValueError(f"Expected finite intrinsics with positive focal lengths, got {camera}.")
