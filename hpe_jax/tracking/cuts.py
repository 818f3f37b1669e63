"""Telling a scene cut from motion and from a change of light."""

import functools

import cv2
import numpy as np
from jaxtyping import Float

_COLUMNS, _ROWS = 32, 24
_CUT = 0.4  # one minus the correlation between consecutive frames
_SUDDEN = 3  # a fast pan changes each frame about as much as the one before
_FLAT = 3.0  # grey levels; a flatter picture is only noise


def signature(frame: np.ndarray) -> Float[np.ndarray, "samples"]:
    """A grid of samples of the frame's brightness, with mean 0 and length at most 1."""
    samples = frame[_grid(*frame.shape)].astype(np.float32)
    mean, deviation = cv2.meanStdDev(samples)
    return (samples.ravel() - mean.item()) * (samples.size**-0.5 / max(deviation.item(), _FLAT))


@functools.lru_cache(maxsize=8)
def _grid(height: int, width: int, channels: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The same places at any resolution."""
    rows, columns = (
        ((np.arange(n) + 0.5) * side / n).astype(int) for n, side in ((_ROWS, height), (_COLUMNS, width))
    )
    return rows[:, None], columns, channels // 2


def change(a: np.ndarray, b: np.ndarray) -> float:
    difference = a - b
    return float(difference @ difference) / 2


def is_cut(now: float, before: float) -> bool:
    return now > _CUT and now > _SUDDEN * before
