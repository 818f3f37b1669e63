"""Telling a scene cut from motion and from a change of light."""

import cv2
import numpy as np
from jaxtyping import Float

_COLUMNS, _ROWS = 32, 24
_CUT = 0.4  # one minus the correlation between consecutive frames
_SUDDEN = 3  # a fast pan changes each frame about as much as the one before
_FLAT = 3.0  # grey levels; a flatter picture is only noise


def signature(frame: np.ndarray) -> Float[np.ndarray, "samples"]:
    """A grid of samples of the frame's brightness, with mean 0 and length at most 1."""
    height, width, channels = frame.shape
    samples = frame[:: max(1, height // _ROWS), :: max(1, width // _COLUMNS), channels // 2].astype(
        np.float32
    )
    mean, deviation = cv2.meanStdDev(samples)
    return (samples.ravel() - mean.item()) * (samples.size**-0.5 / max(deviation.item(), _FLAT))


def change(a: np.ndarray, b: np.ndarray) -> float:
    difference = a - b
    return float(difference @ difference) / 2


def is_cut(now: float, before: float) -> bool:
    return now > _CUT and now > _SUDDEN * before
