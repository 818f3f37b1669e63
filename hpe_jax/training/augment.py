"""Random crops of a labelled head, with the labels carried along."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float
from ml_collections import ConfigDict

from hpe_jax.arrays import Array, select
from hpe_jax.geometry import boxes, framing, landmarks, rotations, warp, windows
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training import occluders, photometric
from hpe_jax.training.face_windows import Record, rough_rotation
from hpe_jax.training.photometric import BLURRED, sometimes

# Other detectors' boxes, over the side of the head's ROI.
_LOOSE_SIZES, _LOOSE_FROM_BEHIND, _LOOSE_SHIFT = np.array([0.64, 2.7]), np.array([0.55, 1.6]), 0.18
_OVERHANG = 1.45  # how much wider than its window a loose box's surroundings may be
_HEAD_SIZE = 1.6  # over the face's
_JITTER = np.array([4, 0.035, 0.035, 0.035], np.float32)  # deviations of a framing's four numbers


class Sample(NamedTuple):
    """A net's input, and labels in the frame of its crop. Missing labels are NaN."""

    window: Float[Array, "... s s c"]
    affine: Float[Array, "... 2 3"]
    rotation: Float[Array, "... 3 3"]
    landmarks: Float[Array, "... 68 3"]
    is_head: Bool[Array, "..."]
    face: Float[Array, "... 4"]  # the framing of the upright face
    upright: Float[Array, "... 4"]  # the framing that TSIR should find: from behind, the whole head's
    sigma_deg: Float[Array, "..."]  # the label's own expected error, or 0
    azimuth_deg: Float[Array, "..."]  # coarse, in the frame of the upright photo, where there is no rotation


def plain(record: Record, spec: PoseSpec) -> Sample:
    """One face as `estimate` would see it."""
    affine = Roi.of_box(record["box"]).affine(spec.crop_margin)
    window = occluders.unread(record["window"].astype(jnp.float32), affine, spec.crop_margin)
    return _sample(record, window, affine, spec, mirrored=False, angle=jnp.zeros(()))


def augmented(key: Array, record: Record, spec: PoseSpec, config: ConfigDict) -> Sample:
    """One head mirrored, rotated, loosely boxed, hidden and degraded at random."""
    keys, box, margin = jax.random.split(key, 10), record["box"], spec.crop_margin
    if config.drawn:
        record = _perhaps_drawn(keys[9], record, config.drawn)
    mirrored = jax.random.bernoulli(keys[0])
    angle = random_angle(keys[1], config, any_turn=~_faces_away(record))
    head = spec.head_roi(Roi.of_box(box), rough_rotation(record))
    affine = head.affine(margin)
    affine = warp.rotated(jnp.where(mirrored, warp.mirrored(affine), affine), angle)
    rotated = Roi.of_box(boxes.around(warp.to_crop(affine, record["landmarks"][:, :2])))
    by_points = jnp.isfinite(rotated.size) & ~_faces_away(record)
    affine = jnp.where(by_points, warp.compose(affine, rotated.affine(margin)), affine)
    affine = framing.apply(affine, _box_error(keys[2], record, head.size, margin, config))

    window, size = record["window"].astype(jnp.float32), boxes.side(box)
    window = sometimes(keys[3], config.occlusion, occluders.clutter, window, size)
    window = sometimes(keys[4], config.worn, occluders.worn, window, record["landmarks"], record["rotation"])
    window = sometimes(keys[5], config.backlight, photometric.backlight, window, head.box)
    window = sometimes(
        keys[6], BLURRED * bool(config.blur), photometric.blur, window, config.blur * _HEAD_SIZE * size
    )
    window = photometric.expose(keys[7], window, config.lighting)
    window = sometimes(keys[8], config.cut_off, occluders.truncate, window, head.box)
    return _sample(record, occluders.unread(window, affine, margin), affine, spec, mirrored, angle)


def without_steep_labels(record: Record, max_elevation_deg: float) -> Record:
    """The record with only a coarse azimuth, if a model labelled it and it looks steeply up or down."""
    azimuth, elevation, _ = rotations.to_direction(record["rotation"])
    steep = (record["sigma_deg"] > 0) & (abs(elevation) > max_elevation_deg)
    return _unlabelled(record, steep) | {"azimuth_deg": jnp.where(steep, azimuth, record["azimuth_deg"])}


def random_angle(key: Array, config: ConfigDict, any_turn: Array | bool = True) -> Float[Array, ""]:
    """Mostly a slight lean, as in photos, and sometimes any in-plane rotation up to the config's largest."""
    u = jax.random.uniform(key, (3,), minval=1e-6)
    lean = config.turn_deg * jax.scipy.special.ndtri(u[0])
    return jnp.where(u[1] < any_turn * config.any_turn, config.max_turn_deg * (2 * u[2] - 1), lean)


