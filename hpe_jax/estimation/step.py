"""One pass, from an ROI to a face and the next ROI. It serves photos, boxes, tracking and export.

    ROI ──> crop ──> TSIR, AGPE ──> face, next ROI ──> settled? ──> Faces
     ^                                                    │ no
     └────────────────────────────────────────────────────┘

`host.py` and `traced.py` read the pixels and do the repeating.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array, namespace, select, small_matmul, smooth_norm
from hpe_jax.estimation.augmentation import predict
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, camera, landmarks, pyramid, rotations, warp
from hpe_jax.geometry.refine import refine
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.model import Model
from hpe_jax.models.spec import Heads, PoseSpec

MAX_PASSES = 3
REPORT_SCORE = 0.5  # from which a head is reported
KEEP_SCORE = 0.15  # from which it is worth another pass, or another frame
LOST_DEG = 20.0  # the expected error past which a pose is not known

# Where a face is lost, a caller's box is often upside down or far too large, and any other too small.
_CLOSER, _WIDER = 0.7, 1.4
_CONTRADICTION = 1.6  # a ratio of expected errors. Hair looks much the same upside down
_SAME_POSE = 1 + 3**0.5  # the trace of a rotation by 30°
_NO_HEAD_DEG = 90.0  # added to the expected error where the net is sure that there is no head
# How far off its crop a face may be: in degrees, as a share of its size, and in the logarithm of its size.
_SETTLED = (10.0, 0.06, 0.08)
_EYE = np.eye(2, dtype=np.float32)


class Query(NamedTuple):
    """Where to look for each face, and what is known of it."""

    roi: Roi
    aligned: Bool[Array, "*faces"]  # whether the ROI fits the face already, so that TSIR is not needed
    prior: Float[Array, "*faces"]  # the logit that the ROI holds a head, or NaN for a caller's box
    stretch: Float[Array, "*faces 2 2"]  # how the lens deforms the picture there

    @classmethod
    def of(
        cls,
        roi: Roi,
        aligned: bool | Array = False,
        prior: Array | None = None,
        lens: camera.Camera | None = None,
    ) -> "Query":
        zeros = namespace(roi.size).zeros(roi.size.shape, np.float32)
        stretch = zeros[..., None, None] + _EYE if lens is None else camera.stretch(lens, roi.centre)
        return cls(roi, zeros < aligned, zeros + np.nan if prior is None else prior, stretch)


class Pass(NamedTuple):
    faces: Faces
    next: Query
    settled: Bool[Array, "*faces"]  # whether another pass would gain nothing


def step(model: Model, windows: Float[Array, "n s s c"], query: Query) -> Pass:
    """Measures each face once.

    Args:
      model: the nets.
      windows: the pixels that `model.spec.place_window(query.roi)` picks, with `MISSING` for the rest.
      query: where to look.

    Returns:
      The faces, relative to the line of sight, and where to look next for those that have not settled.
    """
    spec, roi = model.spec, query.roi
    in_window = spec.place_window(roi).to_window(roi)
    affine = _stretched(in_window.affine(spec.crop_margin), query.stretch)
    heads, framing = predict(model, pyramid.fill_missing(windows), affine, query.aligned)
    heads = _refined(model, heads)
    faces = _faces(spec, heads, query)
    if heads.landmarks is None:
        return Pass(faces, query, faces.valid)

    # In the crop's coordinates: where the face is, and where AGPE was looking.
    if spec.straighten == "svd":
        found = Roi.around(heads.landmarks, landmarks.upright_angle(heads.landmarks, model.mean_face.points))
    else:
        found = Roi.of_landmarks(heads.landmarks, heads.rotation)
    found = spec.head_roi(found, heads.rotation)
    seen = Roi(framing[:, 1:3], jnp.exp(framing[:, 3]) * 2 / spec.crop_margin, framing[:, 0])

    lost = is_lost(faces) & ~query.aligned & (spec.straighten == "tsir")
    fits = _fits(spec, found, seen, query.aligned)
    given_up = (faces.score < KEEP_SCORE) & (query.aligned | jnp.isfinite(query.prior))
    to_image = _stretched(roi.affine(spec.crop_margin), query.stretch)
    following = Roi(
        warp.from_crop(to_image, found.centre[:, None])[:, 0],
        found.size * roi.size * spec.crop_margin / 2,
        roi.angle + found.angle,
    )
    closer = Roi(roi.centre, _CLOSER * roi.size, roi.angle + 180)
    wider = Roi(following.centre, _WIDER * roi.size, roi.angle)
    following = select(lost, select(jnp.isnan(query.prior), closer, wider), following)
    return Pass(faces, query._replace(roi=following, aligned=~lost), (fits & ~lost) | given_up)


def is_lost(faces: Faces) -> Bool[Array, "*faces"]:
    """Whether the pose is unknown, even by the standard of heads from behind, which is twice as lax."""
    return faces.error_deg > LOST_DEG * (1 + (faces.rotation[..., 2, 2] < 0))


def surer(earlier: Faces, later: Faces) -> Faces:
    """For each face, the pass that expects less error. To contradict, a later one must be far surer.

    A vague pose that is found again is judged by the later pass, whose crop was aimed at it.
    """
    trace = (earlier.rotation * later.rotation).sum((-1, -2))  # under 1 for rotations over 90° apart
    margin = namespace(trace).where(trace < 1, _CONTRADICTION, 1)
    is_rechecked = (earlier.error_deg > LOST_DEG) & (trace > _SAME_POSE)
    return select((earlier.error_deg < margin * later.error_deg) & ~is_rechecked, earlier, later)


def score_features(
    head_logit: Float[Array, "n"], error_deg: Float[Array, "n"], prior: Float[Array, "n"]
) -> Float[Array, "n 4"]:
    """What `PoseSpec.calibration` weighs."""
    xp = namespace(head_logit)
    return xp.stack(
        [xp.ones_like(prior), head_logit, xp.log(error_deg), xp.where(xp.isnan(prior), 0, prior)], -1
    )


def _stretched(affine: Float[Array, "n 2 3"], stretch: Float[Array, "n 2 2"]) -> Float[Array, "n 2 3"]:
    return jnp.concatenate([small_matmul(stretch, affine[..., :2]), affine[..., 2:]], -1)


def _fits(spec: PoseSpec, found: Roi, seen: Roi, aligned: Array) -> Bool[Array, "n"]:
    """Whether the crop that AGPE saw was near enough the face's own."""
    turn = abs(rotations.wrap(found.angle - seen.angle))
    shift = smooth_norm(found.centre - seen.centre) / found.size
    zoom = abs(jnp.log(found.size / seen.size))
    fits = (shift < _SETTLED[1]) & (zoom < _SETTLED[2])
    if spec.straighten != "none":  # a net without TSIR is straightened by its own first pass
        fits &= (turn < _SETTLED[0]) & (aligned | (spec.straighten == "tsir"))
    return fits


