"""The 68 iBUG landmarks, and the mean face derived from them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace, small_matmul
from hpe_jax.geometry import rotations

COUNT = 68
EYES = slice(36, 48)  # six points for each
OUTER_EYE_CORNERS = (36, 45)
# The index of each landmark's twin on the other side of the face.
FLIP_INDICES = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40,
    54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1,
]  # fmt: skip


class MeanFace(NamedTuple):
    """Landmarks in the head's frame, centred, with a root-mean-square radius of 1."""

    points: Float[Array, "68 3"]
    depth_sigma: Float[Array, "68"]  # how much each depth varies between faces


def mirror(points: Float[Array, "... 68 d"]) -> Float[Array, "... 68 d"]:
    """The landmarks of the face mirrored about x = 0, left and right renamed."""
    return points[..., FLIP_INDICES, :] * np.array([-1, 1, 1], np.float32)[: points.shape[-1]]


def turn(points: Float[Array, "... n 3"], angle: Float[Array, "..."]) -> Float[Array, "... n 3"]:
    """The points turned clockwise about the origin."""
    return rotate(points, rotations.about_axis(2, angle))


def rotate(points: Float[Array, "... n 3"], rotation: Float[Array, "... 3 3"]) -> Float[Array, "... n 3"]:
    return small_matmul(points, rotation.swapaxes(-1, -2))


def centred(points: Float[Array, "... n d"]) -> Float[Array, "... n d"]:
    return points - points.mean(-2, keepdims=True)


def radius(points: Float[Array, "... n d"]) -> Float[Array, "..."]:
    """The root-mean-square distance from the centroid. In 3D it does not change with the pose."""
    return namespace(points).sqrt((centred(points) ** 2).sum(-1).mean(-1) + 1e-12)


def mean_face(points: Float[np.ndarray, "n 68 3"], rotation: Float[np.ndarray, "n 3 3"]) -> MeanFace:
    """The symmetric mean of labelled faces, each turned back to face the camera."""
    frontal = centred(points) @ rotation / radius(points)[:, None, None]
    frontal = np.concatenate([frontal, mirror(frontal)])
    mean = frontal.mean(0, dtype=np.float64).astype(np.float32)
    return MeanFace(mean / radius(mean), np.maximum(frontal[..., 2].std(0), 1e-3))


def upright_angle(points: Float[Array, "... 68 d"], template: Float[Array, "68 d"]) -> Float[Array, "..."]:
    """The clockwise turn that best lays the points' x and y on the template's: Kabsch's SVD fit."""
    xp = namespace(points, template)
    u, _, vt = xp.linalg.svd(centred(template[:, :2]).T @ centred(points[..., :2]))
    proper = xp.stack([u[..., 0], u[..., 1] * xp.linalg.det(u @ vt)[..., None]], -1) @ vt
    return rotations.H(proper[..., 1, 0], proper[..., 0, 0])