def random_jitter(key: Array) -> Float[Array, "4"]:
    """An error to add to TSIR's framing, so that AGPE learns to do without a perfect one."""
    normal_key, uniform_key = jax.random.split(key)
    u = jax.random.uniform(uniform_key, (2,))
    jitter = _JITTER * jax.random.normal(normal_key, (4,)) * jnp.where(u[0] < 0.1, 3.5, 1)
    return jitter + framing.of_turn(360 * u[1] * (u[0] < 0.01))


def _unlabelled(record: Record, chosen: Bool[Array, ""]) -> Record:
    return record | {name: jnp.where(chosen, jnp.nan, record[name]) for name in ("rotation", "landmarks")}


def _faces_away(record: Record) -> Bool[Array, ""]:
    """Hair alone seldom shows which way is up, so such heads are learnt only as they mostly stand."""
    return rough_rotation(record)[2, 2] < -0.2


def _perhaps_drawn(key: Array, record: Record, chance: float) -> Record:
    """With that chance, a face that looks at the camera gives way to a drawing, which is no head."""
    coin_key, key = jax.random.split(key)
    window, points, rotation = record["window"].astype(jnp.float32), record["landmarks"], record["rotation"]
    chosen = jax.random.bernoulli(coin_key, chance) & (rotation[2, 2] > 0.8) & jnp.isfinite(points).all()
    window = jax.lax.cond(chosen, lambda: occluders.drawn(key, window, points, rotation), lambda: window)
    return _unlabelled(record, chosen) | {
        "window": window.clip(0, 255),
        "is_head": record["is_head"] & ~chosen,
    }


def _box_error(
    key: Array, record: Record, size: Array, margin: float, config: ConfigDict
) -> Float[Array, "4"]:
    """As a framing. A widened box might take in a head, so only heads get loose boxes."""
    normal_key, uniform_key = jax.random.split(key)
    u = jax.random.uniform(uniform_key, (5,))
    n = jax.random.normal(normal_key, (3,)) * jnp.where(u[3] < 0.25, 2.2, 1)
    away = _faces_away(record)  # boxes round such heads differ far more than those round faces
    loose = (u[4] < config.loose_boxes * (1 + 0.6 * away)) & record["is_head"]
    room = _OVERHANG * len(record["window"]) / (2 * windows.REACH * size)
    tightest, loosest = jnp.log(jnp.minimum(room, jnp.where(away, _LOOSE_FROM_BEHIND, _LOOSE_SIZES)))
    width = jnp.where(loose, tightest + u[2] * (loosest - tightest), config.zoom * n[2])
    reach = _LOOSE_SHIFT * jnp.where(away, 1.4, jnp.exp(width / 2))
    shift = jnp.where(loose, reach * (2 * u[:2] - 1), config.shift * n[:2])
    return jnp.r_[0, 2 / margin * shift, width]


def _sample(
    record: Record, window: Array, affine: Array, spec: PoseSpec, mirrored: Array | bool, angle: Array
) -> Sample:
    """The labels, for a crop that shows the photo mirrored and then turned clockwise by `angle`."""
    points, box, scale = record["landmarks"], record["box"], warp.scale_of(affine)
    points = jnp.concatenate([warp.to_crop(affine, points[:, :2]), points[:, 2:] / scale], 1)
    points = jnp.where(mirrored, points[landmarks.FLIP_INDICES], points)
    rotation = jnp.stack([record["rotation"], rough_rotation(record)])
    rotation, rough = rotations.turn(jnp.where(mirrored, rotations.mirror(rotation), rotation), angle)

    anchor = rotations.anchor_angle(rough)
    by_points = Roi.around(points.at[:, 2].set(0), anchor)
    by_box = Roi(warp.to_crop(affine, boxes.centre(box)[None])[0], boxes.side(box) / scale, anchor)
    face = select(jnp.isfinite(by_points.size), by_points, by_box)
    face_framing, upright = (
        jnp.where(record["is_head"], framing.of_roi(roi, spec.crop_margin), jnp.nan)
        for roi in (face, spec.head_roi(face, rough))
    )
    azimuth = jnp.where(mirrored, -record["azimuth_deg"], record["azimuth_deg"])
    return Sample(
        window,
        affine,
        rotation,
        points,
        record["is_head"],
        face_framing,
        upright,
        record["sigma_deg"],
        azimuth,
    )
