"""Rotations and their angles, over any leading axes. Every angle is in degrees.

The camera frame has x right, y down and z away from the camera. A rotation turns head coordinates
into camera coordinates, and the identity faces the camera. Positive pitch looks up, positive yaw
points the nose to the image's left, and positive roll is clockwise.

Angles come as (pitch, yaw, roll) in one of two orders:

    benchmark   R = Rx(-pitch) Ry(yaw) Rz(roll)    300W-LP, AFLW2000 and the leaderboards
    reordered   R = Rz(η) Ry(β) Rx(-α)             turning the image changes η alone

Or as a direction (azimuth, elevation, tilt), which says where the nose points from any side:

    R = Ry(azimuth) Rx(-elevation) Rz(tilt)
"""

from typing import Literal

import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace, small_matmul, smooth_norm

Order = Literal["benchmark", "reordered"]
_GIMBAL_LOCK = 1e-4  # the cos(yaw) under which float32 cannot tell pitch from roll
_SWAP_XY = np.array([1, 0, 2])


def angle_from_sin_cos(sin: Float[Array, "..."], cos: Float[Array, "..."]) -> Float[Array, "..."]:
    """The angle over the whole circle; 0, with a finite gradient, where both arguments vanish."""
    xp = namespace(sin, cos)
    return xp.degrees(xp.arctan2(sin, xp.where(sin * sin + cos * cos < 1e-18, 1, cos)))


H = angle_from_sin_cos  # the name that Li et al. give it


def wrap(angle: Float[Array, "..."]) -> Float[Array, "..."]:
    """The same angle in [-180, 180)."""
    return (angle + 180) % 360 - 180


def about_axis(axis: int, angle: Float[Array, "..."]) -> Float[Array, "... 3 3"]:
    """The right-handed rotation about x (0), y (1) or z (2). About z it turns an image clockwise."""
    xp = namespace(angle)
    radians = xp.radians(angle)[..., None, None]
    unit = np.eye(3, dtype=np.float32)[axis]
    along = np.outer(unit, unit)
    return along + xp.cos(radians) * (np.eye(3, dtype=np.float32) - along) + xp.sin(radians) * _skew(unit)


def from_angles(angles: Float[Array, "... 3"], order: Order = "benchmark") -> Float[Array, "... 3 3"]:
    x, y, z = about_axis(0, -angles[..., 0]), about_axis(1, angles[..., 1]), about_axis(2, angles[..., 2])
    first, last = (x, z) if order == "benchmark" else (z, x)
    return small_matmul(small_matmul(first, y), last)


def to_angles(rotation: Float[Array, "... 3 3"], order: Order = "benchmark") -> Float[Array, "... 3"]:
    """Yaw lies within ±90°. At exactly ±90°, where pitch and roll are one turn, roll is 0."""
    xp = namespace(rotation)
    if order == "reordered":  # the inverse rotation has the benchmark order, with every angle negated
        return -to_angles(xp.swapaxes(rotation, -1, -2))
    r = rotation
    cos_yaw = smooth_norm(r[..., 0, :2], 1e-9)
    locked = cos_yaw < _GIMBAL_LOCK
    pitch = H(xp.where(locked, -r[..., 2, 1], r[..., 1, 2]), xp.where(locked, r[..., 1, 1], r[..., 2, 2]))
    roll = H(xp.where(locked, 0, -r[..., 0, 1]), xp.where(locked, 1, r[..., 0, 0]))
    return xp.stack([pitch, H(r[..., 0, 2], cos_yaw), roll], -1)


