"""Upright crops of faces."""

import math

import cv2
import numpy as np
from jaxtyping import Shaped

from hpe_jax.estimation.checks import ImageLike
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, rotations
from hpe_jax.limits import MAX_PIXELS
from hpe_jax.media.pictures import image_and_faces

_MAX_OVERSAMPLING = 16


def align(
    image: ImageLike, faces: Faces, size: int = 112, margin: float = 0.25
) -> Shaped[np.ndarray, "*faces size size c"]:
    """Cuts out each face, turned in the picture's plane so that the head stands upright.

    Args:
      image: the picture that the faces were found in: an array, a path or a Pillow image.
      faces: one image's faces, or one face.
      size: the crops' width and height in pixels.
      margin: the room on each side, as a share of the face's size.

    Returns:
      A crop for each slot, of the image's type. Padding slots, and all beyond the image's edge, are 0.
    """
    pixels, slots = image_and_faces(image, faces)
    if not isinstance(size, int | np.integer) or size < 1 or not -0.5 < margin < math.inf:
        raise ValueError(f"Expected a size in pixels and a margin above -0.5, got {size!r} and {margin!r}.")
    if int(size) ** 2 > MAX_PIXELS:
        raise ValueError(f"Crops of size {size} are over the limit of {MAX_PIXELS:,} pixels.")
    source = np.ascontiguousarray(pixels, pixels.dtype if pixels.dtype == np.uint8 else np.float32)
    crops = np.zeros((len(slots), size, size, pixels.shape[-1]), pixels.dtype)
    for index in np.flatnonzero(slots.valid):
        crops[index] = _crop(source, slots[index], size, margin).reshape(crops.shape[1:])
    return crops.reshape(*faces.valid.shape, *crops.shape[1:])


def _crop(pixels: np.ndarray, face: Faces, size: int, margin: float) -> np.ndarray:
    turn = rotations.about_axis(2, rotations.anchor_angle(face.rotation))[:2, :2]
    if np.isfinite(face.landmarks).all():
        box = boxes.around(face.landmarks[:, :2] @ turn.T)
        centre, side = boxes.centre(box), boxes.side(box)
    else:
        centre, side = turn @ boxes.centre(face.box), boxes.side(face.box)
    width = float(side) * (1 + 2 * margin)
    fine = size * min(math.ceil(width / size), _MAX_OVERSAMPLING)  # averaged down, so that nothing aliases
    scale = fine / width
    matrix = np.c_[scale * turn, (fine - 1) / 2 - scale * centre]
    return cv2.resize(
        cv2.warpAffine(pixels, matrix, (fine, fine)), (size, size), interpolation=cv2.INTER_AREA
    )
