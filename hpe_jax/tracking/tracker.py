"""Following every head through a video, as a pure `init` and `step`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.estimation.detect import same_face
from hpe_jax.estimation.faces import PADDING_ROW, Faces, unpack
from hpe_jax.geometry import boxes
from hpe_jax.models.model import Model
from hpe_jax.tracking import cuts, follow, identity, kalman, motion
from hpe_jax.tracking.identity import Track
from hpe_jax.tracking.search import search

_SEARCH_S = 0.29  # the longest that a new face waits
_WHOLE_FRAME_S = 2.0
_GLANCE_S = 0.5  # how long the pose net keeps looking where a lost face should be
_MEMORY_S = 5.0  # how long a lost face keeps its identity
_KEEP_SCORE, _START_SCORE = 0.3, 0.9  # of the pose net: to stay in view, and to come into it
_MIN_SIZE = 12
_OFF_CENTRE = 0.65  # under this overlap with its crop's box, a face is measured again where it is

Preview = Callable[[tuple[int, int]], np.ndarray]  # from a (width, height) to the frame in RGB at that size


class Settings(NamedTuple):
    model: Model
    smooth: bool = True
    motion_regions: bool = True


class State(NamedTuple):
    tracks: tuple[Track, ...] = ()
    next_id: int = 0
    time_s: float = -math.inf
    shape: tuple[int, ...] = ()
    signature: np.ndarray | None = None
    change: float = 0.0  # between the last two frames
    searched_s: float = -math.inf
    searched_whole_s: float = -math.inf
    searched_grey: np.ndarray | None = None


class _Scene:
    """One frame, and the small colour copy that only some steps need."""

    def __init__(self, frame: np.ndarray, time_s: float, preview: Preview | None) -> None:
        self.frame, self.time_s, self._preview = frame, time_s, preview

    @functools.cached_property
    def preview(self) -> np.ndarray:
        size = motion.preview_size(self.frame.shape[1], self.frame.shape[0])
        if self._preview:
            return np.ascontiguousarray(self._preview(size))
        small = cv2.convertScaleAbs(cv2.resize(self.frame, size))
        return small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2RGB)

    @property
    def scale(self) -> float:
        return self.frame.shape[1] / self.preview.shape[1]

    def look(self, box: np.ndarray) -> np.ndarray:
        return identity.look_of(self.preview, box / self.scale)


def init() -> State:
    return State()


def step(
    settings: Settings,
    state: State,
    frame: Shaped[np.ndarray, "h w c"],
    time_s: float,
    preview: Preview | None = None,
) -> tuple[State, Faces]:
    """The next state, and the faces in view in order of `id`. It changes none of its arguments.

    The frame is RGB, or one channel of brightness; `preview` can then supply colour when it is wanted.
    """
    if not math.isfinite(time_s) or time_s < state.time_s:
        raise ValueError(
            f"Expected a time in seconds that does not go back, got {time_s} after {state.time_s}."
        )
    scene, signature = _Scene(frame, time_s, preview), cuts.signature(frame)
    change = math.inf if state.signature is None else cuts.change(signature, state.signature)
    if cuts.is_cut(change, state.change):
        state, change = State(next_id=state.next_id), 0.0
    elif frame.shape != state.shape:  # as in a recorded call, when the connection changes
        scale = np.divide(frame.shape[1::-1], state.shape[1::-1], dtype=np.float32)
        state = state._replace(tracks=tuple(_rescaled(t, scale) for t in state.tracks), searched_grey=None)

    remembered = [t for t in state.tracks if t.shown is not None or time_s - t.seen_s <= _MEMORY_S]
    tracks = _follow(settings, scene, remembered)
    just_lost = any(
        new.shown is None and old.shown is not None for new, old in zip(tracks, remembered, strict=True)
    )
    # Search now if the next frame would be too late.
    if just_lost or 2 * time_s - state.time_s > state.searched_s + _SEARCH_S:
        state, tracks = _search(settings, state, scene, tracks)

    shown = [track for track in tracks if track.shown is not None]
    rows = np.array([track.shown for track in shown], np.float32).reshape(-1, len(PADDING_ROW))
    state = State(tuple(tracks), state.next_id, time_s, frame.shape, signature, change, *state[-3:])
    return state, unpack(rows, np.array([track.id for track in shown], np.int32))


def _rescaled(track: Track, scale: Float[np.ndarray, "2"]) -> Track:
    box, packed = track.box * np.tile(scale, 2), track.filter.copy()
    follow.FILTER.unpack(packed)["place"][:] = kalman.place_of(box)
    return track._replace(box=box, filter=packed)


def _follow(settings: Settings, scene: _Scene, tracks: Sequence[Track]) -> list[Track]:
    """Each track, updated if its face is where it should be, and hidden if not."""
    active = [t for t in tracks if t.shown is not None or scene.time_s - t.seen_s <= _GLANCE_S]
    waited = [min(scene.time_s - track.seen_s, _MEMORY_S) for track in active]
    expected = [
        (t.filter, dt, follow.expected_box(t.filter, dt)) for t, dt in zip(active, waited, strict=True)
    ]
    look_for = functools.partial(follow.follow, settings.model, settings.smooth, scene.frame)
    sightings = look_for(expected)
    if again := [i for i, seen in enumerate(sightings) if seen.overlap < _OFF_CENTRE and seen.score > 0.05]:
        recentred = [(*expected[i][:2], boxes.square(sightings[i].box)) for i in again]
        for index, seen in zip(again, look_for(recentred), strict=True):
            sightings[index] = seen

    accepted = [(t, seen) for t, seen in zip(active, sightings, strict=True) if _is_there(t, seen, scene)]
    updated = {
        track.id: Track(track.id, seen.filter, seen.box, scene.time_s, track.look, seen.faces)
        for track, seen in (_one_track_a_face(accepted, scene) if len(accepted) > 1 else accepted)
    }
    return [updated.get(track.id) or track._replace(shown=None) for track in tracks]


def _is_there(track: Track, seen: follow.Sighting, scene: _Scene) -> bool:
    x0, y0, x1, y1 = seen.box.tolist()
    height, width, _ = scene.frame.shape
    inside = 0 <= x0 + x1 < 2 * width and 0 <= y0 + y1 < 2 * height and max(x1 - x0, y1 - y0) >= _MIN_SIZE
    return (
        inside and seen.overlap > 0.4 and seen.score >= (_START_SCORE if track.shown is None else _KEEP_SCORE)
    )


def _one_track_a_face(
    accepted: list[tuple[Track, follow.Sighting]], scene: _Scene
) -> list[tuple[Track, follow.Sighting]]:
    """Where heads cross, two tracks land on the front one. It stays with the track that it looks like."""

    def cost(index: int) -> float:
        track, seen = accepted[index]
        strayed = 1 - boxes.iou(track.box, seen.box)
        return (
            identity.unlikeness(track.look, scene.look(seen.box))
            + 0.5 * strayed
            + 0.1 * (track.shown is None)
        )

    box = np.array([seen.box for _, seen in accepted])
    clashes = np.argwhere(np.triu(same_face(box[:, None], box), 1))
    losers = {max(pair, key=cost) for pair in clashes.tolist()}
    return [pair for index, pair in enumerate(accepted) if index not in losers]


def _search(
    settings: Settings, state: State, scene: _Scene, tracks: list[Track]
) -> tuple[State, list[Track]]:
    """Runs the detector. A face that it finds takes over a lost track, or starts a new one."""
    now, grey = scene.time_s, motion.smoothed_grey(scene.preview)
    known = np.reshape([track.box for track in tracks if track.shown is not None], (-1, 4))
    lost = [(t, follow.expected_box(t.filter, now - t.seen_s)) for t in tracks if t.shown is None]
    regions = None
    if (
        settings.motion_regions
        and state.searched_grey is not None
        and now - state.searched_whole_s < _WHOLE_FRAME_S
    ):
        regions = motion.regions(scene.preview, grey, state.searched_grey, known, scene.scale)
    if regions is not None and lost:
        expected = np.array([box for _, box in lost])
        regions = np.concatenate(
            [regions, boxes.from_centre(boxes.centre(expected), 3 * boxes.extent(expected))]
        )
    whole_s = now if regions is None else state.searched_whole_s
    state = state._replace(searched_s=now, searched_whole_s=whole_s, searched_grey=grey)
    tracks = [_with_fresh_look(track, tracks, scene) for track in tracks]
    if regions is not None and not len(regions):
        return state, tracks

    faces = search(follow.guide_of(settings.model), scene.frame, regions, known)
    found = [(box, scene.look(box)) for box in faces.box]
    matches, started = identity.match(lost, found, now), []
    for index, (box, look) in enumerate(found):
        packed = follow.FILTER.pack(kalman.init(box, faces.rotation[index])._asdict())
        started.append(Track(-1 - index, packed, box, now, look))
    by_id = {track.id: track for track in tracks}
    for index, track in enumerate(_follow(settings, scene, started)):
        if track.shown is not None and index in matches:
            by_id[matches[index].id] = track._replace(id=matches[index].id)
        elif track.shown is not None:
            by_id[state.next_id] = track._replace(id=state.next_id)
            state = state._replace(next_id=state.next_id + 1)
    return state, list(by_id.values())


def _with_fresh_look(track: Track, tracks: Sequence[Track], scene: _Scene) -> Track:
    """Looks change with pose and light, but one taken beside another head would hold part of that head."""
    if track.shown is None or _crowded(track.box, np.array([other.box for other in tracks])):
        return track
    return track._replace(look=0.7 * track.look + 0.3 * scene.look(track.box))


def _crowded(box: Float[np.ndarray, "4"], everyone: Float[np.ndarray, "n 4"]) -> bool:
    surroundings = boxes.from_centre(boxes.centre(box), 1.5 * boxes.extent(box))
    return len(everyone) > 1 and int(np.count_nonzero(boxes.iou(surroundings, everyone))) > 1
