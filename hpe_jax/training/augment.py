"""Random views of a labelled face, with the labels carried along."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from hpe_jax.arrays import Array
from hpe_jax.geometry import boxes, landmarks, rotations, warp
from hpe_jax.training import photometric
from hpe_jax.training.face_windows import Record


class Sample(NamedTuple):
    """A net's input, and labels in the frame of the view's crop. Missing labels are NaN."""

    window: Float[Array, "... s s c"]
    view: Float[Array, "... 2 3"]
    rotation: Float[Array, "... 3 3"]
    landmarks: Float[Array, "... 68 3"]
    is_face: Bool[Array, "..."]


def plain(record: Record) -> Sample:
    """One face as `estimate` would see it."""
    window = record["window"].astype(jnp.float32)
    return _sample(record, window, warp.view_of(record["box"]), record["rotation"], mirrored=False)


def augmented(key: Array, record: Record, config: ConfigDict) -> Sample:
    """One face mirrored, turned, loosely boxed and degraded at random."""
    uniform_key, normal_key, occlude_key, degrade_key = jax.random.split(key, 4)
    u, n = jax.random.uniform(uniform_key, (4,)), jax.random.normal(normal_key, (4,))
    mirrored = u[0] < 0.5
    turn = jnp.where(u[1] < config.any_turn, 360 * u[2] ** 2 * jnp.sign(n[0]) / 2, config.turn_deg * n[0])

    view = warp.view_of(record["box"])
    view = warp.turn_view(jnp.where(mirrored, warp.mirror_view(view), view), turn)
    rotation = jnp.where(mirrored, rotations.mirror(record["rotation"]), record["rotation"])

    # A turned face has another tight box. Some boxes are as rough as another detector's.
    turned_box = boxes.around(warp.to_crop(view, record["landmarks"][:, :2]))
    view = jnp.where(jnp.isfinite(turned_box).all(), warp.compose(view, warp.view_of(turned_box)), view)
    n = n * jnp.where(u[3] < 0.25, 2.2, 1)
    shift, zoom = 2 * config.shift / warp.CROP_MARGIN * n[1:3], jnp.exp(config.zoom * n[3])
    view = warp.compose(view, jnp.concatenate([zoom * jnp.eye(2), shift[:, None]], 1))

    window = photometric.occlude(occlude_key, record["window"].astype(jnp.float32), config.occlusion)
    window = photometric.degrade(degrade_key, window, config)
    return _sample(record, window, view, rotations.turn(rotation, turn), mirrored)


def _sample(record: Record, window: Array, view: Array, rotation: Array, mirrored: Array) -> Sample:
    points = record["landmarks"]
    points = jnp.concatenate([warp.to_crop(view, points[:, :2]), points[:, 2:] / warp.scale_of(view)], 1)
    points = jnp.where(mirrored, points[landmarks.TWINS], points)
    return Sample(window, view, rotation, points, record["is_face"])
