"""The pose nets' losses, each unreduced: one value for each face, and 0 where it has no label."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Float

from hpe_jax.arrays import Array, smooth_norm
from hpe_jax.geometry import framing, rotations
from hpe_jax.geometry.warp import CROP_MARGIN
from hpe_jax.models.agpe import BIN_CENTRES, BIN_LIMIT, BIN_WIDTH
from hpe_jax.models.spec import Heads, Outputs
from hpe_jax.training.augment import Sample

Terms = dict[str, Array]


def pose_losses(outputs: Outputs, sample: Sample, order: rotations.Order, hopeless_deg: float = 0) -> Terms:
    """Every term that the outputs allow. The anchors' terms cover only the faces that have one."""
    has_pose, rotation = _labelled_rotation(sample.rotation)
    frames = jax.lax.stop_gradient(outputs.framing)
    terms = supervised(outputs.heads, sample, frames, order, hopeless_deg)
    if outputs.tsir is not None:
        terms["turn"] = has_pose * turn_error(outputs.tsir[:, :2], rotations.anchor_angle(rotation))
        if outputs.tsir.shape[1] > 2:
            terms["framing"] = framing_error(outputs.tsir, sample.upright)
    if outputs.anchor is None or outputs.anchor_framing is None:
        return terms

    anchor, anchor_turn = outputs.anchor, outputs.anchor_framing[:, 0]
    heads, sample, has_pose, turn = jax.tree.map(
        lambda x: x[: len(anchor_turn)], (outputs.heads, sample, has_pose, frames[:, 0])
    )
    for name, values in supervised(anchor, sample, outputs.anchor_framing, order, hopeless_deg).items():
        terms[name] = jnp.concatenate([terms[name], values])
    terms["coarse_agpl"] = has_pose * coarse_agpl(heads.logits, anchor.logits)
    terms["fine_agpl"] = has_pose * fine_agpl(heads.angles, turn, anchor.angles, anchor_turn)
    return terms


def supervised(
    heads: Heads, sample: Sample, frames: Float[Array, "b 4"], order: rotations.Order, hopeless_deg: float = 0
) -> Terms:
    """One branch against the labels of the crop as that branch saw it, under its framings.

    A face whose expected error passes `hopeless_deg`, as one that TSIR stood on its head, counts for less.
    """
    has_pose, rotation = _labelled_rotation(sample.rotation)
    rotation = rotations.turn(rotation, frames[:, 0])
    angles, error = rotations.to_angles(rotation, order), rotations.geodesic_angle(heads.rotation, rotation)
    in_range = has_pose[:, None] & (abs(angles) <= BIN_LIMIT)
    terms = {
        "geodesic": has_pose * error,
        "squared_error": (in_range * rotations.wrap(heads.angles - angles) ** 2).sum(-1),
    }
    if heads.logits is not None:
        terms["cross_entropy"] = (in_range * bin_cross_entropy(heads.logits, angles)).sum(-1)
    if heads.landmarks is not None:
        terms["landmarks"] = landmark_distance(framing.undo(heads.landmarks, frames), sample.landmarks)
        terms["landmarks"] *= jnp.exp(-frames[:, 3])
    if heads.face_logit is not None and heads.log_error is not None:
        if hopeless_deg:
            weight = jnp.minimum(hopeless_deg * jnp.exp(-jax.lax.stop_gradient(heads.log_error)), 1) ** 2
            terms = {name: weight * values for name, values in terms.items()}
        terms["face"] = optax.sigmoid_binary_cross_entropy(heads.face_logit, sample.is_face.astype(float))
        # An exponential likelihood, which is least where the prediction is the mean error.
        true_error = jnp.hypot(jax.lax.stop_gradient(error), sample.sigma_deg)  # the label errs too
        surprise = true_error * jnp.exp(-heads.log_error) + heads.log_error
        terms["expected_error"] = has_pose * surprise
    return terms


def bin_cross_entropy(logits: Float[Array, "... bins"], angles: Float[Array, "..."]) -> Float[Array, "..."]:
    bins = jnp.floor((angles + BIN_LIMIT) / BIN_WIDTH).clip(0, len(BIN_CENTRES) - 1).astype(int)
    return optax.softmax_cross_entropy_with_integer_labels(logits, bins)


def coarse_agpl(logits: Float[Array, "b 3 bins"], anchor_logits: Float[Array, "b 3 bins"]) -> Array:
    """Cross-entropy against the anchor's bins, for α and β, which a turn leaves alone."""
    guide = jax.lax.stop_gradient(jax.nn.softmax(anchor_logits[:, :2]))
    return optax.softmax_cross_entropy(logits[:, :2], guide).sum(-1)


def fine_agpl(angles: Array, turn: Array, anchor_angles: Array, anchor_turn: Array) -> Float[Array, "b"]:
    """The squared difference between the branches, once each one's turn is taken out of η."""
    difference = (angles - anchor_angles).at[:, 2].add(anchor_turn - turn)
    return (rotations.wrap(difference) ** 2).sum(-1)


def turn_error(sin_cos: Float[Array, "b 2"], target: Float[Array, "b"]) -> Float[Array, "b"]:
    """TSIR's squared error in degrees², along the chord, so that it is smooth for turns of any size."""
    radians = jnp.radians(target)
    return (jnp.degrees(sin_cos - jnp.stack([jnp.sin(radians), jnp.cos(radians)], -1)) ** 2).sum(-1)


def framing_error(tsir: Float[Array, "b 5"], upright: Float[Array, "b 4"]) -> Float[Array, "b"]:
    """TSIR's unsquared errors, summed, in hundredths of a radian and of the crop's half-width."""
    radians = jnp.radians(upright[:, 0])
    target = jnp.c_[jnp.sin(radians), jnp.cos(radians), upright[:, 1:]]
    difference = jnp.where(jnp.isfinite(target), tsir - jnp.nan_to_num(target), 0)
    return 100 * sum(smooth_norm(part) for part in jnp.split(difference, [2, 4], 1))


def landmark_distance(points: Float[Array, "b 68 3"], labels: Float[Array, "b 68 3"]) -> Float[Array, "b"]:
    """The mean distance over the labelled coordinates, as a percentage of the face's box."""
    difference = jnp.where(jnp.isfinite(labels), points - jnp.nan_to_num(labels), 0)
    return 100 * CROP_MARGIN / 2 * smooth_norm(difference).mean(-1)


def _labelled_rotation(rotation: Array) -> tuple[Array, Array]:
    """Which faces have a rotation, and the rotations with the identity standing in for the rest."""
    labelled = jnp.isfinite(rotation).all((-1, -2))
    return labelled, jnp.where(labelled[:, None, None], rotation, jnp.eye(3))
