"""The pinhole camera, and a head's place in front of it."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace, small_matmul
from hpe_jax.geometry import landmarks

EYE_SPAN_MM = 89.2  # between the outer eye corners of the head that distances assume


class Camera(NamedTuple):
    """Focal lengths and principal point in pixels, with the centre of the top-left pixel at (0, 0)."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def from_fov(cls, fov_deg: float, width: int, height: int) -> "Camera":
        """A centred camera with square pixels and this horizontal field of view."""
        if not 0 < fov_deg < 180:
            raise ValueError(f"The field of view must be between 0° and 180°, not {fov_deg}.")
        focal = width / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    def rays(self, pixels: Float[Array, "... 2"]) -> Float[Array, "... 3"]:
        """The points at depth 1 that the pixels show."""
        x, y = (pixels[..., 0] - self.cx) / self.fx, (pixels[..., 1] - self.cy) / self.fy
        return namespace(x, y).stack([x, y, x * 0 + 1], -1)

    def project(self, points: Float[Array, "... 3"]) -> Float[Array, "... 2"]:
        x, y = (points[..., axis] / points[..., 2] for axis in (0, 1))
        return namespace(x, *self).stack([self.fx * x + self.cx, self.fy * y + self.cy], -1)


def towards(direction: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """The shortest rotation from the optical axis to a unit direction."""
    xp, z = namespace(direction), np.array([0, 0, 1], np.float32)
    halfway = direction + z
    reflection = halfway[..., :, None] * halfway[..., None, :] / halfway[..., 2:, None]
    return xp.eye(3, dtype=np.float32) - reflection + 2 * direction[..., :, None] * z


def locate(
    camera: Camera,
    pixels: Float[Array, "... 68 2"],
    rotation: Float[Array, "... 3 3"],
    face: Float[Array, "68 3"],
) -> tuple[Float[Array, "... 3 3"], Float[Array, "... 3"]]:
    """From a pose relative to the line of sight, the pose in the camera's frame and the position.

    The position is that of the landmarks' centroid, in millimetres, for a head of `EYE_SPAN_MM`.
    """
    xp = namespace(pixels, rotation, *camera)
    rays = camera.rays(pixels)
    direction = rays.mean(-2)
    direction = direction / xp.linalg.norm(direction, axis=-1, keepdims=True)
    sight = towards(direction)
    head_on = small_matmul(rays, sight)  # as a camera aimed at the face would see it
    left, right = landmarks.OUTER_EYE_CORNERS
    face_mm = face * (EYE_SPAN_MM / xp.linalg.norm(face[left] - face[right]))
    size_mm = landmarks.radius(landmarks.rotate(face_mm, rotation)[..., :2])
    distance = size_mm / landmarks.radius(head_on[..., :2] / head_on[..., 2:])
    return small_matmul(sight, rotation), direction * distance[..., None]
