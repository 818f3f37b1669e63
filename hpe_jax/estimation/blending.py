"""Joining several looks at the same faces into one answer."""

import dataclasses

import numpy as np

from hpe_jax.arrays import Array, namespace
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, rotations

_AGREEMENT_DEG = 30
_SHARPNESS = 4  # the power of the expected error by which a look counts for less


def blend(looks: Faces) -> Faces:
    """The weighted mean over the first axis. Looks that are far from the surest one do not count."""
    xp = namespace(looks.rotation)
    weight = xp.where(looks.error_deg > 0, looks.error_deg, 1) ** -_SHARPNESS * looks.valid
    surest = xp.take_along_axis(looks.rotation, weight.argmax(0)[None, ..., None, None], 0)
    trace = (looks.rotation * surest).sum((-1, -2))
    weight = weight * (trace > 1 + 2 * np.float32(np.cos(np.radians(_AGREEMENT_DEG))))
    weight = weight / (weight.sum(0) + 1e-20)

    def mean(field: Array) -> Array:
        return (field * weight.reshape(weight.shape + (1,) * (field.ndim - weight.ndim))).sum(0)

    matrix, points = mean(looks.rotation), mean(looks.landmarks)
    box = xp.where(xp.isnan(points[..., 0, :1]), looks.box[0], boxes.around(points))
    faces = dataclasses.replace(
        looks[0], score=mean(looks.score), box=box, landmarks=points, error_deg=mean(looks.error_deg)
    )
    return faces.with_rotation(rotations.from_two_axes(xp.concatenate([matrix[..., 0], matrix[..., 1]], -1)))
