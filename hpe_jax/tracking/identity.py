"""Deciding who each followed face is, by appearance, place and continuity."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpe_jax.tracking import appearance
from hpe_jax.tracking.appearance import Descriptor
from hpe_jax.tracking.tracks import NOBODY, SUDDEN_CHANGE, Track

MAX_PEOPLE = 256  # past this many, whoever has been away longest is forgotten
# Costs are in units of the appearance distance.
_STRANGER = 1.0  # the cost of a new id
_CONTINUITY = 1.5  # what it counts for that a face was followed without any change
_NEARNESS = 0.4  # what it counts for to be just where someone was a moment ago
_PROBATION_S = 2.0  # for this long, a new id may yet give way to an older one
_MEMORY = 12  # descriptors


class Person(NamedTuple):
    descriptor: Descriptor
    place: Float[np.ndarray, "3"]  # as for a track, but in widths of the frame
    first_s: float
    seen_s: float


class Gallery(NamedTuple):
    """Everyone who has been seen in this video."""

    people: dict[int, Person]
    next_id: int = 0


def solver() -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The Hungarian assignment. SciPy is slow to import, and photos do not need it."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment


def associate(
    gallery: Gallery, tracks: Sequence[Track], width: int, cut_s: float, people: int | None
) -> tuple[Gallery, list[Track]]:
    """Gives each track its id, by the assignment of least cost.

    Args:
      gallery: who is known.
      tracks: those in view, with their descriptors. One with no drift has a fresh descriptor to learn.
      width: the frame's, in pixels.
      cut_s: the time of the last cut. Where people were before that says nothing.
      people: how many there are, if that is known.

    Returns:
      The next gallery, and the tracks. Those past `people` are left out.
    """
    places = np.array([track.place for track in tracks]) / [width, width, 1] - [0, 0, math.log(width)]
    vacancies = len(tracks) if people is None else min(len(tracks), people - len(gallery.people))
    # Where ids are scarce, the largest faces get them.
    as_stranger = _STRANGER - 1e-3 * places[:, 2:].repeat(vacancies, 1)
    cost = np.c_[_costs(gallery.people, tracks, places, cut_s), as_stranger]
    rows, columns = solver()(cost)

    ids, known, next_id, named = (
        [*gallery.people, *[NOBODY] * vacancies],
        dict(gallery.people),
        gallery.next_id,
        [],
    )
    for row, column in zip(rows, columns, strict=True):
        track, name = tracks[row], ids[column]
        assert track.descriptor
        if name == NOBODY:
            name = next_id if people is None else min(set(range(people)) - set(known))
            next_id += 1
            known[name] = Person(track.descriptor, places[row], track.seen_s, track.seen_s)
        elif not track.drift:
            descriptor = appearance.blend(known[name].descriptor, track.descriptor, _MEMORY)
            known[name] = known[name]._replace(descriptor=descriptor)
        known[name] = known[name]._replace(place=places[row], seen_s=track.seen_s)
        named.append(track._replace(id=name))

    in_view = {track.id for track in named}
    for row, track in zip(rows, named, strict=True):
        if (
            tracks[row].id not in in_view
            and _is_on_probation(gallery.people, tracks[row])
            and track.id in gallery.people
        ):
            del known[tracks[row].id]
    while len(known) > max(MAX_PEOPLE, len(in_view), people or 0):
        del known[min(known, key=lambda name: known[name].seen_s)]
    return Gallery(known, next_id), named


def _costs(
    known: dict[int, Person], tracks: Sequence[Track], places: Float[np.ndarray, "tracks 3"], cut_s: float
) -> Float[np.ndarray, "tracks people"]:
    if not known:
        return np.zeros((len(tracks), 0))
    descriptors, last_places, _, seen_s = zip(*known.values(), strict=True)
    seen = Descriptor(*(field[:, None] for field in _stacked([track.descriptor for track in tracks])))
    cost = appearance.distance(seen, _stacked(descriptors))
    away_s = tracks[0].seen_s - np.array(seen_s)
    cost -= (
        _NEARNESS * (np.array(seen_s) >= cut_s) * _nearness(places[:, None], np.array(last_places), away_s)
    )

    columns = {name: column for column, name in enumerate(known)}
    for row, track in zip(cost, tracks, strict=True):
        if track.id in known:
            own = row[columns[track.id]] - _CONTINUITY * math.exp(-track.change / SUDDEN_CHANGE)
            if _is_on_probation(known, track):
                row[np.array(seen_s) >= known[track.id].first_s] += _STRANGER  # they were seen together
                own = 0.9 * _STRANGER + 0.01 * own
            row[columns[track.id]] = own
    return cost


def _is_on_probation(known: dict[int, Person], track: Track) -> bool:
    is_young = track.id in known and track.seen_s - known[track.id].first_s < _PROBATION_S
    return is_young and track.change < SUDDEN_CHANGE


def _nearness(place: np.ndarray, last: np.ndarray, away_s: np.ndarray) -> np.ndarray:
    """From 1 at someone's last place, to 0 where they are unlikely to have got to."""
    reach = 1 + 1.5 * np.minimum(away_s, 2)  # in face sizes
    moved = np.linalg.norm((place - last)[..., :2], axis=-1) / np.exp(last[:, 2])
    return np.exp(-((moved / reach) ** 2) - ((place - last)[..., 2] / 0.4) ** 2) / np.sqrt(reach)


def _stacked(descriptors: Sequence) -> Descriptor:
    return Descriptor(*map(np.array, zip(*descriptors, strict=True)))
