"""Tracks, and deciding which face belongs to which."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from hpe_jax.geometry import boxes
from hpe_jax.tracking.motion import window

_UNLIKE = 45.0  # the mean difference in colour, out of 255, at which a face is someone else's
_ROAM = (1.0, 3.0)  # how far a hidden face may be from where it is expected: sizes, and more each second
_MAX_ZOOM = 0.7  # the logarithm of the most that its size may have changed


class Track(NamedTuple):
    id: int
    filter: Float[np.ndarray, "filter"]  # packed
    box: Float[np.ndarray, "4"]  # as last seen
    seen_s: float
    look: Float[np.ndarray, "4 3 3"]
    shown: Float[np.ndarray, "row"] | None = None  # packed `Faces`, if it is in view in this frame


def look_of(preview: UInt8[np.ndarray, "h w 3"], box: Float[np.ndarray, "4"]) -> Float[np.ndarray, "4 3 3"]:
    """The colours of hair, face and collar on a coarse grid. The box is in the preview's pixels."""
    region = np.tile(boxes.centre(box), 2) + boxes.side(box) * np.array([-0.5, -0.8, 0.5, 1.0])
    if not (patch := preview[window(region)]).size:
        return np.zeros((4, 3, 3), np.float32)
    return cv2.resize(patch, (3, 4), interpolation=cv2.INTER_AREA).astype(np.float32)


def unlikeness(a: np.ndarray, b: np.ndarray) -> float:
    """0 for the same look, and over 1 for clearly different people."""
    return float(abs(a - b).mean()) / _UNLIKE


def match(
    lost: Sequence[tuple[Track, np.ndarray]], found: Sequence[tuple[np.ndarray, np.ndarray]], time_s: float
) -> dict[int, Track]:
    """Pairs found (box, look) with lost (track, expected box), likeliest first, by index into `found`."""
    pairs = []
    for index, (box, look) in enumerate(found):
        for track, expected in lost:
            reach = boxes.side(expected) * (_ROAM[0] + _ROAM[1] * min(1.0, time_s - track.seen_s))
            distance = np.linalg.norm(boxes.centre(box) - boxes.centre(expected)) / reach
            zoom = abs(np.log(boxes.side(box) / boxes.side(track.box))) / _MAX_ZOOM
            costs = (distance, zoom, unlikeness(look, track.look))
            if max(costs) < 1:
                pairs.append((sum(costs), index, track))
    matches: dict[int, Track] = {}
    for _, index, track in sorted(pairs, key=lambda pair: pair[0]):
        if index not in matches and all(track is not taken for taken in matches.values()):
            matches[index] = track
    return matches
