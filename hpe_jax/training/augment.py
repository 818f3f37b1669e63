"""Random views of a labelled face, with the labels carried along."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from hpe_jax.arrays import Array
from hpe_jax.geometry import boxes, framing, landmarks, rotations, warp
from hpe_jax.training import occlusion, photometric
from hpe_jax.training.face_windows import Record

_LOOSE_SIZES, _LOOSE_SHIFT = (0.74, 1.7), 0.18  # of other detectors' boxes, over the tight box's side
_HEAD_SIZE = 1.6  # over the face's
_NUDGE = np.array([4, 0.035, 0.035, 0.035], np.float32)  # deviations of a framing's four numbers


class Sample(NamedTuple):
    """A net's input, and labels in the frame of the view's crop. Missing labels are NaN."""

    window: Float[Array, "... s s c"]
    view: Float[Array, "... 2 3"]
    rotation: Float[Array, "... 3 3"]
    landmarks: Float[Array, "... 68 3"]
    is_face: Bool[Array, "..."]
    upright: Float[Array, "... 4"] = None  # the framing that TSIR should find
    sigma_deg: Float[Array, "..."] = None  # the label's own expected error, or 0


def plain(record: Record) -> Sample:
    """One face as `estimate` would see it."""
    window = record["window"].astype(jnp.float32)
    return _sample(record, window, warp.view_of(record["box"]), record["rotation"], mirrored=False)


def augmented(key: Array, record: Record, config: ConfigDict) -> Sample:
    """One face mirrored, turned, loosely boxed, hidden and degraded at random."""
    keys = jax.random.split(key, 8)
    mirrored, turn = jax.random.bernoulli(keys[0]), random_turn(keys[1], config)
    view = warp.view_of(record["box"])
    view = warp.turn_view(jnp.where(mirrored, warp.mirror_view(view), view), turn)
    rotation = jnp.where(mirrored, rotations.mirror(record["rotation"]), record["rotation"])

    turned_box = boxes.around(warp.to_crop(view, record["landmarks"][:, :2]))
    view = jnp.where(jnp.isfinite(turned_box).all(), warp.compose(view, warp.view_of(turned_box)), view)
    view = framing.apply(view, _box_error(keys[2], config, record["is_face"]))

    window = occlusion.occlude(keys[5], record["window"].astype(jnp.float32), config.occlusion)
    window = photometric.blur(keys[7], window, config.blur * _HEAD_SIZE * boxes.side(record["box"]))
    if config.worn:  # not next to `occlude`: fused with it, XLA runs both 30 times slower
        window = occlusion.dress(keys[3], window, record["landmarks"], record["rotation"], config.worn)
    window = photometric.expose(keys[4], window, config.lighting)
    if config.cut_off:
        window = occlusion.cut_off(keys[6], window, record["box"], config.cut_off)
    return _sample(record, window, view, rotations.turn(rotation, turn), mirrored)


def random_turn(key: Array, config: ConfigDict) -> Float[Array, ""]:
    """Mostly a slight lean, as in photos, and sometimes any turn up to the config's largest."""
    u = jax.random.uniform(key, (3,), minval=1e-6)
    lean = config.turn_deg * jax.scipy.special.ndtri(u[0])
    return jnp.where(u[1] < config.any_turn, config.max_turn_deg * (2 * u[2] - 1), lean)


def random_nudge(key: Array) -> Float[Array, "4"]:
    """An error to add to TSIR's framing, so that AGPE learns to do without a perfect one."""
    normal_key, uniform_key = jax.random.split(key)
    u = jax.random.uniform(uniform_key, (2,))
    nudge = _NUDGE * jax.random.normal(normal_key, (4,)) * jnp.where(u[0] < 0.1, 3.5, 1)
    return nudge + framing.of_turn(360 * u[1] * (u[0] < 0.01))


def _box_error(key: Array, config: ConfigDict, is_face: Array) -> Float[Array, "4"]:
    """As a framing. A widened non-face might take in a face, so only faces get loose boxes."""
    normal_key, uniform_key = jax.random.split(key)
    u = jax.random.uniform(uniform_key, (5,))
    n = jax.random.normal(normal_key, (3,)) * jnp.where(u[3] < 0.25, 2.2, 1)
    loose = (u[4] < config.loose_boxes) & is_face
    shift = jnp.where(loose, _LOOSE_SHIFT * (2 * u[:2] - 1), config.shift * n[:2])
    width = jnp.where(loose, jnp.interp(u[2], np.arange(2), np.log(_LOOSE_SIZES)), config.zoom * n[2])
    return jnp.r_[0, 2 / warp.CROP_MARGIN * shift, width]


def _sample(record: Record, window: Array, view: Array, rotation: Array, mirrored: Array) -> Sample:
    points, box, scale = record["landmarks"], record["box"], warp.scale_of(view)
    points = jnp.concatenate([warp.to_crop(view, points[:, :2]), points[:, 2:] / scale], 1)
    points = jnp.where(mirrored, points[landmarks.TWINS], points)

    turn = rotations.anchor_angle(rotation)
    by_points = framing.upright(points.at[:, 2].set(0), turn)
    width = jnp.log(boxes.side(box) * warp.CROP_MARGIN / 2 / scale)
    by_box = jnp.r_[turn, warp.to_crop(view, boxes.centre(box)[None])[0], width]
    upright = jnp.where(jnp.isfinite(by_points), by_points, jnp.where(record["is_face"], by_box, jnp.nan))
    return Sample(window, view, rotation, points, record["is_face"], upright, record["sigma_deg"])
