"""Measuring a face again where the first look shows that its box was off, or leaves its pose in doubt."""

from collections.abc import Callable

from jaxtyping import Bool, Float

from hpe_jax.arrays import Array, namespace
from hpe_jax.estimation import detect
from hpe_jax.estimation.blending import blend
from hpe_jax.estimation.faces import Faces, pack, unpack
from hpe_jax.geometry import boxes
from hpe_jax.models.model import Model

_WELL_BOXED = 0.75  # the overlap of the two boxes' squares
_DOUBTFUL_DEG = 12.0  # past this expected error, TSIR has often stood the face on its head

# From (which are wanted, the boxes, which to upend) to packed `Faces`, with padding for the rest.
MeasureWhere = Callable[[Array, Array, Array], Array]


def is_wanted(model: Model, faces: Faces, box: Float[Array, "n 4"]) -> Bool[Array, "n"]:
    off = boxes.iou(boxes.square(box), boxes.square(faces.box)) < _WELL_BOXED
    return faces.valid & (off | _is_upended(model, faces))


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
    wanted = is_wanted(model, faces, box)
    if detector_score is not None:
        wanted &= detect.joint_score(model, faces, detector_score) >= detect.MIN_SCORE
    seconds = xp.where(wanted[:, None], measure_where(wanted, faces.box, _is_upended(model, faces)), rows)
    return xp.where(wanted[:, None], pack(blend(unpack(xp.stack([rows, seconds])))), rows)


def _is_upended(model: Model, faces: Faces) -> Bool[Array, "n"]:
    """Whether to try the crop upside down. Only a TSIR that reframes has learnt faces at every turn."""
    able = model.spec.straighten == "tsir" and model.spec.tsir_reframes
    return (faces.error_deg > _DOUBTFUL_DEG) & able
