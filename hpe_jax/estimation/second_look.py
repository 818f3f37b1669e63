"""Measuring a face again where the first look shows that its box was off."""

from collections.abc import Callable

from jaxtyping import Bool, Float

from hpe_jax.arrays import Array, namespace
from hpe_jax.estimation import detect
from hpe_jax.estimation.blending import blend
from hpe_jax.estimation.faces import Faces, pack, unpack
from hpe_jax.geometry import boxes
from hpe_jax.models.model import Model

_WELL_BOXED = 0.75  # the overlap of the two boxes' squares

# From a model, which boxes are wanted, and the boxes, to packed `Faces` with padding for the rest.
MeasureWhere = Callable[[Model, Array, Array], Array]


def is_wanted(faces: Faces, box: Float[Array, "n 4"]) -> Bool[Array, "n"]:
    return faces.valid & (boxes.iou(boxes.square(box), boxes.square(faces.box)) < _WELL_BOXED)


def revised(
    model: Model,
    measure_where: MeasureWhere,
    rows: Float[Array, "n row"],
    box: Float[Array, "n 4"],
    detector_score: Float[Array, "n"] | None = None,
) -> Float[Array, "n row"]:
    """The first look's packed `Faces`, blended with a second where that is worth its time."""
    if not model.spec.landmarks:
        return rows
    xp, faces = namespace(rows), unpack(rows)
    wanted = is_wanted(faces, box)
    if detector_score is not None:
        wanted &= detect.joint_score(model, faces, detector_score) >= detect.MIN_SCORE
    seconds = xp.where(wanted[:, None], measure_where(model, wanted, faces.box), rows)
    return xp.where(wanted[:, None], pack(blend(unpack(xp.stack([rows, seconds])))), rows)
