"""The pose nets' losses, each unreduced: one value for each face, and 0 where it has no label."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array, smooth_norm
from hpe_jax.geometry import framing, rotations
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.agpe import BIN_CENTRES, BIN_LIMIT, BIN_WIDTH
from hpe_jax.models.spec import Heads, Outputs, PoseSpec
from hpe_jax.training.augment import Sample

Terms = dict[str, Array]

# How far a prediction may stray from a coarse label at no cost.
_AZIMUTH_SLACK_DEG, _TILT_SLACK_DEG = 30, 25
_UNSEEN_DEG = 8  # the error that is taken to hide within that slack
_FROM_BEHIND = 3  # times `hopeless_deg`. Nearly all such heads are past it, and would hardly be learnt
_BOX_SLACK = 0.15  # of the crop's half-width, and of the logarithm of its width


def pose_losses(
    outputs: Outputs,
    sample: Sample,
    spec: PoseSpec,
    hopeless_deg: float = 0,
    anchor_weight: Bool[Array, "a"] | None = None,
    anchor_share: float = 1.0,
) -> Terms:
    """Every term that the outputs allow.

    Args:
      outputs: the net's. Where it is trained end to end, δ̂ carries its gradient into the labels too.
      sample: the labels.
      spec: the net's.
      hopeless_deg: see `supervised`.
      anchor_weight: true for each twin, and false for those that only pad this device's batch.
      anchor_share: the share of the batch, over all devices, that has a twin.
    """
    terms = supervised(outputs.heads, sample, outputs.framing, spec, hopeless_deg)
    if outputs.anchor is not None and outputs.anchor_framing is not None:
        twins, count = len(outputs.anchor_framing), len(outputs.framing)
        heads, firsts, frames = jax.tree.map(lambda x: x[:twins], (outputs.heads, sample, outputs.framing))

        def padded(values: Array) -> Array:
            return jnp.pad(values * (1 if anchor_weight is None else anchor_weight), (0, count - twins))

        anchored = supervised(outputs.anchor, firsts, outputs.anchor_framing, spec, hopeless_deg)
        terms = {name: (terms[name] + padded(anchored[name])) / (1 + anchor_share) for name in terms}
        guided = anchor_losses(
            heads, frames[:, 0], outputs.anchor, outputs.anchor_framing[:, 0], firsts, spec
        )
        terms |= {name: padded(values) / anchor_share for name, values in guided.items()}
    if outputs.tsir is not None:
        has_pose, rotation = _labelled_rotation(sample.rotation)
        terms["turn"] = has_pose * turn_error(outputs.tsir[:, :2], rotations.anchor_angle(rotation))
        if outputs.tsir.shape[1] > 2:
            terms["framing"] = framing_error(outputs.tsir, sample, spec)
    return terms


def supervised(
    heads: Heads, sample: Sample, frames: Float[Array, "b 4"], spec: PoseSpec, hopeless_deg: float = 0
) -> Terms:
    """One branch against the labels of the crop as that branch saw it, under its framings.

    With `hopeless_deg`, faces are weighted by their uncertainty, as in the likelihood of an exponential:
    past it, in inverse proportion to their expected error. Otherwise those few would be most of the noise.
    """
    has_pose, rotation = _labelled_rotation(sample.rotation)
    rotation = rotations.turn(rotation, frames[:, 0])
    error = rotations.geodesic_angle(heads.rotation, rotation)
    coarse = coarse_error(heads, sample, frames, spec.crop_margin)
    terms = {"geodesic": has_pose * error, "coarse": coarse}
    if heads.angles is not None:
        angles = rotations.to_angles(rotation, spec.order)
        weight = has_pose[:, None] * (abs(angles) <= BIN_LIMIT) * euler_weights(angles)
        terms["squared_error"] = (weight * rotations.wrap(heads.angles - angles) ** 2).sum(-1)
        if heads.logits is not None:
            terms["cross_entropy"] = (weight * bin_cross_entropy(heads.logits, angles)).sum(-1)
    if heads.landmarks is not None:
        distance = landmark_distance(framing.undo(heads.landmarks, frames), sample.landmarks)
        terms["landmarks"] = 100 * spec.crop_margin / 2 * distance * jnp.exp(-frames[:, 3])  # % of the box
    if heads.head_logit is not None and heads.log_error is not None:
        if hopeless_deg:
            limit = hopeless_deg * jnp.where(rotation[:, 2, 2] < 0, _FROM_BEHIND, 1)
            weight = jnp.minimum(limit * jnp.exp(-jax.lax.stop_gradient(heads.log_error)), 1)
            terms = {name: weight * values for name, values in terms.items()} | {"coarse": coarse}
        terms["face"] = optax.sigmoid_binary_cross_entropy(heads.head_logit, sample.is_head.astype(float))
        # The negative log-likelihood of an exponential, which is least where its scale is the mean error.
        error = jnp.where(has_pose, jnp.hypot(error, sample.sigma_deg), coarse + _UNSEEN_DEG)
        likelihood = jax.lax.stop_gradient(error) * jnp.exp(-heads.log_error) + heads.log_error
        terms["expected_error"] = (has_pose | jnp.isfinite(sample.azimuth_deg)) * likelihood
    return terms


def anchor_losses(
    heads: Heads,
    turn: Float[Array, "a"],
    anchor: Heads,
    anchor_turn: Float[Array, "a"],
    sample: Sample,
    spec: PoseSpec,
) -> Terms:
    """The anchor-guided losses: how far the straightened branch is from its twin."""
    terms = {}
    if spec.readout == "continuous":  # it needs no label, so it also steadies the coarsely labelled heads
        carried = rotations.turn(heads.rotation, anchor_turn - turn)
        guide = jax.lax.stop_gradient(anchor.rotation)
        terms["rotation_agpl"] = sample.is_head * rotations.geodesic_angle(carried, guide)
    if (
        heads.logits is not None
        and heads.angles is not None
        and anchor.logits is not None
        and anchor.angles is not None
    ):
        has_pose, rotation = _labelled_rotation(sample.rotation)
        weight = has_pose[:, None] * euler_weights(rotations.to_angles(rotation, "reordered"))
        terms["coarse_agpl"] = (weight[:, :2] * coarse_agpl(heads.logits, anchor.logits)).sum(-1)
        terms["fine_agpl"] = (weight * fine_agpl(heads.angles, turn, anchor.angles, anchor_turn)).sum(-1)
    return terms


def euler_weights(angles: Float[Array, "b 3"]) -> Float[Array, "b 3"]:
    """cos β for α and η, which near a profile swing widely for a small change of pose, and 1 for β."""
    return jnp.where(np.array([False, True, False]), 1, jnp.cos(jnp.radians(angles[:, 1:2])))


def bin_cross_entropy(logits: Float[Array, "... bins"], angles: Float[Array, "..."]) -> Float[Array, "..."]:
    bins = jnp.floor((angles + BIN_LIMIT) / BIN_WIDTH).clip(0, len(BIN_CENTRES) - 1).astype(int)
    return optax.softmax_cross_entropy_with_integer_labels(logits, bins)


def coarse_agpl(
    logits: Float[Array, "b 3 bins"], anchor_logits: Float[Array, "b 3 bins"]
) -> Float[Array, "b 2"]:
    """Cross-entropy against the anchor's bins, for α and β, which an in-plane rotation leaves alone."""
    guide = jax.lax.stop_gradient(jax.nn.softmax(anchor_logits[:, :2]))
    return optax.softmax_cross_entropy(logits[:, :2], guide)


