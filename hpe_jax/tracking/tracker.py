"""Following every head through a video, as a pure `init` and `step`."""

import dataclasses
import functools
import gc
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.estimation import detect, host, programs
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.step import KEEP_SCORE, REPORT_SCORE, is_lost
from hpe_jax.geometry import boxes
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.model import Model
from hpe_jax.models.spec import PoseSpec
from hpe_jax.tracking import appearance, identity, motion, search, tracks
from hpe_jax.tracking.inputs import Preview, Scene, Settings
from hpe_jax.tracking.tracks import NOBODY, Track

__all__ = ["Settings", "State", "init", "step"]

_MAX_SIDE = 32_766  # the most that OpenCV's `remap` reads
_LOST_S = 0.5  # how long the pose net keeps looking where a lost face should be
_DOUBTFUL_DEG = 10.0  # past this expected error, a face may be a fluke, or lie beside the head
_START_SCORE = 0.8  # that a doubtful face needs, since in video every frame is another chance for a fluke
_MAX_DRIFT, _CHECK_S = 0.15, 0.5  # after this much change, or this long, a face's identity is checked
_RECENT = 3  # descriptors that a track averages, while they look like one person
_INCUMBENCY = 1.5  # how much larger a new face must be to take a followed one's place under `max_faces`
_NO_FACES = dataclasses.replace(Faces.padding(0), id=np.zeros(0, np.int32))


class State(NamedTuple):
    in_view: tuple[Track, ...] = ()
    lost: tuple[Track, ...] = ()
    gallery: identity.Gallery = identity.Gallery({})
    checked_s: float = -math.inf
    history: motion.History | None = None
    sweep: search.Sweep = search.Sweep()
    shape: tuple[int, ...] = ()
    time_s: float = -math.inf


def init() -> State:
    return State()


