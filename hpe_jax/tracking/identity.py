"""Deciding who each followed face is, by appearance, place and continuity."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.tracking import appearance
from hpe_jax.tracking.appearance import Descriptor
from hpe_jax.tracking.tracks import NOBODY, SUDDEN_CHANGE, Track

MAX_PEOPLE = 256  # past this many, whoever has been away longest is forgotten
# Costs are log odds, like the appearance distance.
_STRANGER = 1.0  # the cost of a new id
_NEARNESS = 2.5  # what it counts for to appear just where someone was a moment ago
_FAMILIARITY = 0.4  # times the logarithm of how often someone has been seen
_FOLLOWED = 3.0  # what it counts for to have the id already, as far as the picture is still the same
_ON_PROBATION = 0.5  # or so, for a track that has only just got it
_NEVER = 1e3
_PROBATION_S = 0.75  # for this long, a track's id may change as more is seen of it
_MEMORY = 30  # descriptors that a person's is the mean of
_LEARNING_S = 1.0  # between them
_UNMISTAKABLE = -3.0  # the distance under which a sighting is learned, so that a dissolve to another is not


class Person(NamedTuple):
    descriptor: Descriptor
    place: Float[np.ndarray, "3"]  # as for a track, but in widths of the frame
    first_s: float
    seen_s: float
    learned_s: float  # when the descriptor last changed


class Gallery(NamedTuple):
    """Everyone who has been seen in this video, by id."""

    people: dict[int, Person]
    next_id: int = 0


def solver() -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The Hungarian assignment. SciPy is slow to import, and photos do not need it."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment


def associate(
    gallery: Gallery, tracks: Sequence[Track], width: int, cut_s: float, people: int | None
) -> tuple[Gallery, list[Track]]:
    """Gives each track an id, by the assignment of least cost.

    Args:
      gallery: who is known.
      tracks: those in view, with their descriptors.
      width: the frame's, in pixels.
      cut_s: the time of the last cut. Where people were before that says nothing.
      people: how many there are, if that is known.

    Returns:
      The next gallery, and the tracks with their ids. Those past `people` are left out.
    """
    known, next_id = dict(gallery.people), gallery.next_id
    places = np.array([track.place for track in tracks]) / [width, width, 1] - [0, 0, math.log(width)]
    vacancies = len(tracks) if people is None else min(len(tracks), people - len(known))
    nearness = _nearness(list(known.values()), places, tracks[0].seen_s, cut_s)
    cost = np.c_[_costs(known, tracks, nearness), np.full((len(tracks), vacancies), _STRANGER)]
    cost -= 0.01 * places[:, 2:]  # where ids are scarce, the largest faces get them
    ids, named = [*known, *[NOBODY] * vacancies], []
    for row, column in zip(*solver()(cost), strict=True):
        track = tracks[row]
        if ids[column] == NOBODY:
            name = next_id if people is None else min(set(range(people)) - set(known))
            track, next_id = track._replace(id=name, first_s=track.seen_s, nearness=0.0), next_id + 1
        elif ids[column] != track.id:
            track = track._replace(id=ids[column], first_s=track.seen_s, nearness=nearness[row, column])
        known[track.id] = _learned(known.get(track.id), track, places[row])
        named.append(track)

    in_view = {track.id for track in named}
    for track in tracks:
        if track.id not in in_view and _is_provisional(known.get(track.id), track):
            del known[track.id]
    while len(known) > max(MAX_PEOPLE, len(in_view), people or 0):
        del known[min(known, key=lambda name: known[name].seen_s)]
    return Gallery(known, next_id), named


def _costs(
    known: dict[int, Person], tracks: Sequence[Track], nearness: Float[np.ndarray, "tracks people"]
) -> Float[np.ndarray, "tracks people"]:
    """The cost of each pairing. Only tracks in doubt are compared with others, which keeps crowds cheap."""
    ids, cost = np.array(list(known)), np.full(nearness.shape, _NEVER)
    own_costs = [_cost_of_keeping(known.get(track.id), track) for track in tracks]
    sure = [track.id for track, own in zip(tracks, own_costs, strict=True) if own < -_FOLLOWED]
    provisional = [track.id for track in tracks if _is_provisional(known.get(track.id), track)]
    free = np.flatnonzero(~np.isin(ids, sure + provisional))
    candidates = [known[name] for name in ids[free]]
    descriptors = [np.array(field) for field in zip(*(p.descriptor for p in candidates), strict=True)]
    for row, track in enumerate(tracks):
        if candidates and track.id not in sure:
            assert track.descriptor
            cost[row, free] = _cost_of_return(track.descriptor, Descriptor(*descriptors), nearness[row, free])
            if track.id in provisional:  # two who were seen together are not one
                cost[row, free[[person.seen_s >= track.first_s for person in candidates]]] = _NEVER
        cost[row, ids == track.id] = own_costs[row]
    return cost


def _cost_of_keeping(person: Person | None, track: Track) -> float:
    """Of leaving a track with the person whose id it has."""
    if person is None or track.descriptor is None:
        return _NEVER
    if _is_provisional(person, track):
        return _STRANGER - _ON_PROBATION
    if _is_on_probation(track) and person.first_s != track.first_s:
        return float(_cost_of_return(track.descriptor, person.descriptor, track.nearness)) - _ON_PROBATION
    continuity = max(0, 1 - track.change)
    return float(appearance.distance(track.descriptor, person.descriptor)) - _FOLLOWED * continuity


def _cost_of_return(seen: Descriptor, known: Descriptor, nearness: Array) -> Float[Array, "*people"]:
    """Of taking a face for someone who was seen before. A glimpse is the less likely to come back."""
    sightings = np.maximum(known.weight.max(-1), 1)
    return appearance.distance(seen, known) - _NEARNESS * nearness - _FAMILIARITY * np.log(sightings)


def _learned(person: Person | None, track: Track, place: Float[np.ndarray, "3"]) -> Person:
    """What is known of a person after this sighting. A track on probation may be someone else's."""
    assert track.descriptor
    if person is None or _is_provisional(person, track):
        return Person(track.descriptor, place, track.first_s, track.seen_s, track.seen_s)
    if track.seen_s - person.learned_s >= _LEARNING_S and not _is_on_probation(track):
        is_new_track = person.learned_s < track.first_s  # perhaps in another light
        if is_new_track or appearance.distance(track.descriptor, person.descriptor) < _UNMISTAKABLE:
            descriptor = appearance.blend(person.descriptor, track.descriptor, _MEMORY)
            person = person._replace(descriptor=descriptor, learned_s=track.seen_s)
    return person._replace(place=place, seen_s=track.seen_s)


def _is_on_probation(track: Track) -> bool:
    return track.seen_s - track.first_s < _PROBATION_S


def _is_provisional(person: Person | None, track: Track) -> bool:
    """Whether all that is known of a person is this one track, which may yet turn out to be someone older."""
    is_own = person is not None and person.first_s == track.first_s
    return is_own and _is_on_probation(track) and track.change < SUDDEN_CHANGE


def _nearness(
    known: Sequence[Person], places: Float[np.ndarray, "tracks 3"], now: float, cut_s: float
) -> Float[np.ndarray, "tracks people"]:
    """From 1 at someone's last place, to 0 where they are unlikely to have got to."""
    last = np.reshape([person.place for person in known], (-1, 3))
    seen_s = np.array([person.seen_s for person in known])
    reach = 1 + 1.5 * np.minimum(now - seen_s, 2)  # in face sizes
    x, y, zoom = np.moveaxis(places[:, None] - last, -1, 0)
    moved = np.hypot(x, y) / np.exp(last[:, 2])
    return np.exp(-((moved / reach) ** 2) - (zoom / 0.4) ** 2) / np.sqrt(reach) * (seen_s >= cut_s)
