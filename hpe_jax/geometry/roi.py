"""Regions of interest: where a face is, how large it is, and how it leans."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace
from hpe_jax.geometry import boxes, landmarks, rotations


class Roi(NamedTuple):
    centre: Float[Array, "... 2"]
    size: Float[Array, "..."]  # the longer side of the upright face's box
    angle: Float[Array, "..."]  # the clockwise in-plane rotation that stands the face upright, in degrees

    @classmethod
    def of_box(cls, box: Float[Array, "... 4"]) -> "Roi":
        size = boxes.side(box)
        return cls(boxes.centre(box), size, namespace(size).zeros_like(size))

    @classmethod
    def of_landmarks(cls, points: Float[Array, "... n 3"], rotation: Float[Array, "... 3 3"]) -> "Roi":
        """The ROI that stands the head's vertical axis upright, and fits its landmarks."""
        return cls.around(points, rotations.anchor_angle(rotation))

    @classmethod
    def around(cls, points: Float[Array, "... n 3"], angle: Float[Array, "..."]) -> "Roi":
        """The ROI at this angle that fits the points."""
        box = boxes.around(landmarks.turn(points, angle))
        centre = namespace(box).concatenate([boxes.centre(box), 0 * box[..., :1]], -1)
        return cls(landmarks.turn(centre[..., None, :], -angle)[..., 0, :2], boxes.side(box), angle)

    @property
    def box(self) -> Float[Array, "... 4"]:
        """The square of this centre and size, at no angle."""
        return boxes.from_centre(self.centre, self.size[..., None])

    def to_head(self, rotation: Float[Array, "... 3 3"], zoom: float, shift: float) -> "Roi":
        """A face's ROI, giving way to the whole head's as it turns from the profile to 135°.

        A crop that was centred on a hidden face would confirm whatever pose had been guessed.

        Args:
          rotation: the head's.
          zoom: the head's size over the face's.
          shift: how far the head's centre lies behind the face's, over the face's size.
        """
        away = (-1.4 * rotation[..., 2, 2]).clip(0, 1)
        centre = self.centre + (shift * away * self.size)[..., None] * rotation[..., :2, 2]
        return Roi(centre, self.size * zoom**away, self.angle)

    def affine(self, margin: float) -> Float[Array, "... 2 3"]:
        """The matrix from the coordinates of a crop, `margin` times the ROI's size, to pixels."""
        turn = rotations.about_axis(2, -self.angle)[..., :2, :2]
        linear = turn * (self.size * np.float32(margin / 2))[..., None, None]
        return namespace(linear, self.centre).concatenate([linear, self.centre[..., None]], -1)
