import cv2
import numpy as np
import pytest
from samples import astronaut, read_video, scene
from tracked import ids, run

from hpe_jax import Tracker
from hpe_jax.tracking import appearance, identity, motion
from hpe_jax.tracking.inputs import Scene

OUTFITS = {"orange": None, "blue": ((40, 60, 150), (25, 20, 20)), "white": ((225, 225, 220), (140, 50, 30))}


def person(outfit, face_size=40):
    """The astronaut down to her chest, four times as wide as her face, in other clothes and hair."""
    picture = astronaut()[:400, 25:425].copy()
    if OUTFITS[outfit]:
        picture[200:], picture[15:80, 150:305] = OUTFITS[outfit]
    return cv2.resize(picture, (4 * face_size,) * 2, interpolation=cv2.INTER_AREA)


def alone(outfit, x=80, face_size=40):
    return scene((person(outfit, face_size), x, 30))


def pair(left, right):
    return scene((person(left), 0, 30), (person(right), 160, 30))


def from_left_to_right(faces):
    return faces.id[np.argsort(faces.box[:, 0])].tolist()


def test_a_hidden_face_is_not_reported_and_returns_with_its_id():
    there = alone("orange")
    hidden = there.copy()
    hidden[40:120, 120:200] = 150
    assert ids(run([there] * 5 + [hidden] * 40 + [there] * 2)) == [[0]] * 5 + [[]] * 40 + [[0]] * 2


def test_speakers_who_take_turns_in_one_seat_keep_their_own_ids():
    turns = ["orange", "blue", "orange", "white", "blue"]
    seen = ids(run([alone(outfit) for outfit in turns for _ in range(3)]))
    assert seen == [[name] for name in (0, 1, 0, 2, 1) for _ in range(3)]


@pytest.mark.parametrize(("change", "name"), [(0.02, 0), (0.9, 1)])
def test_a_somewhat_unlike_face_keeps_the_id_only_if_its_picture_did_not_jump(monkeypatch, change, name):
    follower = Tracker()
    for time_s in range(3):
        follower.update(alone("orange"), time_s)
    monkeypatch.setattr(appearance, "distance", lambda *_: np.float32(3))
    track = follower.state.in_view[0]._replace(change=change)
    _, (track,) = identity.associate(follower.state.gallery, [track], 320, -np.inf, None)
    assert track.id == name


def test_a_dissolve_between_two_people_is_no_one_person():
    blends = [cv2.addWeighted(alone("orange"), 1 - x, alone("blue"), x, 0) for x in np.linspace(0, 1, 15)]
    seen = ids(run([blends[0]] * 30 + blends + [blends[-1]] * 45 + blends[::-1] + [blends[0]] * 45, 15))
    assert seen[0] == seen[-1] == [0] and seen[89] not in ([], [0])


def test_people_are_known_again_after_an_hour_in_other_places_and_light():
    follower = Tracker()
    first = from_left_to_right(follower.update(pair("orange", "blue"), 0))
    follower.update(scene(), 1)
    later = (0.6 * pair("blue", "orange") + 15).astype(np.uint8)
    assert from_left_to_right(follower.update(later, 3600)) == first[::-1]
    assert follower.update(alone("blue", 30, 52), 3601).id.tolist() == first[1:]


@pytest.mark.parametrize("gain", [0, 0.15])
def test_dark_frames_change_no_id(gain):
    lit = pair("orange", "orange")
    results = run([lit, (gain * lit).astype(np.uint8)] * 8)
    assert {tuple(from_left_to_right(faces)) for faces in results if len(faces) == 2} <= {(0, 1), (1, 0)}
    assert all(from_left_to_right(faces) == from_left_to_right(results[0]) for faces in results[::2])
    assert {name for found in ids(results) for name in found} == {0, 1}


def test_look_alikes_keep_their_ids_when_the_resolution_changes():
    frame = pair("orange", "orange")
    before, after = run([frame, cv2.resize(frame, (280, 210))])
    assert len(before) == 2 and from_left_to_right(before) == from_left_to_right(after)


def test_identities_last_through_a_crossing():
    back, front = person("orange", 40)[:120, 20:140], person("blue", 46)[:130, 27:157]
    frames = [scene((back, 4 * i, 50), (front, 280 - 4 * i, 40), size=(240, 420)) for i in range(70)]
    results = run(frames)
    assert len(results[0]) == 2 and from_left_to_right(results[-1]) == from_left_to_right(results[0])[::-1]
    assert {name for found in ids(results) for name in found} == {0, 1}


def test_people_bounds_the_ids():
    frames = [pair("orange", "blue"), scene(), pair("orange", "white")]
    assert ids(run(frames, 1))[-1][-1] == 2
    first, _, last = run(frames, 1, people=2)
    assert from_left_to_right(first) == from_left_to_right(last) and first.id.tolist() == [0, 1]
    assert ids(run(frames[:1] * 12, people=1)) == [[0]] * 12


def test_a_preview_gives_colour_to_grey_frames():
    def seen(with_preview):
        follower, names = Tracker(), []
        for index, colour in enumerate([(200, 40, 60), (20, 120, 120)]):  # equally bright
            frame = alone("orange")
            frame[110:] = colour
            preview = (lambda size, frame=frame: cv2.resize(frame, size)) if with_preview else None
            names += follower.update(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), 2 * index, preview).id.tolist()
            follower.update(scene()[..., 0], 2 * index + 1)
        return names

    assert seen(True) == [0, 1] and seen(False) == [0, 0]


@pytest.mark.parametrize(("gain", "offset"), [(1 / 255, 0), (2 / 255, -1), (257, 0)])
def test_appearance_and_motion_do_not_depend_on_the_range_of_the_pixels(gain, offset):
    def seen(frames):
        scenes = [Scene(frame, 0) for frame in frames]
        history = motion.update(motion.update(None, frames[0], 8, 0), frames[1], 8, 1)
        descriptors = (appearance.describe(s.colour, 1, s.black, body, []) for s in scenes)
        return appearance.template(frames[0], body.axes), appearance.distance(*descriptors), history.change

    frames, follower = [alone(outfit).astype(np.float32) for outfit in ("orange", "blue")], Tracker()
    follower.update(frames[0], 0)
    body = follower.state.in_view[0].body
    for scaled, plain in zip(seen([gain * frame + offset for frame in frames]), seen(frames), strict=True):
        np.testing.assert_allclose(scaled, plain, atol=0.01)


def test_the_gallery_forgets_whoever_has_been_away_longest(monkeypatch):
    monkeypatch.setattr(identity, "MAX_PEOPLE", 2)
    seen = ids(run([alone(outfit) for outfit in ("orange", "blue", "white", "blue", "orange")], 0.2))
    assert seen == [[0], [1], [2], [1], [3]]


@pytest.mark.parametrize(
    ("clip", "people", "faces"),
    [
        ("clips/two-people.gif", 2, 107),
        ("clips/hand-over-face.mp4", 1, 449),
        ("faults/strobe.mp4", 1, 24),
        ("faults/black-frame.mp4", 2, 110),
        ("faults/six-second-gap.mp4", 2, 148),
        ("faults/speaker-cuts.mp4", 2, 72),
    ],
)
def test_real_clips_have_one_id_a_person(data, clip, people, faces):
    follower = Tracker()
    seen = ids(follower.update(*frame) for frame in read_video(data / clip))
    assert len({name for found in seen for name in found}) == people and sum(map(len, seen)) >= faces
    if "speaker" in clip:
        assert seen == ([[0]] * 18 + [[1]] * 18) * 2
