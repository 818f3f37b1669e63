"""Running the pose net on a crop, with test-time augmentation where the model asks for it."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array
from hpe_jax.estimation.compiling import full_precision
from hpe_jax.geometry import framing, landmarks, rotations, warp
from hpe_jax.models.model import Model, pose_net
from hpe_jax.models.spec import Heads

_AGREEMENT_DEG = 30
_SHARPNESS = 4  # the power of the expected error by which a variant counts for less

Prediction = tuple[Heads, Float[Array, "n 4"]]


def predict(
    model: Model, windows: Float[Array, "n s s c"], affine: Float[Array, "n 2 3"], aligned: Bool[Array, "n"]
) -> Prediction:
    """The net's heads in the frame of each crop, and the framing under which AGPE saw that crop."""
    jitters = np.array(model.jitters * (1 + model.mirror), np.float32)
    if len(jitters) == 1:
        return _predict(model, windows, affine, aligned, jitters)

    def variant(jitter: Array, mirror: Array) -> Prediction:
        seen = jnp.where(mirror, warp.mirrored(affine), affine)
        found = _predict(model, windows, seen, aligned, jitter[None])
        return jax.tree.map(lambda a, b: jnp.where(mirror, a, b), _mirrored(*found), found)

    return _blended(*jax.vmap(variant)(jitters, np.arange(len(jitters)) >= len(model.jitters)))


def _predict(model: Model, windows: Array, affine: Array, aligned: Array, jitter: Array) -> Prediction:
    options = {"aligned": aligned, "jitter": jitter} if model.spec.method == "agpe" else {}
    with full_precision():
        outputs = pose_net(model.spec).apply(model.pose.variables, windows, affine, **options)
    heads, frames = outputs.heads, outputs.framing
    points = None if heads.landmarks is None else framing.undo(heads.landmarks, frames)
    rotation = rotations.turn(heads.rotation, -frames[:, 0])
    return Heads(rotation, None, None, points, heads.head_logit, heads.log_error), frames


def _mirrored(heads: Heads, frames: Array) -> Prediction:
    points = None if heads.landmarks is None else landmarks.mirror(heads.landmarks)
    heads = heads._replace(rotation=rotations.mirror(heads.rotation), landmarks=points)
    return heads, frames * np.array([-1, -1, 1, 1], np.float32)


def _blended(heads: Heads, frames: Array) -> Prediction:
    """The weighted mean over the first axis. Variants that are far from the surest one do not count."""
    log_error = jnp.zeros(frames.shape[:2]) if heads.log_error is None else heads.log_error
    surest = jnp.take_along_axis(heads.rotation, log_error.argmin(0)[None, :, None, None], 0)
    agrees = (heads.rotation * surest).sum((-1, -2)) > 1 + 2 * np.cos(np.radians(_AGREEMENT_DEG))
    weight = agrees * jnp.exp(-_SHARPNESS * (log_error - log_error.min(0)))
    weight = weight / weight.sum(0)

    def mean(field: Array) -> Array:
        return (field * weight.reshape(weight.shape + (1,) * (field.ndim - 2))).sum(0)

    heads, radians = jax.tree.map(mean, heads), jnp.radians(frames[..., 0])
    rotation = rotations.from_6d(jnp.concatenate([heads.rotation[..., 0], heads.rotation[..., 1]], -1))
    angle = rotations.H(mean(jnp.sin(radians)), mean(jnp.cos(radians)))
    return heads._replace(rotation=rotation), jnp.concatenate([angle[:, None], mean(frames[..., 1:])], -1)
