"""The arguments that `draw` and `align` share."""

import jax
import numpy as np

from hpe_jax.estimation import checks
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import camera


def image_and_faces(image: checks.ImageLike, faces: Faces) -> tuple[np.ndarray, Faces]:
    """One image with one channel or three, and its faces along one axis, in NumPy."""
    pixels = np.asarray(checks.checked_images(image))
    if not isinstance(faces, Faces):
        raise TypeError(f"Expected the Faces that estimate or a Tracker gives, got {type(faces).__name__}.")
    if pixels.ndim != 3 or faces.valid.ndim > 1:
        raise ValueError("Expected one image and its faces. Of a batch, pass images[i] and faces[i].")
    faces = jax.tree.map(np.asarray, faces)
    return pixels, _as_pictured(faces if faces.valid.ndim else faces[None])


def _as_pictured(faces: Faces) -> Faces:
    """With rotations relative to the line of sight, which is what lines up with the picture."""
    distance = np.linalg.norm(faces.position_mm, axis=-1, keepdims=True)
    is_placed = distance > 0  # not NaN, and not padding
    if not is_placed.any():
        return faces
    direction = np.where(is_placed, faces.position_mm / np.where(is_placed, distance, 1), [0, 0, 1])
    return faces.with_rotation(camera.towards(direction).swapaxes(-1, -2) @ faces.rotation)
