"""Yang et al.'s motion regions: where in a still camera's picture a new face could be."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from hpe_jax.geometry import boxes

_PREVIEW_WIDTH = 320
_CHANGE = 10  # grey levels
_CAMERA_MOVED = 0.35  # the share of the background that changes when the camera does
_MIN_FACE_COLOUR = 0.1  # the share of a region that must have a colour that faces can have
_MARGIN = 16  # frame pixels round a region
_CHROMA_BINS = 16
_CHROMA_RANGES = [0, 256, 0, 256]
# Before any face is seen: skin of any shade in ordinary light (Cr 112-191, Cb 64-143), which takes in grey.
_SKIN = np.zeros((_CHROMA_BINS, _CHROMA_BINS), np.float32)
_SKIN[7:12, 4:9] = 255


def preview_size(width: int, height: int) -> tuple[int, int]:
    scale = max(4, max(width, height) / _PREVIEW_WIDTH)
    return max(1, round(width / scale)), max(1, round(height / scale))


def smoothed_grey(preview: UInt8[np.ndarray, "h w 3"]) -> UInt8[np.ndarray, "h w"]:
    return cv2.GaussianBlur(cv2.cvtColor(preview, cv2.COLOR_RGB2GRAY), (3, 3), 0)


def regions(
    preview: UInt8[np.ndarray, "h w 3"],
    grey: UInt8[np.ndarray, "h w"],
    earlier: UInt8[np.ndarray, "h w"],
    faces: Float[np.ndarray, "n 4"],
    scale: float,
) -> Float[np.ndarray, "m 4"] | None:
    """Boxes round what moved and could be skin, apart from the known faces. None if the camera moved.

    Boxes are in frame pixels, `scale` of which make a preview pixel.
    """
    _, moved = cv2.threshold(cv2.absdiff(grey, earlier), _CHANGE, 255, cv2.THRESH_BINARY)
    moved = cv2.medianBlur(moved, 3)
    chroma, colours = cv2.cvtColor(preview, cv2.COLOR_RGB2YCrCb), _SKIN.copy()
    for box in faces / scale:
        moved[window(boxes.from_centre(boxes.centre(box), 1.5 * boxes.extent(box)))] = 0
        if (face := chroma[window(box)]).size:
            counts = cv2.calcHist([face], [1, 2], None, [_CHROMA_BINS] * 2, _CHROMA_RANGES)
            colours[counts > 0.02 * counts.sum()] = 255
    if cv2.countNonZero(moved) > _CAMERA_MOVED * moved.size:
        return None
    grown = cv2.dilate(moved, np.ones((5, 5), np.uint8))
    likely = cv2.bitwise_and(cv2.calcBackProject([chroma], [1, 2], colours, _CHROMA_RANGES, 1), moved)
    found = []
    for contour in cv2.findContours(grown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, width, height = cv2.boundingRect(contour)
        inside = (slice(y, y + height), slice(x, x + width))
        if cv2.countNonZero(likely[inside]) >= _MIN_FACE_COLOUR * cv2.countNonZero(moved[inside]):
            found.append((x, y, x + width, y + height))
    return np.reshape(found, (-1, 4)) * scale + _MARGIN * np.array([-1, -1, 1, 1])


def window(box: Float[np.ndarray, "4"]) -> tuple[slice, slice]:
    """The rows and columns of an image that a box covers."""
    x0, y0, x1, y1 = (max(0, round(value)) for value in box.tolist())
    return slice(y0, y1 + 1), slice(x0, x1 + 1)