def fine_agpl(angles: Array, turn: Array, anchor_angles: Array, anchor_turn: Array) -> Float[Array, "b 3"]:
    """The squared differences between the branches, once each one's in-plane rotation is taken out of η."""
    difference = (angles - anchor_angles).at[:, 2].add(anchor_turn - turn)
    return rotations.wrap(difference) ** 2


def coarse_error(
    heads: Heads, sample: Sample, frames: Float[Array, "b 4"], margin: float
) -> Float[Array, "b"]:
    """For heads with no rotation: how far the prediction goes against the little that is known of them.

    That is a rough box, a head that is roughly upright in its photo, and perhaps a rough azimuth.
    """
    upright = jnp.nan_to_num(sample.face)
    in_photo = rotations.turn(heads.rotation, upright[:, 0] - frames[:, 0])
    azimuth, elevation, tilt = rotations.to_direction(in_photo).T
    astray = abs(rotations.wrap(azimuth - jnp.nan_to_num(sample.azimuth_deg)))
    error = jnp.isfinite(sample.azimuth_deg) * _past(astray, _AZIMUTH_SLACK_DEG) + _past(
        abs(tilt), _TILT_SLACK_DEG
    )
    error *= jax.lax.stop_gradient(jnp.cos(jnp.radians(elevation)))  # neither angle means much straight down
    if heads.landmarks is not None:
        found = framing.of_roi(Roi.around(framing.undo(heads.landmarks, frames), upright[:, 0]), margin)
        error += 20 * _past(_misplacement(found, upright), 2 * _BOX_SLACK)
    return jnp.where(sample.is_head & ~_labelled_rotation(sample.rotation)[0], error, 0)


