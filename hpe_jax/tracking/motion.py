"""What changes between frames: cuts, and Yang et al.'s motion regions, where a new face could be."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Shaped, UInt8

from hpe_jax.tracking.inputs import Scene

_DEVIATION = 40  # of a thumbnail's values, whatever the frame's gain and offset
_CHANGE = 0.2 * _DEVIATION
_CUT = 0.1  # one minus the correlation between consecutive frames
_SUDDEN = 3  # a fast pan changes each frame about as much as the one before
_CAMERA_MOVED = 0.35  # the share of the background that changes when the camera does
_HEAD_MARGIN = 0.35  # round a face, over its size; there is twice that above
_CHROMA_BINS, _CHROMA_RANGES = 16, [0, 256, 0, 256]
# Before any face is seen: skin of any shade in ordinary light (Cr 112-191, Cb 64-143), which takes in grey.
_SKIN = np.zeros((_CHROMA_BINS, _CHROMA_BINS), np.float32)
_SKIN[7:12, 4:9] = 255


class History(NamedTuple):
    """A motion history image, with one cell for each block of pixels."""

    thumbnail: UInt8[np.ndarray, "y x"]  # of the last frame
    settled: UInt8[np.ndarray, "y x"]  # each cell as it was when it last moved, so that slow change adds up
    moved_s: Float[np.ndarray, "y x"]
    change: float = math.inf  # between the last two frames
    cut_s: float = -math.inf


def update(history: History | None, frame: Shaped[np.ndarray, "h w c"], cell: int, time_s: float) -> History:
    """The history after a frame, with cells of `cell` pixels. None starts one."""
    height, width, channels = frame.shape
    small = cv2.resize(frame, (-(-width // cell), -(-height // cell)))
    small = cv2.GaussianBlur(small if channels == 1 else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), (3, 3), 0)
    mean, deviation = (value.item() for value in cv2.meanStdDev(small))
    gain = _DEVIATION / (deviation + 1e-4 * abs(mean) + 1e-20)
    thumbnail = cv2.addWeighted(small, gain, small, 0, 128 - gain * mean, dtype=cv2.CV_8U)
    if history is None:
        return History(thumbnail, thumbnail, np.full(thumbnail.shape, time_s, float))

    change = cv2.norm(thumbnail, history.thumbnail, cv2.NORM_L2SQR) / (2 * _DEVIATION**2 * thumbnail.size)
    is_cut = change > max(_CUT, _SUDDEN * history.change)
    _, moved = cv2.threshold(cv2.absdiff(thumbnail, history.settled), _CHANGE, 1, cv2.THRESH_BINARY)
    moved = cv2.medianBlur(moved, 3)
    settled = cv2.copyTo(thumbnail, moved, history.settled.copy())
    moved_s = np.where(moved.view(bool), time_s, history.moved_s)
    return History(thumbnail, settled, moved_s, change, time_s if is_cut else history.cut_s)


class Regions:
    """Where a new face could be: what moved, has a colour that faces can have, and is no known head.

    Most frames need little of this, so each part is worked out when it is first asked for.
    """

    def __init__(self, history: History, known: Float[np.ndarray, "n 4"], scene: Scene) -> None:
        self._history, self._known, self._scene = history, known, scene
        self._cell = scene.pixels.shape[1] / history.moved_s.shape[1]

    def moved(self, box: Sequence[float], since_s: float, cells: int) -> bool:
        """Whether a box, in pixels, holds so many cells of a region that moved after that time."""
        inside = self._window(box)
        moved = self._moved_s[inside] > since_s
        if np.count_nonzero(moved) < cells:
            return False
        # Colour says nothing of a picture that changed all over, as when the camera moves.
        if self._scene.colour.shape[-1] == 1 or (self._moved_s > since_s).mean() > _CAMERA_MOVED:
            return True
        return int(np.count_nonzero(moved & self._face_coloured[inside])) >= cells

    @functools.cached_property
    def _moved_s(self) -> Float[np.ndarray, "y x"]:
        moved_s = self._history.moved_s.copy()
        for x0, y0, x1, y1 in self._known.tolist():
            margin = _HEAD_MARGIN * max(x1 - x0, y1 - y0)
            moved_s[self._window((x0 - margin, y0 - 2 * margin, x1 + margin, y1 + margin))] = -math.inf
        return moved_s

    @functools.cached_property
    def _face_coloured(self) -> Bool[np.ndarray, "y x"]:
        """By back-projection of a prior and of the known faces' colours, and then dilation."""
        small = cv2.resize(self._scene.colour, self._moved_s.shape[::-1])
        small = cv2.normalize(small, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)  # type: ignore[call-overload]
        chroma, histogram = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb), _SKIN.copy()
        for box in self._known.tolist():
            if (face := chroma[self._window(box)]).size:
                counts = cv2.calcHist([face], [1, 2], None, [_CHROMA_BINS] * 2, _CHROMA_RANGES)
                histogram[counts > 0.02 * counts.sum()] = 255
        likely = cv2.calcBackProject([chroma], [1, 2], histogram, _CHROMA_RANGES, 1)
        return cv2.dilate(likely, np.ones((3, 3), np.uint8)) > 0

    def _window(self, box: Sequence[float]) -> tuple[slice, slice]:
        """The rows and columns of the cells that a box covers."""
        x0, y0, x1, y1 = (max(0, int(value / self._cell)) for value in box)
        return slice(y0, y1 + 1), slice(x0, x1 + 1)
