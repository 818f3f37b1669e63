"""A second measurement for a detected face whose landmarks show that the detector's box was off."""

import dataclasses

import jax
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array
from hpe_jax.estimation import detect
from hpe_jax.estimation.faces import Faces, pack, unpack
from hpe_jax.geometry import boxes, rotations
from hpe_jax.models.store import Model

_WELL_BOXED = 0.85  # the overlap of the two boxes' squares; about a quarter of faces fall short of it
_AGREEMENT_DEG = 30


def is_wanted(
    model: Model, faces: Faces, box: Float[Array, "n 4"], score: Float[Array, "n"]
) -> Bool[Array, "n"]:
    """`box` and `score` are the detector's."""
    off = boxes.iou(boxes.square(box), boxes.square(faces.box)) < _WELL_BOXED
    return off & (detect.joint_score(model, faces, score) >= detect.MIN_SCORE)


@jax.jit
def merged(
    first_row: Float[Array, "... row"], second_row: Float[Array, "... row"]
) -> Float[Array, "... row"]:
    """The mean of two packed `Faces`, which errs less than either. If they disagree, the first stands."""
    first, second = unpack(first_row), unpack(second_row)
    share = 0.5 * (rotations.geodesic_angle(first.rotation, second.rotation) < _AGREEMENT_DEG)[..., None]
    points = first.landmarks + share[..., None] * (second.landmarks - first.landmarks)
    faces = dataclasses.replace(first, landmarks=points, box=boxes.around(points))
    return pack(faces.with_rotation(rotations.interpolate(first.rotation, second.rotation, share)))
