import copy

import jax
import numpy as np
import pytest
from samples import angles, drifting, head, read_video, scene

from hpe_jax import Camera, Tracker, estimate, load_model
from hpe_jax.geometry import boxes
from hpe_jax.tracking import motion, smoother, tracker


def run(frames, rate=30, **options):
    follower = Tracker(**options)
    return [follower.update(frame, index / rate) for index, frame in enumerate(frames)]


def ids(results):
    return [faces.id.tolist() for faces in results]


def test_a_moving_face_keeps_its_id_and_agrees_with_estimate():
    frames = drifting(30)
    results = run(frames)
    assert ids(results) == [[0]] * 30
    assert abs(angles(results[-1]) - angles(estimate(frames[-1]))).max() < 3
    assert abs(results[-1].box - estimate(frames[-1]).box).max() < 2.5


def test_step_is_pure():
    settings, (first, second) = tracker.Settings(load_model()), drifting(2)
    state, _ = tracker.step(settings, tracker.init(), first, 0)
    before = copy.deepcopy(state)
    once, again = (tracker.step(settings, state, second, 0.3) for _ in range(2))
    jax.tree.map(np.testing.assert_array_equal, (once, state), (again, before))


def test_a_still_face_under_sensor_noise_is_steady():
    rng, still = np.random.default_rng(0), scene((head(60), 90, 50))
    frames = [(still + rng.normal(0, 5, still.shape)).clip(0, 255).astype(np.uint8) for _ in range(120)]
    smooth, raw = (np.concatenate(list(map(angles, run(frames, smooth=on)[15:]))) for on in (True, False))
    jitter = np.sqrt(smooth.var(0).mean())
    assert jitter <= 0.15 and jitter <= np.sqrt(raw.var(0).mean()) / 3


@pytest.mark.parametrize("rate", [12.5, 30])
@pytest.mark.parametrize("arrival", [1, 5, 9])
def test_a_new_face_is_reported_within_300_ms(rate, arrival):
    one, two = scene((head(60), 10, 50)), scene((head(60), 10, 50), (head(30), 220, 90))
    assert ids(run([one] * arrival + [two] * (1 + int(0.3 * rate)), rate))[-1] == [0, 1]


def test_a_hidden_face_is_not_reported_and_returns_with_its_id():
    there, cover = scene((head(60), 90, 50)), np.full((80, 80, 3), 150, np.uint8)
    hidden = scene((head(60), 90, 50), (cover, 110, 70))
    seen = ids(run([there] * 5 + [hidden] * 40 + [there] * 10))
    assert seen[:45] == [[0]] * 5 + [[]] * 40 and seen[-1] == [0]


def test_identities_last_through_a_crossing():
    back, front = head(44), (head(50)[:, ::-1] * [0.6, 0.75, 1]).astype(np.uint8)
    frames = [scene((back, 10 + 4 * i, 70), (front, 290 - 4 * i, 60), size=(240, 400)) for i in range(70)]
    results = run(frames)
    first, last = (faces.id[np.argsort(faces.box[:, 0])].tolist() for faces in (results[0], results[-1]))
    assert len(first) == 2 and last == first[::-1]
    assert {face_id for found in ids(results) for face_id in found} == {0, 1}


def test_a_scene_cut_ends_every_track_and_a_change_of_light_does_not():
    first = scene((head(40), 120, 80))
    second = np.ascontiguousarray(scene((head(40)[:, ::-1], 120, 80))[:, ::-1])
    assert ids(run([first] * 3 + [first // 2] * 3 + [second] * 3)) == [[0]] * 6 + [[1]] * 3


def test_motion_regions_cover_what_moved_and_give_way_when_the_camera_moves(photo):
    def regions(before, after):
        before, after = (np.ascontiguousarray(image[::4, ::4]) for image in (before, after))
        return motion.regions(
            after, motion.smoothed_grey(after), motion.smoothed_grey(before), np.empty((0, 4)), 4
        )

    (region,) = regions(scene(), scene((head(25), 200, 100)))
    assert boxes.containment(region, np.array([210, 110, 240, 140])) > 0.99 and boxes.side(region) < 120
    assert len(regions(scene(), scene())) == 0
    assert len(regions(scene(), scene((np.full((180, 180, 3), (0, 60, 255), np.uint8), 200, 20)))) == 0
    assert regions(photo[:, :-20], photo[:, 20:]) is None


def test_a_face_that_never_moved_is_found_by_the_whole_frame_search():
    follower, frame = Tracker(), scene((head(50), 90, 50))
    follower.update(frame, 0)
    follower.state = follower.state._replace(tracks=())
    counts = [len(follower.update(frame, index / 10)) for index in range(1, 25)]
    assert counts[5] == 0 and counts[-1] == 1


def test_a_camera_gives_positions():
    results = run(drifting(10), camera=Camera.from_fov(60, 320, 240))
    assert results[-1].position_mm[0, 0] - results[0].position_mm[0, 0] > 20
    assert len(Tracker(camera=Camera(9, 9, 0, 0)).update(scene(), 0)) == 0


def test_time_may_not_go_back_and_a_refused_frame_changes_nothing():
    follower, frame = Tracker(), drifting(1)[0]
    follower.update(frame, 1)
    for bad in ((frame, 0.5), (frame, float("nan")), (frame[None], 2)):
        with pytest.raises(ValueError, match="Expected"):
            follower.update(*bad)
    assert follower.update(frame, 1).id.tolist() == [0]


def test_the_backward_pass_returns_every_frame_in_order_even_after_a_failure():
    raw = run([scene()] * 2 + drifting(70), smooth=False)

    def stream():
        yield from ((index, index / 30, faces) for index, faces in enumerate(raw))
        raise ValueError("damaged")

    out = []
    with pytest.raises(ValueError, match="damaged"):
        out.extend(smoother.smooth_stream(stream()))
    assert [index for index, _, _ in out] == list(range(72)) and ids(f for _, _, f in out) == ids(raw)
    rough, smooth = (np.concatenate([angles(f) for f in faces]) for faces in (raw, [f for _, _, f in out]))
    assert abs(smooth - rough).max() < 2.5 and np.diff(smooth, axis=0).std() < np.diff(rough, axis=0).std()


def follow_clip(path):
    follower = Tracker()
    return ids([follower.update(frame, time) for frame, time in read_video(path)])


@pytest.mark.parametrize(("clip", "people"), [("two-people.gif", 2), ("hand-over-face.mp4", 1)])
def test_real_clips_have_one_identity_a_person(data, clip, people):
    seen = follow_clip(data / "clips" / clip)
    assert len({face_id for found in seen for face_id in found}) == people
    assert sum(map(len, seen)) >= 0.95 * people * len(seen)


def test_a_signer_is_followed_throughout(data):
    # The face printed on his shirt gets a track of its own, which the model card lists as a failure.
    assert all(0 in found for found in follow_clip(data / "clips/signing.mkv"))