def step(
    settings: Settings,
    state: State,
    frame: Shaped[np.ndarray, "h w c"],
    time_s: float,
    preview: Preview | None = None,
) -> tuple[State, Faces]:
    """Takes in one frame. It changes none of its arguments.

    Args:
      settings: the same on every frame.
      state: from `init`, or from the last step.
      frame: RGB, or one channel of brightness, in uint8 or float32.
      time_s: when it was taken.
      preview: for a frame of one channel, a source of colour. Only some frames call it.

    Returns:
      The next state, and the faces in view in order of `id`, relative to the line of sight.
    """
    if not math.isfinite(time_s) or time_s < state.time_s:
        raise ValueError(f"Expected seconds that do not go back, got {time_s} after {state.time_s}.")
    if frame.shape != state.shape:  # the first frame, or a recorded call whose connection changes
        if max(frame.shape) > _MAX_SIDE:
            raise ValueError(f"Expected at most {_MAX_SIDE:,} pixels a side, got shape {frame.shape}.")
        _warm_up(settings.model, settings.guide)
        state = State(gallery=state.gallery)
    frame = np.ascontiguousarray(frame)  # or OpenCV would copy it for each face
    scene = Scene(frame, time_s, preview)
    history = motion.update(state.history, frame, detect.SMALLEST_FACE // 3 << settings.first_level, time_s)

    # Predict and measure.
    followed = [*state.in_view, *(track for track in state.lost if time_s - track.seen_s <= _LOST_S)]
    in_view = _follow(settings, scene, followed, history.cut_s)

    # Search, also under doubtful tracks, which may have stuck to the hair beside a face.
    ids = {track.id for track in in_view}
    missing = [track for track in state.in_view if track.id not in ids]
    known = [track for track in in_view if not _is_doubtful(track.face)]
    sweep, found = search.search(settings, state.sweep, scene, history, _boxes(known), _boxes(missing))
    if found is not None and len(found):
        found = _with_own_rotation(settings, scene, found)
        new = [face for face in _each(found) if not _is_doubtful(face) or face.score[0] >= _START_SCORE]
        in_view += [tracks.update(None, face, frame, time_s, settings.smooth) for face in new]
        in_view = _distinct(settings.guide.spec, in_view)
    in_view = _chosen(settings, in_view)

    # Associate, and update what is known of each person.
    checked_s = time_s if time_s - state.checked_s >= _CHECK_S else state.checked_s
    gallery, max_drift = state.gallery, _MAX_DRIFT if checked_s == state.checked_s else -math.inf
    if any(track.drift > max_drift for track in in_view):
        in_view, width = _described(scene, in_view, max_drift), frame.shape[1]
        gallery, in_view = identity.associate(gallery, in_view, width, history.cut_s, settings.people)

    in_view.sort(key=lambda track: track.id)
    ids = {track.id for track in in_view}
    lost = tuple(track for track in followed if track.id not in ids and track.id in gallery.people)
    state = State(tuple(in_view), lost, gallery, checked_s, history, sweep, frame.shape, time_s)
    return state, _report(in_view)


@functools.lru_cache(maxsize=8)
def _warm_up(model: Model, guide: Model) -> None:
    """Does all that is slow the first time, so that no later frame stalls."""
    programs.warm_up(model)
    programs.warm_up(guide)
    tracks.compiled_estimate()
    identity.solver()
    appearance.shipped_metric()
    gc.collect()  # all that leaves a full collection due, which takes as long as several frames


def _follow(settings: Settings, scene: Scene, followed: Sequence[Track], cut_s: float) -> list[Track]:
    """The tracks whose face is where they expect it, updated."""
    if not followed:
        return []
    spec = settings.guide.spec
    rois = tracks.predict(followed, scene.time_s, spec)
    images = [scene.pyramid] * len(followed)
    aligned = np.array([not _is_doubtful(track.face) for track in followed])  # else TSIR frames it anew
    evens = np.zeros(len(followed), np.float32)  # as a prior, it says that an ROI may well be empty
    faces = host.measure(settings.guide, images, rois, aligned=aligned, prior=evens, camera=settings.camera)
    kept = []
    for track, face, roi in zip(
        followed, _each(_with_own_rotation(settings, scene, faces)), rois.box, strict=True
    ):
        if face.score[0] >= KEEP_SCORE and not is_lost(face)[0] and _is_in_frame(spec, face, roi, scene):
            updated = tracks.update(track, face, scene.pixels, scene.time_s, settings.smooth)
            is_sure = face.score[0] >= REPORT_SCORE and track.seen_s >= cut_s
            if updated.change < tracks.SUDDEN_CHANGE or is_sure:
                kept.append(updated)
    return _distinct(spec, kept)


def _distinct(spec: PoseSpec, candidates: list[Track]) -> list[Track]:
    """One track for each head: a sure one before a doubtful one, then the one whose picture changed least.

    Where heads cross, two tracks land on the front one.
    """
    if len(candidates) < 2:
        return candidates
    candidates = sorted(candidates, key=lambda track: (_is_doubtful(track.face), track.change))
    heads = _head_boxes(spec, _boxes(candidates), np.concatenate([t.face.rotation for t in candidates]))
    return list(itertools.compress(candidates, ~detect.non_maxima(heads)))


def _head_boxes(
    spec: PoseSpec, box: Float[np.ndarray, "n 4"], rotation: Float[np.ndarray, "n 3 3"]
) -> Float[np.ndarray, "n 4"]:
    return spec.head_roi(Roi.of_box(box), rotation).box


def _is_doubtful(face: Faces) -> bool:
    return bool(face.error_deg[0] > _DOUBTFUL_DEG)


def _is_in_frame(spec: PoseSpec, face: Faces, roi: Float[np.ndarray, "4"], scene: Scene) -> bool:
    """A doubtful head and its ROI must be whole, as the hair of one that is leaving passes for a head."""
    height, width, _ = scene.pixels.shape
    if _is_doubtful(face):
        corners = np.r_[_head_boxes(spec, face.box, face.rotation)[0], roi].reshape(-1, 2)
        if (corners < 0).any() or (corners > (width, height)).any():
            return False
    x0, y0, x1, y1 = face.box[0].tolist()
    is_inside = 0 <= x0 + x1 < 2 * width and 0 <= y0 + y1 < 2 * height
    return is_inside and max(x1 - x0, y1 - y0) >= detect.SMALLEST_FACE / 2


def _with_own_rotation(settings: Settings, scene: Scene, faces: Faces) -> Faces:
    """The guide's faces, with the rotation that the chosen model gives them."""
    if settings.guide is settings.model:
        return faces
    images, rois = [scene.pyramid] * len(faces), Roi.of_box(faces.box)
    return faces.with_rotation(host.measure(settings.model, images, rois, camera=settings.camera).rotation)


def _chosen(settings: Settings, candidates: list[Track]) -> list[Track]:
    """The largest faces, as `min_size` and `max_faces` ask."""
    if settings.min_size:
        candidates = [track for track in candidates if boxes.side(track.face.box[0]) >= settings.min_size]
    if settings.max_faces:
        candidates = sorted(candidates, key=lambda t: -t.size * (1 if t.id == NOBODY else _INCUMBENCY))
    return candidates[: settings.max_faces]


def _described(scene: Scene, in_view: Sequence[Track], max_drift: float) -> list[Track]:
    """The tracks, with the descriptors of those that have drifted further brought up to date."""
    places = np.array([track.place for track in in_view])
    centres, sizes = places[:, :2], np.exp(places[:, 2])
    zoom, described = scene.colour.shape[1] / scene.pixels.shape[1], []
    for track, centre, size in zip(in_view, centres, sizes, strict=True):
        if track.descriptor and _is_doubtful(track.face):  # its patches would be misplaced
            track = track._replace(drift=0.0)
        elif track.drift > max_drift:
            near = np.flatnonzero(np.hypot(*(centres - centre).T) < 2 * (sizes + size))
            others = [in_view[i].body for i in near.tolist() if in_view[i] is not track]
            descriptor = appearance.describe(scene.colour, zoom, scene.black, track.body, others)
            if track.descriptor and appearance.distance(track.descriptor, descriptor) < 0:
                descriptor = appearance.blend(track.descriptor, descriptor, _RECENT)
            track = track._replace(descriptor=descriptor, drift=0.0)
        described.append(track)
    return described


def _report(in_view: Sequence[Track]) -> Faces:
    if not in_view:
        return _NO_FACES
    faces = tracks.joined([track.face for track in in_view])
    return dataclasses.replace(faces, id=np.array([track.id for track in in_view], np.int32))


def _each(faces: Faces) -> list[Faces]:
    return [faces] if len(faces) == 1 else [faces[i : i + 1] for i in range(len(faces))]


def _boxes(followed: Sequence[Track]) -> Float[np.ndarray, "n 4"]:
    return np.array([track.face.box for track in followed], np.float32).reshape(-1, 4)