def turn_error(sin_cos: Float[Array, "b 2"], target: Float[Array, "b"]) -> Float[Array, "b"]:
    """TSIR's squared error in degrees², along the chord, so that it is smooth for turns of any size."""
    return (jnp.degrees(sin_cos - _sin_cos(target)) ** 2).sum(-1)


def framing_error(tsir: Float[Array, "b 5"], sample: Sample, spec: PoseSpec) -> Float[Array, "b"]:
    """TSIR's unsquared errors, summed, in hundredths of a radian and of the crop's half-width."""
    upright, coarse = jnp.nan_to_num(sample.upright), ~_labelled_rotation(sample.rotation)[0]
    turn = smooth_norm(tsir[:, :2] - _sin_cos(upright[:, 0]))
    # A head with not even an azimuth may be seen from any side, so it may have any widening.
    any_side = coarse & jnp.isnan(sample.azimuth_deg)
    widening = any_side * (tsir[:, 4] - upright[:, 3]).clip(0, np.log(spec.back_zoom))
    place = _misplacement(tsir[:, 1:], upright.at[:, 3].add(widening))
    error = _past(turn, coarse * np.radians(_TILT_SLACK_DEG)) + _past(place, coarse * _BOX_SLACK)
    return 100 * sample.is_head * error


def landmark_distance(points: Float[Array, "b 68 3"], labels: Float[Array, "b 68 3"]) -> Float[Array, "b"]:
    """The mean distance over the labelled coordinates."""
    difference = jnp.where(jnp.isfinite(labels), points - jnp.nan_to_num(labels), 0)
    return smooth_norm(difference).mean(-1)


def _misplacement(found: Float[Array, "b 4"], target: Float[Array, "b 4"]) -> Float[Array, "b"]:
    """The distance between two framings' centres, plus that between their widths."""
    return smooth_norm(found[:, 1:3] - target[:, 1:3]) + smooth_norm(found[:, 3:] - target[:, 3:])


def _past(error: Array, slack: Array | float) -> Array:
    return jnp.maximum(error - slack, 0)


def _sin_cos(angle: Array) -> Array:
    return jnp.stack([jnp.sin(jnp.radians(angle)), jnp.cos(jnp.radians(angle))], -1)


def _labelled_rotation(rotation: Array) -> tuple[Array, Array]:
    """Which faces have a rotation, and the rotations with the identity standing in for the rest."""
    labelled = jnp.isfinite(rotation).all((-1, -2))
    return labelled, jnp.where(labelled[:, None, None], rotation, jnp.eye(3))