def _refined(model: Model, heads: Heads) -> Heads:
    spec = model.spec
    if not spec.refine_share or heads.landmarks is None:
        return heads
    fit = refine(heads.landmarks[..., :2], heads.rotation, model.mean_face, spec.refine_steps)
    return heads._replace(rotation=rotations.interpolate(heads.rotation, fit.rotation, spec.refine_share))


def _faces(spec: PoseSpec, heads: Heads, query: Query) -> Faces:
    """The net's outputs, carried from the crop into the image."""
    roi, count = query.roi, len(query.prior)
    nothing = jnp.full(count, jnp.nan)
    points, box = jnp.full((count, landmarks.COUNT, 3), jnp.nan), roi.box
    if heads.landmarks is not None:
        flat = warp.from_crop(
            _stretched(roi.affine(spec.crop_margin), query.stretch), heads.landmarks[..., :2]
        )
        depth = landmarks.centred(heads.landmarks[..., 2:]) * roi.size[:, None, None] * spec.crop_margin / 2
        points, box = jnp.concatenate([flat, depth], -1), boxes.around(flat)

    score, error = jnp.where(jnp.isfinite(query.prior), jax.nn.sigmoid(query.prior), 1), nothing
    if heads.head_logit is not None and heads.log_error is not None:
        error = jnp.exp(heads.log_error) + _NO_HEAD_DEG * jax.nn.sigmoid(-heads.head_logit) ** 4
        features = score_features(heads.head_logit, error, query.prior)
        score = jax.nn.sigmoid((features * np.array(spec.calibration, np.float32)).sum(-1))
    faces = dataclasses.replace(
        Faces.padding(count),
        valid=jnp.ones(count, bool),
        score=score,
        box=box,
        landmarks=points,
        error_deg=error,
    )
    return faces.with_rotation(rotations.turn(heads.rotation, -roi.angle))
