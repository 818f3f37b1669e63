"""Measuring a face again where the first look shows that its box was off, or leaves its pose in doubt."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array, namespace
from hpe_jax.estimation import detect, pose
from hpe_jax.estimation.blending import blend
from hpe_jax.estimation.faces import Faces, pack, unpack
from hpe_jax.geometry import boxes
from hpe_jax.models.model import Model

_WELL_BOXED = 0.75  # the overlap of the two boxes' squares
_DOUBTFUL_DEG = 12.0  # past this expected error, TSIR has often framed the face wrongly
_WORTH_A_LOOK = 0.15  # the joint score from which a proposal may yet be a face

# From (which are wanted, their boxes, the ways to look) to packed `Faces`, with padding for the rest.
# The arguments hold all the faces once for each look.
MeasureWhere = Callable[[Array, Array, Array], Array]


def is_wanted(model: Model, faces: Faces, box: Float[Array, "n 4"]) -> Bool[Array, "n"]:
    off = boxes.iou(boxes.square(box), boxes.square(faces.box)) < _WELL_BOXED
    return faces.valid & (off | (faces.error_deg > _DOUBTFUL_DEG) & _can_reframe(model))


def revised(
    model: Model,
    measure_where: MeasureWhere,
    rows: Float[Array, "n row"],
    box: Float[Array, "n 4"],
    detector_score: Float[Array, "n"] | None = None,
) -> Float[Array, "n row"]:
    """The first look's packed `Faces`, blended with further looks where those are worth their time."""
    if not model.spec.landmarks:
        return rows
    xp, faces = namespace(rows), unpack(rows)
    wanted = is_wanted(model, faces, box)
    if detector_score is not None:
        wanted &= detect.joint_score(model, faces, detector_score) >= _WORTH_A_LOOK
    if xp is np and not wanted.any():
        return rows

    looks = [(wanted, faces.box, np.full(len(box), pose.PLAIN))]
    if _can_reframe(model):
        doubtful = wanted & (faces.error_deg > _DOUBTFUL_DEG)
        looks += [(doubtful, box, np.full(len(box), way)) for way in (pose.UPENDED, pose.UNFRAMED)]
    further = measure_where(*map(xp.concatenate, zip(*looks, strict=True))).reshape(len(looks), *rows.shape)
    return xp.where(wanted[:, None], pack(blend(unpack(xp.concatenate([rows[None], further])))), rows)


def _can_reframe(model: Model) -> bool:
    return model.spec.straighten == "tsir" and model.spec.tsir_reframes
