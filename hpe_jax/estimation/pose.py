"""From windows round faces to their poses: straighten, predict, refine. All of it is traceable."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.estimation.blending import blend
from hpe_jax.estimation.compiling import full_precision
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, framing, landmarks, rotations, warp
from hpe_jax.geometry.refine import refine
from hpe_jax.models.model import Model, pose_net
from hpe_jax.models.spec import Heads

# A net that cannot tell a pose is probably not looking at a face, so its expected error joins its
# own verdict in the score. The weights were chosen on the validation scenes.
_FACE_WEIGHT, _DOUBT_WEIGHT, _DOUBTFUL_DEG = 0.6, 2.0, 12.5
_NO_FACE_DEG = 90.0  # added to the expected error where the net is sure that there is no face

# Ways to look at a face: as its box shows it, with the crop upside down, or without TSIR's framing.
PLAIN, UPENDED, UNFRAMED = range(3)


def measure(
    model: Model,
    windows: Float[Array, "n s s c"],
    box: Float[Array, "n 4"],
    turn: Float[Array, "n"] | None = None,
    start: Float[Array, "n 3 3"] | None = None,
    *,
    way: Float[Array, "n"] | None = None,
) -> Faces:
    """The faces in the windows that `warp.place_window` gives for these boxes.

    A tracker knows more than one frame shows: its `turn` stands in for TSIR, and the refinement
    begins from its `start` instead of the net's pose.
    """
    view = warp.view_of(warp.box_in_window(box, warp.place_window(box, model.spec.crop_size)))
    way = np.full(len(box), PLAIN) if way is None else way
    sign = jnp.where(way == UPENDED, -1.0, 1.0)
    axes = jnp.stack([sign, sign, jnp.ones_like(sign)], -1)  # a half turn reverses x and y, and undoes itself
    view = view * axes[:, None]
    nudges = np.array(model.nudges * (1 + model.mirror), np.float32)
    mirrored = np.arange(len(nudges)) >= len(model.nudges)

    def look(nudge: Array, mirrored: Array) -> Faces:
        options = {"nudge": nudge, "unframed": way == UNFRAMED}
        if model.mirror:
            seen = jnp.where(mirrored, warp.mirror_view(view), view)
            known = None if turn is None else jnp.where(mirrored, -turn, turn)
            heads = _predict(model, windows, seen, known, options)
            heads = jax.tree.map(lambda a, b: jnp.where(mirrored, a, b), _mirrored(heads), heads)
        else:
            heads = _predict(model, windows, view, turn, options)
        points = None if heads.landmarks is None else heads.landmarks * axes[:, None]
        heads = heads._replace(rotation=axes[..., None] * heads.rotation, landmarks=points)
        return _faces(model, heads, box, start)

    return blend(jax.vmap(look)(nudges, mirrored)) if len(nudges) > 1 else look(nudges[0], False)


def _predict(
    model: Model, windows: Array, view: Array, turn: Array | None, options: dict[str, Array]
) -> Heads:
    """The net's heads, carried back into the view's frame."""
    spec = model.spec
    if turn is None and spec.straighten == "svd":  # a first look supplies the landmarks to fit
        first = _predict(model, windows, view, jnp.zeros(view.shape[0]), options)
        turn = landmarks.upright_angle(first.landmarks, model.mean_face.points)
    known = None if turn is None or spec.straighten == "none" else framing.of_turn(turn)
    options = options | {"known": known} if spec.method == "agpe" else {}  # the chain frames nothing
    with full_precision():
        outputs = pose_net(spec).apply(model.pose.variables, windows, view, **options)
    heads = outputs.heads
    points = None if heads.landmarks is None else framing.undo(heads.landmarks, outputs.framing)
    return heads._replace(rotation=rotations.turn(heads.rotation, -outputs.framing[:, 0]), landmarks=points)


def _mirrored(heads: Heads) -> Heads:
    points = None if heads.landmarks is None else landmarks.mirror(heads.landmarks)
    return heads._replace(rotation=rotations.mirror(heads.rotation), landmarks=points)


def _faces(model: Model, heads: Heads, box: Float[Array, "n 4"], start: Array | None) -> Faces:
    spec, count = model.spec, box.shape[0]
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
        doubt = heads.log_error - np.log(_DOUBTFUL_DEG, dtype=np.float32)
        score = jax.nn.sigmoid(_FACE_WEIGHT * heads.face_logit - _DOUBT_WEIGHT * doubt)
        error = jnp.exp(heads.log_error) + _NO_FACE_DEG * jax.nn.sigmoid(-heads.face_logit) ** 4
    pitch, yaw, roll = rotations.to_angles(rotation).T
    position = jnp.full((count, 3), jnp.nan)
    return Faces(jnp.ones(count, bool), score, box, rotation, pitch, yaw, roll, points, error, position)
