"""A second measurement for a detected face whose landmarks show that the detector's box was off."""

import dataclasses

from jaxtyping import Bool, Float

from hpe_jax.arrays import Array, namespace
from hpe_jax.estimation import detect
from hpe_jax.estimation.faces import Faces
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


def merged(first: Faces, second: Faces) -> Faces:
    """The mean of the two poses, which errs less than either. If they disagree wildly, the first stands."""
    agree = rotations.geodesic_angle(first.rotation, second.rotation) < _AGREEMENT_DEG
    share = namespace(agree).where(agree, 0.5, 0.0).astype(first.score.dtype)[:, None]
    points = first.landmarks + share[..., None] * (second.landmarks - first.landmarks)
    faces = dataclasses.replace(first, landmarks=points, box=boxes.around(points))
    return faces.with_rotation(rotations.interpolate(first.rotation, second.rotation, share))