def from_direction(direction: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """The rotation with this azimuth, elevation and tilt."""
    azimuth, elevation, tilt = (direction[..., axis] for axis in range(3))
    return small_matmul(small_matmul(about_axis(1, azimuth), about_axis(0, -elevation)), about_axis(2, tilt))


def to_direction(rotation: Float[Array, "... 3 3"]) -> Float[Array, "... 3"]:
    """Azimuth within ±180°, elevation within ±90°, and tilt, which is 0 looking straight up or down."""
    # With x and y exchanged this is the benchmark order, and every turn changes its sign.
    swapped = rotation[..., _SWAP_XY, :][..., _SWAP_XY]
    return to_angles(swapped) * np.array([1, 1, -1], np.float32)


def to_quaternion(rotation: Float[Array, "... 3 3"]) -> Float[Array, "... 4"]:
    """The unit quaternion (x, y, z, w), with w ≥ 0."""
    xp = namespace(rotation)
    axis, cos = _axis_and_cos(rotation)
    # The matrix 2 q qᵀ. Each row is a multiple of q; that with the largest diagonal is the most exact.
    symmetric = (rotation + rotation.swapaxes(-1, -2)) / 2 - cos[..., None, None] * np.eye(
        3, dtype=np.float32
    )
    last_row = xp.concatenate([axis, 1 + cos[..., None]], -1)
    outer = xp.concatenate([xp.concatenate([symmetric, axis[..., None]], -1), last_row[..., None, :]], -2)
    best = xp.diagonal(outer, axis1=-2, axis2=-1).argmax(-1)
    quaternion = _unit(xp.take_along_axis(outer, best[..., None, None], -2)[..., 0, :])
    return xp.where(quaternion[..., 3:] < 0, -quaternion, quaternion)


def reorder(angles: Float[Array, "... 3"]) -> Float[Array, "... 3"]:
    """Benchmark angles as the reordered (α, β, η)."""
    return to_angles(from_angles(angles), "reordered")


def anchor_angle(rotation: Float[Array, "... 3 3"]) -> Float[Array, "..."]:
    """δ₀: the clockwise turn of the image that stands the head's vertical axis upright."""
    return H(rotation[..., 0, 1], rotation[..., 1, 1])


def turn(rotation: Float[Array, "... 3 3"], angle: Float[Array, "..."]) -> Float[Array, "... 3 3"]:
    """The pose after the image is turned clockwise."""
    return small_matmul(about_axis(2, angle), rotation)


def mirror(rotation: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    """The pose after the image is mirrored left to right."""
    return rotation * np.array([[1, -1, -1], [-1, 1, 1], [-1, 1, 1]], np.float32)


def geodesic_angle(a: Float[Array, "... 3 3"], b: Float[Array, "... 3 3"]) -> Float[Array, "..."]:
    """The angle of the shortest rotation from `a` to `b`."""
    axis, cos = _axis_and_cos(relative(a, b))
    return H(smooth_norm(axis, 1e-9), cos)


def relative(rotation: Float[Array, "... 3 3"], base: Float[Array, "... 3 3"]) -> Float[Array, "... 3 3"]:
    """The camera-frame rotation that takes `base` to `rotation`."""
    return small_matmul(rotation, base.swapaxes(-1, -2))


def from_rotation_vector(vector: Float[Array, "... 3"]) -> Float[Array, "... 3 3"]:
    """The exponential map: a turn about the vector, by its length in degrees."""
    xp = namespace(vector)
    length = smooth_norm(vector)[..., None]
    cross, radians = _skew(vector / length), xp.radians(length)[..., None]
    versine = 2 * xp.sin(radians / 2) ** 2
    return np.eye(3, dtype=np.float32) + xp.sin(radians) * cross + versine * small_matmul(cross, cross)


def to_rotation_vector(rotation: Float[Array, "... 3 3"]) -> Float[Array, "... 3"]:
    """The logarithm, for turns short of 180°."""
    axis, cos = _axis_and_cos(rotation)
    sin = smooth_norm(axis, 1e-8)
    return axis * (H(sin, cos) / sin)[..., None]


def interpolate(a: Float[Array, "... 3 3"], b: Float[Array, "... 3 3"], share: Array) -> Array:
    """The rotation `share` of the way from `a` to `b`."""
    return small_matmul(from_rotation_vector(share * to_rotation_vector(relative(b, a))), a)


def from_6d(axes: Float[Array, "... 6"]) -> Float[Array, "... 3 3"]:
    """The rotation whose first two columns are nearest the two given vectors, favouring neither."""
    xp = namespace(axes)
    x, y = _unit(axes[..., :3]), _unit(axes[..., 3:])
    between, across = _unit(x + y), _unit(x - y)
    x, y = (between + across) * 0.5**0.5, (between - across) * 0.5**0.5
    return xp.stack([x, y, xp.cross(x, y)], -1)


def _unit(vector: Array) -> Array:
    return vector / smooth_norm(vector)[..., None]


def _skew(vector: Array) -> Array:
    """The matrix that takes a cross product with the vector."""
    generators = np.cross(np.eye(3)[None], np.eye(3)[:, None]).astype(np.float32)
    return (vector[..., :, None, None] * generators).sum(-3)


def _axis_and_cos(r: Array) -> tuple[Array, Array]:
    """A rotation's axis scaled by the sine of its angle, and the cosine."""
    differences = [r[..., 2, 1] - r[..., 1, 2], r[..., 0, 2] - r[..., 2, 0], r[..., 1, 0] - r[..., 0, 1]]
    return namespace(r).stack(differences, -1) / 2, (r[..., 0, 0] + r[..., 1, 1] + r[..., 2, 2] - 1) / 2
