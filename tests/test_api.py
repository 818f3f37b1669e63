"""`track`, `draw` and `align`."""

import dataclasses
import shutil
import types
from pathlib import Path

import cv2
import jax
import numpy as np
import pytest
from PIL import Image
from samples import PHOTO, ROOT, angles, angles_of, drifting, posed, write_video
from test_photo_command import in_scratch, table  # noqa: F401
from test_project import run_examples
from test_video_command import grainy

import jax_hpe


@pytest.mark.parametrize(
    ("smooth", "smoothing"), [(True, "forward"), (False, "none"), ("backward", "backward")]
)
def test_track_gives_what_the_command_gives(smooth, smoothing):
    write_video("in.mp4", [np.rot90(frame, -1) for frame in drifting(4)], [0, 40, 200, 240], rotation=90)
    frames = list(jax_hpe.track("in.mp4", smooth=smooth, camera=jax_hpe.Camera.from_fov(60, 320, 240)))
    assert [(frame.index, frame.time_s) for frame in frames] == list(enumerate([0, 0.04, 0.2, 0.24]))
    assert abs(frames[3].image.astype(int) - drifting(4)[3]).mean() < 2
    rows = table("in.mp4", smoothing=smoothing, fov=60)
    np.testing.assert_allclose([angles(frame.faces)[0] for frame in frames], angles_of(rows), atol=1e-3)


def test_track_names_a_fault_after_the_frames_that_it_can_read():
    content = Path(write_video("in.mkv", grainy(10))).read_bytes()
    Path("in.mkv").write_bytes(content[: len(content) // 2])
    frames = []
    with pytest.raises(ValueError, match=r"in\.mkv: it is damaged or cut short"):
        frames.extend(jax_hpe.track(Path("in.mkv")))
    assert 2 < len(frames) < 10
    with pytest.raises(ValueError, match=r"absent\.mp4: .*No such file"):
        next(jax_hpe.track("absent.mp4"))


def test_draw_takes_any_picture_and_leaves_it_alone(photo):
    faces, before = jax_hpe.estimate(photo, max_faces=3), photo.copy()
    drawn = jax_hpe.draw(photo, faces)
    assert np.array_equal(photo, before) and (drawn != photo).any(-1)[84:177, 177:274].mean() > 0.02
    for image in (PHOTO, str(PHOTO), Image.open(PHOTO), photo / 255, jax.numpy.asarray(photo)):
        assert np.array_equal(jax_hpe.draw(image, faces[0]), drawn)
    assert jax_hpe.draw(photo[..., 0], faces).shape == photo.shape
    with pytest.raises(ValueError, match="one image"):
        jax_hpe.draw(photo, faces[None])


def test_axes_line_up_with_the_picture_whatever_the_camera(photo):
    camera = jax_hpe.Camera(900, 900, -100, 600)
    plain, placed = jax_hpe.estimate(photo), jax_hpe.estimate(photo, camera=camera)
    assert abs(placed.azimuth - plain.azimuth) > 15

    def green_tip(faces):
        return np.argwhere((jax_hpe.draw(photo, faces) == [60, 230, 60]).all(-1))[-1]

    np.testing.assert_allclose(green_tip(placed), green_tip(plain), atol=5)


@pytest.mark.parametrize("degrees", [0, 40, -100])
def test_align_undoes_a_turn_and_a_change_of_size(photo, degrees):
    faces = jax_hpe.estimate(photo)
    matrix = cv2.getRotationMatrix2D((256, 256), -degrees, 1.3) + np.array([[0, 0, 140], [0, 0, 140]])
    turn = np.eye(3)
    turn[:2, :2] = matrix[:, :2] / 1.3
    points = 1.3 * faces.landmarks @ turn.T + [*matrix[:, 2], 0]
    moved = dataclasses.replace(faces.with_rotation(turn @ faces.rotation), landmarks=points)
    crops = jax_hpe.align(cv2.warpAffine(photo, matrix, (800, 800)), moved, size=64)
    assert (
        crops.shape == (1, 64, 64, 3) and abs(crops.astype(int) - jax_hpe.align(PHOTO, faces, 64)).mean() < 3
    )


def test_an_aligned_face_is_upright_and_in_the_middle(photo):
    turned = np.asarray(Image.fromarray(photo).rotate(30, Image.Resampling.BICUBIC, center=(225, 130)))
    faces = jax_hpe.estimate(turned, max_faces=2)
    crops = jax_hpe.align(turned, faces, size=200, margin=0.5)
    again = jax_hpe.estimate(crops[0])[0]
    assert abs(again.tilt) < 4 and abs(again.box - [50, 50, 150, 150]).max() < 10
    assert jax_hpe.align(turned / 255, faces[0]).shape == (112, 112, 3)
    assert not jax_hpe.align(photo, jax_hpe.Faces.padding(2)).any()


def test_the_recipes_give_what_they_promise():
    shutil.copy(PHOTO, "photo.jpg")
    write_video("talk.mp4", drifting(3))
    names = run_examples(ROOT / "docs/recipes.md")
    assert names["poses"].time_s.tolist() == [0, 0.04, 0.08] and names["faces"].position_mm[0, 2] > 300

    views = [posed([50]), posed([70]), posed([90]), posed([]), posed([0]), posed([45])]
    frames = [types.SimpleNamespace(time_s=time_s, faces=faces) for time_s, faces in enumerate(views)]
    assert list(names["looking_away"](frames)) == [4]

    stepped = names["image"] - 2 * names["slope"] / abs(names["slope"]).max()
    assert names["pose_loss"](np.asarray(stepped), names["boxes"], names["wanted"]) < names["loss"]
