"""From windows round faces to their poses: straighten, predict, refine. All of it is traceable."""

import jax
import jax.numpy as jnp
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, landmarks, rotations, warp
from hpe_jax.geometry.refine import refine
from hpe_jax.models.spec import Heads
from hpe_jax.models.store import Model, pose_net

# A net that cannot tell a pose is probably not looking at a face, so its expected error joins its
# own verdict in the score. The weights were chosen on the validation scenes.
_FACE_WEIGHT, _DOUBT_WEIGHT, _DOUBTFUL_DEG = 0.5, 2.0, 10.0


def measure(
    model: Model,
    windows: Float[Array, "n s s c"],
    box: Float[Array, "n 4"],
    turn: Float[Array, "n"] | None = None,
    start: Float[Array, "n 3 3"] | None = None,
) -> Faces:
    """The faces in the windows that `warp.place_window` gives for these boxes.

    A tracker knows more than one frame shows: its `turn` stands in for TSIR, and the refinement
    begins from its `start` instead of the net's pose.
    """
    spec, count = model.spec, len(box)
    placement = warp.place_window(box, spec.crop_size)
    view = warp.view_of(warp.box_in_window(box, placement))
    heads = _predict(model, windows, view, turn)
    if model.mirror:
        mirrored = _predict(model, windows, warp.mirror_view(view), None if turn is None else -turn)
        heads = _average(heads, mirrored)

    rotation, points = heads.rotation, jnp.full((count, landmarks.COUNT, 3), jnp.nan)
    if heads.landmarks is not None:
        if spec.refine_share:
            start = rotation if start is None else start
            refined = refine(heads.landmarks[..., :2], start, model.mean_face, spec.refine_steps)
            rotation = rotations.interpolate(rotation, refined.rotation, spec.refine_share)
        middle, scale = boxes.centre(box)[:, None], boxes.side(box)[:, None, None] * warp.CROP_MARGIN / 2
        offset = jnp.concatenate([middle, -scale * heads.landmarks[..., 2:].mean(1, keepdims=True)], -1)
        points = heads.landmarks * scale + offset
        box = boxes.around(points)

    score, error = jnp.ones(count), jnp.full(count, jnp.nan)
    if heads.face_logit is not None and heads.log_error is not None:
        evidence = _FACE_WEIGHT * heads.face_logit - _DOUBT_WEIGHT * (
            heads.log_error - jnp.log(_DOUBTFUL_DEG)
        )
        score, error = jax.nn.sigmoid(evidence), jnp.exp(heads.log_error)
    pitch, yaw, roll = rotations.to_angles(rotation).T
    position = jnp.full((count, 3), jnp.nan)
    return Faces(jnp.ones(count, bool), score, box, rotation, pitch, yaw, roll, points, error, position)


def _predict(model: Model, windows: Array, view: Array, turn: Array | None) -> Heads:
    """The net's heads, turned back into the view's frame."""
    if turn is None and model.spec.straighten == "svd":  # a first look supplies the landmarks to fit
        first = _predict(model, windows, view, jnp.zeros(len(view)))
        turn = landmarks.upright_angle(first.landmarks, model.mean_face.points)
    options = {} if turn is None or model.spec.straighten == "none" else {"turn": turn}
    heads, turn, *_ = pose_net(model.spec).apply(model.pose.variables, windows, view, **options)
    points = None if heads.landmarks is None else landmarks.turn(heads.landmarks, -turn)
    return heads._replace(rotation=rotations.turn(heads.rotation, -turn), landmarks=points)


def _average(heads: Heads, mirrored: Heads) -> Heads:
    if mirrored.landmarks is not None:
        mirrored = mirrored._replace(landmarks=landmarks.mirror(mirrored.landmarks))
    rotation = rotations.interpolate(heads.rotation, rotations.mirror(mirrored.rotation), 0.5)
    return jax.tree.map(lambda a, b: (a + b) / 2, heads, mirrored)._replace(rotation=rotation)
