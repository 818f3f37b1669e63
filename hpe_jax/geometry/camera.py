"""The camera, and a head's place in front of it."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, is_traced, namespace, small_matmul
from hpe_jax.geometry import landmarks, lens

EYE_SPAN_MM = 89.2  # between the outer eye corners of the head that distances assume
_FACE_RADIANS = 0.02  # about half the angle that a face takes up
_MAX_STRETCH = 8


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point in pixels, with the centre of the top-left pixel at (0, 0).

    It is a pytree, and unpacks as `fx, fy, cx, cy`.
    """

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # OpenCV's coefficients, in its order
    fisheye: bool = dataclasses.field(default=False, metadata={"static": True})

    @classmethod
    def from_fov(cls, fov_deg: float, width: int, height: int) -> "Camera":
        """A centred camera with square pixels and this horizontal field of view."""
        if not 0 < fov_deg < 180:
            raise ValueError(f"The field of view must be between 0° and 180°, not {fov_deg}.")
        focal = width / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    def from_matrix(cls, K: Any, distortion: Any = None, *, fisheye: bool = False) -> "Camera":
        """The camera of an OpenCV calibration.

        Args:
          K: the camera matrix, `[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]`. Skew is ignored, as in OpenCV.
          distortion: 4, 5, 8, 12 or 14 coefficients, as `cv2.calibrateCamera` returns them.
          fisheye: whether they are the four of `cv2.fisheye.calibrate`.
        """
        xp = jax.numpy if is_traced(K, distortion) else np
        K = xp.asarray(K, float)
        coefficients = xp.asarray(() if distortion is None else distortion, float).ravel()
        if K.shape != (3, 3):
            raise ValueError(f"Expected a 3 × 3 camera matrix, got shape {K.shape}.")
        if len(coefficients) not in ((0, 4) if fisheye else (0, 4, 5, 8, 12, 14)):
            counts = "4" if fisheye else "4, 5, 8, 12 or 14"
            raise ValueError(f"Expected {counts} distortion coefficients, got {len(coefficients)}.")
        numbers = xp.concatenate([K[[0, 1, 0, 1], [0, 1, 2, 2]], coefficients])
        if xp is np:
            if not np.isfinite(numbers).all() or min(numbers[:2]) <= 0 or K[2].tolist() != [0, 0, 1]:
                raise ValueError(
                    "Expected finite coefficients, and a camera matrix [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] "
                    f"with positive focal lengths, got {K.tolist()} and {coefficients.tolist()}."
                )
            numbers = numbers.tolist()
        fx, fy, cx, cy, *rest = numbers
        return cls(fx, fy, cx, cy, tuple(rest), fisheye)

    def __iter__(self) -> Iterator[float]:
        return iter((self.fx, self.fy, self.cx, self.cy))

    def rays(self, pixels: Float[Array, "... 2"]) -> Float[Array, "... 3"]:
        """The points at depth 1 that the pixels show."""
        x, y = (pixels[..., 0] - self.cx) / self.fx, (pixels[..., 1] - self.cy) / self.fy
        x, y = lens.undistort(x, y, self.distortion, self.fisheye)
        return namespace(x, y).stack([x, y, x * 0 + 1], -1)

    def project(self, points: Float[Array, "... 3"]) -> Float[Array, "... 2"]:
        """The pixels that show points in the camera's frame."""
        x, y = (points[..., axis] / points[..., 2] for axis in (0, 1))
        x, y = lens.distort(x, y, self.distortion, self.fisheye)
        return namespace(x, *self).stack([self.fx * x + self.cx, self.fy * y + self.cy], -1)


def towards(direction: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """The shortest rotation from the optical axis to a unit direction."""
    xp, z = namespace(direction), np.array([0, 0, 1], np.float32)
    halfway = direction + z
    reflection = halfway[..., :, None] * halfway[..., None, :] / halfway[..., 2:, None]
    return xp.eye(3, dtype=np.float32) - reflection + 2 * direction[..., :, None] * z


def aim(
    camera: Camera, pixels: Float[Array, "... n 2"]
) -> tuple[Float[Array, "... 3 3"], Float[Array, "... n 2"]]:
    """Turns a pinhole camera to face the points.

    Returns:
      The rotation from the optical axis to the line of sight, and the points on that camera's plane z = 1.
    """
    rays = camera.rays(pixels)
    xp = namespace(rays)
    direction = (rays / xp.linalg.norm(rays, axis=-1, keepdims=True)).mean(-2)
    sight = towards(direction / xp.linalg.norm(direction, axis=-1, keepdims=True))
    head_on = small_matmul(rays, sight)
    return sight, head_on[..., :2] / head_on[..., 2:]


def stretch(camera: Camera, pixel: Float[Array, "... 2"]) -> Float[Array, "... 2 2"]:
    """How the camera deforms a small thing at this pixel, against a pinhole camera turned to face it.

    Returns:
      The matrix of determinant 1 that takes offsets in that head-on view to offsets in the picture.
    """
    ray = camera.rays(pixel)
    xp = namespace(ray)
    sight = towards(ray / xp.linalg.norm(ray, axis=-1, keepdims=True))
    forward, sideways = sight[..., None, :, 2], _FACE_RADIANS * sight[..., :2].swapaxes(-1, -2)
    spans = (camera.project(forward + sideways) - camera.project(forward - sideways)).swapaxes(-1, -2)
    area = spans[..., :1, :1] * spans[..., 1:, 1:] - spans[..., :1, 1:] * spans[..., 1:, :1]
    unit = spans / xp.sqrt(abs(area) + 1e-12)
    # Past the fold of a calibration, or a right angle off axis, the model says nothing.
    sane = (area > 0) & ((unit * unit).sum((-1, -2), keepdims=True) < _MAX_STRETCH)
    return xp.where(sane, unit, np.eye(2, dtype=np.float32))


def locate(
    camera: Camera,
    pixels: Float[Array, "... 68 2"],
    rotation: Float[Array, "... 3 3"],
    face: Float[Array, "68 3"],
) -> tuple[Float[Array, "... 3 3"], Float[Array, "... 3"]]:
    """From a pose relative to the line of sight, the pose in the camera's frame and the position.

    The position is that of the landmarks' centroid, in millimetres, for a head of `EYE_SPAN_MM`.
    """
    sight, head_on = aim(camera, pixels)
    left, right = landmarks.OUTER_EYE_CORNERS
    face_mm = face * (EYE_SPAN_MM / namespace(face).linalg.norm(face[left] - face[right]))
    size_mm = landmarks.radius(landmarks.rotate(face_mm, rotation)[..., :2])
    distance = size_mm / landmarks.radius(head_on)
    return small_matmul(sight, rotation), sight[..., 2] * distance[..., None]
