"""Following every head through a video, as a pure `init` and `step`."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.estimation import detect, host
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.step import KEEP_SCORE, REPORT_SCORE
from hpe_jax.geometry import boxes
from hpe_jax.geometry.roi import Roi
from hpe_jax.tracking import appearance, identity, motion, search, tracks
from hpe_jax.tracking.inputs import Preview, Scene, Settings
from hpe_jax.tracking.tracks import NOBODY, Track

__all__ = ["Settings", "State", "init", "step"]

_MAX_SIDE = 32_766  # the most that OpenCV's `remap` reads
_LOST_S = 0.5  # how long the pose net keeps looking where a lost face should be
_MAX_DRIFT, _CHECK_S = 0.15, 0.5  # after this much change, or this long, a face's identity is checked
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
      The next state, and the faces in view in order of `id`.
    """
    if not math.isfinite(time_s) or time_s < state.time_s:
        raise ValueError(
            f"Expected a time in seconds that does not go back, got {time_s} after {state.time_s}."
        )
    if frame.shape != state.shape:  # the first frame, or a recorded call whose connection changes
        if max(frame.shape) > _MAX_SIDE:
            raise ValueError(f"Expected a frame of at most {_MAX_SIDE:,} pixels a side, got shape {frame.shape}.")
        _warm_up(settings)
        state = State(gallery=state.gallery)
    scene = Scene(frame, time_s, preview)
    history = motion.update(state.history, frame, detect.SMALLEST_FACE // 3 << settings.first_level, time_s)

    # Predict and measure.
    followed = [*state.in_view, *(track for track in state.lost if time_s - track.seen_s <= _LOST_S)]
    in_view = _follow(settings, scene, followed)

    # Search.
    ids = {track.id for track in in_view}
    missing = [track for track in state.in_view if track.id not in ids]
    sweep, found = search.search(settings, state.sweep, scene, history, _boxes(in_view), _boxes(missing))
    if found is not None and len(found):
        found = _with_own_rotation(settings, scene, found)
        in_view += [tracks.update(None, face, frame, time_s, settings.smooth) for face in _each(found)]
    in_view = _chosen(settings, in_view)

    # Associate, and update what is known of each person.
    gallery, checked_s, is_due = state.gallery, state.checked_s, time_s - state.checked_s >= _CHECK_S
    if in_view and (is_due or any(track.drift > _MAX_DRIFT for track in in_view)):
        in_view = [_described(scene, t, in_view) if is_due or t.drift > _MAX_DRIFT else t for t in in_view]
        gallery, in_view = identity.associate(
            gallery, in_view, frame.shape[1], history.cut_s, settings.people
        )
        checked_s = time_s if is_due else checked_s

    in_view.sort(key=lambda track: track.id)
    ids = {track.id for track in in_view}
    lost = tuple(track for track in followed if track.id not in ids and track.id in gallery.people)
    state = State(tuple(in_view), lost, gallery, checked_s, history, sweep, frame.shape, time_s)
    return state, _report(settings, in_view)


def _warm_up(settings: Settings) -> None:
    """Does all that is slow the first time, so that no later frame stalls."""
    host.warm_up(settings.guide)
    host.warm_up(settings.model)
    tracks.compiled_estimate()
    identity.solver()


def _follow(settings: Settings, scene: Scene, followed: Sequence[Track]) -> list[Track]:
    """The tracks whose face is where they expect it, updated."""
    if not followed:
        return []
    rois = tracks.predict(followed, scene.time_s)
    faces = host.measure(
        settings.guide, [scene.pyramid] * len(followed), rois, aligned=True, camera=settings.camera
    )
    kept = []
    for track, face in zip(followed, _each(_with_own_rotation(settings, scene, faces)), strict=True):
        if face.score[0] >= KEEP_SCORE and _is_in_frame(face, scene):
            track = tracks.update(track, face, scene.pixels, scene.time_s, settings.smooth)
            if track.change < tracks.SUDDEN_CHANGE or face.score[0] >= REPORT_SCORE:
                kept.append(track)
    if len(kept) < 2:
        return kept
    # Where heads cross, two tracks land on the front one. It stays with the one whose picture changed least.
    kept.sort(key=lambda track: track.change)
    return [
        track for track, repeats in zip(kept, detect.non_maxima(_boxes(kept)), strict=True) if not repeats
    ]


def _is_in_frame(face: Faces, scene: Scene) -> bool:
    x0, y0, x1, y1 = face.box[0].tolist()
    height, width, _ = scene.pixels.shape
    return (
        0 <= x0 + x1 < 2 * width
        and 0 <= y0 + y1 < 2 * height
        and max(x1 - x0, y1 - y0) >= detect.SMALLEST_FACE / 2
    )


def _with_own_rotation(settings: Settings, scene: Scene, faces: Faces) -> Faces:
    """The guide's faces, with the rotation that the chosen model gives them."""
    if settings.guide is settings.model:
        return faces
    own = host.measure(
        settings.model, [scene.pyramid] * len(faces), Roi.of_box(faces.box), camera=settings.camera
    )
    return faces.with_rotation(own.rotation)


def _chosen(settings: Settings, candidates: list[Track]) -> list[Track]:
    """The largest faces, as `min_size` and `max_faces` ask."""
    if settings.min_size:
        candidates = [track for track in candidates if boxes.side(track.face.box[0]) >= settings.min_size]
    if settings.max_faces:
        candidates = sorted(candidates, key=lambda t: -t.size * (1 if t.id == NOBODY else _INCUMBENCY))
    return candidates[: settings.max_faces]


def _described(scene: Scene, track: Track, everyone: Sequence[Track]) -> Track:
    x, y, _ = track.place.tolist()
    near = [
        other.points
        for other in everyone
        if other is not track and math.dist(other.place[:2], (x, y)) < 2 * (track.size + other.size)
    ]
    zoom = scene.colour.shape[1] / scene.pixels.shape[1]
    return track._replace(descriptor=appearance.describe(scene.colour, zoom, track.points, near), drift=0.0)


def _report(settings: Settings, in_view: Sequence[Track]) -> Faces:
    if settings.find == "faces":  # a head that turns away is still followed, and so keeps its id
        in_view = [track for track in in_view if detect.shows_face(track.face)[0]]
    if not in_view:
        return _NO_FACES
    faces = tracks.joined([track.face for track in in_view])
    return dataclasses.replace(faces, id=np.array([track.id for track in in_view], np.int32))


def _each(faces: Faces) -> list[Faces]:
    return [faces] if len(faces) == 1 else [faces[i : i + 1] for i in range(len(faces))]


def _boxes(followed: Sequence[Track]) -> Float[np.ndarray, "n 4"]:
    return np.array([track.face.box for track in followed], np.float32).reshape(-1, 4)
