import copy

import jax
import numpy as np
import pytest
from samples import angles, drifting, head, read_video, scene
from tracked import ids, run

from hpe_jax import Camera, Tracker, estimate, load_model
from hpe_jax.estimation import tiles
from hpe_jax.geometry import boxes, rotations
from hpe_jax.rendering.assets import load_assets
from hpe_jax.rendering.clips import driven_clip, full_circle
from hpe_jax.rendering.poses import facing
from hpe_jax.tracking import motion, smoother, tracker
from hpe_jax.tracking.inputs import Scene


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
    assert jitter <= 0.15 and jitter <= np.sqrt(raw.var(0).mean()) / 2


@pytest.mark.parametrize("rate", [12.5, 30])
@pytest.mark.parametrize("arrival", [1, 5, 9])
def test_a_new_face_is_reported_within_300_ms(rate, arrival):
    one, two = scene((head(60), 10, 50)), scene((head(60), 10, 50), (head(30), 220, 90))
    assert ids(run([one] * arrival + [two] * (1 + int(0.3 * rate)), rate))[-1] == [0, 1]


def test_motion_regions_cover_what_moved_and_could_be_a_new_face(photo):
    def moved(before, after, box, known=()):
        history = motion.update(motion.update(None, before, 8, 0), after, 8, 1)
        return motion.Regions(history, np.float32(known).reshape(-1, 4), Scene(after, 1)).moved(box, 0, 6)

    newcomer, there, elsewhere = scene((head(25), 200, 100)), (200, 100, 250, 150), (0, 0, 150, 240)
    assert moved(scene(), newcomer, there) and not moved(scene(), newcomer, elsewhere)
    assert not moved(newcomer, newcomer // 2 + 20, there)
    assert not moved(scene(), newcomer, there, known=there)
    lawn = (scene() * [0.2, 1, 0.2]).astype(np.uint8)
    ball = lawn.copy()
    ball[100:150, 200:250] = (0, 0, 255)
    assert not moved(lawn, ball, there)
    assert moved(photo[:, :-20], photo[:, 20:], there)


def test_max_faces_keeps_the_largest_and_min_size_leaves_out_the_small():
    frames = [scene((head(32), 240, 90))] * 3 + [scene((head(32), 240, 90), (head(70), 20, 50))] * 12
    results = run(frames, max_faces=1)
    assert [len(faces) for faces in results] == [1] * 15
    assert results[0].box[0, 0] > 240 and results[-1].box[0, 2] < 160
    results = run(frames, min_size=50)
    assert len(results[0]) == 0 and len(results[-1]) == 1 and results[-1].box[0, 2] < 160


def test_a_small_min_size_looks_closer():
    assert ids(run([scene((head(15), 150, 100))] * 3, min_size=12)) == [[0]] * 3


@pytest.mark.parametrize(
    "option", [{"find": "cats"}, {"people": 0}, {"max_faces": 1.5}, {"min_size": float("nan")}]
)
def test_a_bad_option_is_refused(option):
    with pytest.raises(ValueError, match=f"Expected {next(iter(option))}"):
        Tracker(**option)


def test_a_face_is_found_in_every_frame_where_estimate_finds_it():
    rng = np.random.default_rng(0)
    jumps = [scene((head(rng.integers(30, 60)), *rng.integers(0, 120, 2))) for _ in range(8)]
    frames = [*jumps[:4], scene(), *jumps[4:]]
    assert [len(faces) for faces in run(frames)] == [len(estimate(frame)) for frame in frames]


def test_a_face_that_never_moved_is_found_by_the_whole_frame_search():
    follower, frame = Tracker(), scene((head(50), 90, 50))
    follower.update(frame, 0)
    follower.state = follower.state._replace(in_view=())
    counts = [len(follower.update(frame, index / 10)) for index in range(1, 25)]
    assert counts[5] == 0 and counts[-1] == 1


def test_nothing_compiles_after_the_first_frame(caplog):
    follower, heads = Tracker(), [(head(40), 10 + 150 * i, 20 + 100 * j) for i in range(4) for j in range(2)]
    follower.update(scene(), 0)
    with jax.log_compiles():
        counts = [len(follower.update(scene(*heads[:n], size=(240, 640)), 1 + n)) for n in (1, 4, 8, 8)]
    assert counts == [1, 4, 8, 8] and "ompil" not in caplog.text


def test_the_search_is_spread_over_frames_and_passes_over_still_tiles(monkeypatch):
    def tiles_a_frame(**options):
        follower, counts = Tracker(**options), []
        for index in range(19):
            searched.clear()
            follower.update(frame, index / 30)
            counts.append(len(searched))
        return counts

    frame, searched, draw = scene((head(60), 90, 50), size=(480, 640)), [], tiles.draw
    monkeypatch.setattr(tiles, "draw", lambda *arguments: searched.append(0) or draw(*arguments))
    whole, *later = tiles_a_frame(motion_regions=False)
    assert max(later) <= whole // 8 + 1 and sum(later) >= 2 * whole
    assert tiles_a_frame() == [whole] + [0] * 18


def test_a_camera_gives_positions():
    results = run(drifting(10), camera=Camera.from_fov(60, 320, 240))
    assert results[-1].position_mm[0, 0] - results[0].position_mm[0, 0] > 20
    assert len(Tracker(camera=Camera(9, 9, 0, 0)).update(scene(), 0)) == 0


def test_time_may_not_go_back_and_a_refused_frame_changes_nothing():
    follower, frame = Tracker(), drifting(1)[0]
    follower.update(frame, 1)
    for bad in ((frame, 0.5), (frame, float("nan")), (frame[None], 2), (np.zeros((1, 40_000), np.uint8), 2)):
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


def test_the_backward_pass_takes_a_stream_with_no_faces_or_no_frames():
    assert list(smoother.smooth_stream([])) == []
    assert [len(f) for _, _, f in smoother.smooth_stream([(0, 0.0, run([scene()])[0])] * 60)] == [0] * 60


def test_a_signer_is_followed_throughout_and_the_skull_on_his_shirt_is_not(data):
    follower = Tracker()
    assert all(follower.update(*frame).id.tolist() == [0] for frame in read_video(data / "clips/signing.mkv"))


def test_the_back_of_a_head_is_no_face(data):
    follower = Tracker()
    for frame in read_video(data / "faults/back-of-head.mp4"):
        assert (abs(follower.update(*frame).azimuth) > 135).all()


def test_a_head_that_turns_well_past_its_profile_and_back_keeps_its_id(data):
    truth = facing(135 * np.sin(np.linspace(0, np.pi, 60)))
    follower, frames = Tracker(), driven_clip(load_assets(data, "validation"), 1, truth)
    results = [follower.update(frame.scene.image, frame.time_s) for frame in frames]
    assert ids(results) == [[0]] * 60
    assert results[30].azimuth[0] > 120


def test_a_head_that_turns_full_circle_is_followed_and_keeps_its_id(data):
    follower, errors, names = Tracker(), [], set()
    for frame in (frames := list(full_circle(load_assets(data, "validation"), 0))):
        faces = follower.update(frame.scene.image, frame.time_s)
        faces = faces[boxes.iou(faces.box, frame.scene.boxes) > 0]
        errors += rotations.geodesic_angle(faces.rotation[:1], frame.scene.rotations).tolist()
        names |= set(faces.id.tolist())
    assert len(errors) >= 0.98 * len(frames) and np.mean(errors) < 8 and len(names) == 1


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_the_hair_of_a_head_that_is_leaving_is_no_head_of_its_own(data, seed):
    places = np.linspace([300, 0, 900], [750, 0, 900], 24)
    follower, errors = Tracker(), []
    for frame in driven_clip(load_assets(data, "validation"), seed, facing(np.full(24, -60)), places):
        faces = follower.update(frame.scene.image, frame.time_s)
        assert len(faces) <= 1
        errors += rotations.geodesic_angle(faces.rotation, frame.scene.rotations).tolist()
    assert len(errors) >= 10 and max(errors) < 30


def test_a_small_min_size_finds_all_four_pupils(data):
    follower = Tracker(min_size=12)
    seen = ids(follower.update(*frame) for frame in read_video(data / "clips/classroom.gif"))
    assert {name for found in seen for name in found} == {0, 1, 2, 3} and [0, 1, 2, 3] in seen
