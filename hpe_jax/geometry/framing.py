"""TSIR's output, a framing: how a crop is turned, moved and widened to show its face upright and centred.

A framing is (clockwise turn in degrees, x, y, logarithm of the width), in the crop's own coordinates.
Zeros leave the crop as it is, and a small change is a sum.
"""

import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace
from hpe_jax.geometry import landmarks, warp
from hpe_jax.geometry.roi import Roi


def of_turn(turn: Float[Array, "..."]) -> Float[Array, "... 4"]:
    return turn[..., None] * np.array([1, 0, 0, 0], np.float32)


def of_roi(roi: Roi, margin: Array | float) -> Float[Array, "... 4"]:
    """The framing whose crop is that of an ROI, which is given in the coordinates of the present crop."""
    xp = namespace(*roi)
    return xp.stack([roi.angle, roi.centre[..., 0], roi.centre[..., 1], xp.log(roi.size * margin / 2)], -1)


def apply(affine: Float[Array, "... 2 3"], framing: Float[Array, "... 4"]) -> Float[Array, "... 2 3"]:
    xp = namespace(framing)
    linear = xp.exp(framing[..., 3, None, None]) * np.eye(2, dtype=np.float32)
    inner = xp.concatenate([linear, framing[..., 1:3, None]], -1)
    return warp.compose(affine, warp.rotated(inner, framing[..., 0]))


def undo(points: Float[Array, "... n 3"], framing: Float[Array, "... 4"]) -> Float[Array, "... n 3"]:
    """Points of the framed crop, in the coordinates of the crop as it was."""
    width = namespace(framing).exp(framing[..., 3, None, None])
    shift = framing[..., None, 1:] * np.array([1, 1, 0], np.float32)
    return landmarks.turn(points, -framing[..., 0]) * width + shift
