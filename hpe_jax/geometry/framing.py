"""Framings: how a crop is turned, moved and widened to show its face upright and centred.

A framing is (clockwise turn in degrees, x, y, logarithm of the width), in the crop's own coordinates.
Zeros leave the crop as it is, and a small change is a sum.
"""

import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace
from hpe_jax.geometry import boxes, landmarks, warp


def of_turn(turn: Float[Array, "..."]) -> Float[Array, "... 4"]:
    return turn[..., None] * np.array([1, 0, 0, 0], np.float32)


def upright(points: Float[Array, "... n 3"], turn: Float[Array, "..."]) -> Float[Array, "... 4"]:
    """The framing with this turn whose crop fits the points as a crop fits its box."""
    xp, box = namespace(points, turn), boxes.around(landmarks.turn(points, turn))
    centre = xp.concatenate([boxes.centre(box), xp.zeros_like(box[..., :1])], -1)
    x, y, _ = xp.moveaxis(landmarks.turn(centre[..., None, :], -turn)[..., 0, :], -1, 0)
    return xp.stack([turn, x, y, xp.log(boxes.side(box) * warp.CROP_MARGIN / 2)], -1)


def apply(view: Float[Array, "... 2 3"], framing: Float[Array, "... 4"]) -> Float[Array, "... 2 3"]:
    xp = namespace(framing)
    linear = xp.exp(framing[..., 3, None, None]) * np.eye(2, dtype=np.float32)
    inner = xp.concatenate([linear, framing[..., 1:3, None]], -1)
    return warp.compose(view, warp.turn_view(inner, framing[..., 0]))


def undo(points: Float[Array, "... n 3"], framing: Float[Array, "... 4"]) -> Float[Array, "... n 3"]:
    """Points of the framed crop, in the coordinates of the crop as it was."""
    width = namespace(framing).exp(framing[..., 3, None, None])
    shift = framing[..., None, 1:] * np.array([1, 1, 0], np.float32)
    return landmarks.turn(points, -framing[..., 0]) * width + shift
