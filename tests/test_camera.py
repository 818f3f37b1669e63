"""The camera and its calibration files, against OpenCV."""

import cv2
import jax
import numpy as np
import pytest

from hpe_jax import Camera, estimate
from hpe_jax.geometry import camera
from hpe_jax.media.calibration import read_calibration

K = np.array([[560.0, 0, 650], [0, 555, 352], [0, 0, 1]])
WIDE = [0.62, 0.03, 4e-4, -7e-4, 2e-4, 0.95, 0.16, 0.004]  # 120° across 1280 pixels
LENSES = {
    "none": ([], False),
    "four": ([-0.08, 0.004, 0.001, -0.002], False),
    "five": ([-0.2, 0.04, 0.001, 0.0005, -0.003], False),
    "pincushion": ([0.08, 0.0, 0.0, 0.0, 0.0], False),
    "rational": (WIDE, False),
    "prism": ([*WIDE, 0.002, -1e-4, -0.001, 2e-4], False),
    "tilted": ([*WIDE, 0.002, -1e-4, -0.001, 2e-4, 0.03, -0.02], False),
    "fisheye": ([-0.03, 0.02, -0.01, 0.002], True),
}
# Rays out to 60° left and right, and 40° up and down.
RAYS = np.stack(np.meshgrid(np.linspace(-1.73, 1.73, 9), np.linspace(-0.84, 0.84, 5), [1]), -1).reshape(-1, 3)


def projected_by_opencv(points, distortion, fisheye):
    project = cv2.fisheye.projectPoints if fisheye else cv2.projectPoints
    return project(points[:, None], np.zeros(3), np.zeros(3), K, np.array(distortion))[0][:, 0]


@pytest.mark.parametrize(("distortion", "fisheye"), LENSES.values(), ids=LENSES)
def test_projection_and_its_inverse_match_opencv(distortion, fisheye):
    lens, pixels = (
        Camera.from_matrix(K, distortion, fisheye=fisheye),
        projected_by_opencv(RAYS, distortion, fisheye),
    )
    np.testing.assert_allclose(lens.project(700 * RAYS), pixels, atol=1e-6)
    np.testing.assert_allclose(lens.rays(pixels), RAYS, atol=1e-6)


def test_a_traced_camera_gives_the_same_rays_and_their_gradient():
    pixels, lens = projected_by_opencv(RAYS, WIDE, False), Camera.from_matrix(K, WIDE)
    rays = jax.jit(lambda K, distortion: Camera.from_matrix(K, distortion).rays(pixels))(K, np.array(WIDE))
    np.testing.assert_allclose(rays, RAYS, atol=1e-4)
    slope = jax.jit(jax.grad(lambda pixel, lens: lens.rays(pixel)[0]))(pixels[10], lens)
    expected = (lens.rays(pixels[10] + np.eye(2)) - lens.rays(pixels[10] - np.eye(2)))[:, 0] / 2
    np.testing.assert_allclose(slope, expected, rtol=0.02, atol=1e-5)


def test_rays_match_undistort_points_where_its_five_steps_converge():
    pixels = np.random.default_rng(0).uniform([450, 200], [850, 500], (20, 2))
    expected = cv2.undistortPoints(pixels[:, None], K, np.array(WIDE))[:, 0]
    np.testing.assert_allclose(Camera.from_matrix(K, WIDE).rays(pixels)[:, :2], expected, atol=1e-4)


def test_a_pixel_past_the_fold_of_a_calibration_gets_a_ray_on_its_own_side():
    lens, fold = Camera.from_matrix(K, [-0.3, 0, 0, 0]), (1 / 0.9) ** 0.5
    pixels = np.c_[np.linspace(1050, 3000, 40), np.full(40, 352)]
    x = lens.rays(pixels)[:, 0]
    assert (x > 0.85 * fold).all() and (x < 1.01 * fold).all()
    assert np.isfinite(camera.stretch(lens, pixels)).all()


def test_a_pinhole_stretches_things_along_the_radius_by_the_secant():
    lens = Camera(500, 500, 0, 0)
    np.testing.assert_allclose(camera.stretch(lens, np.zeros(2)), np.eye(2), atol=1e-4)
    np.testing.assert_allclose(
        camera.stretch(lens, np.array([0, 500.0])), np.diag([2**-0.25, 2**0.25]), atol=1e-3
    )


def test_distortion_reaches_the_position(photo):
    lens = Camera.from_matrix([[600, 0, 820], [0, 600, 130], [0, 0, 1]], WIDE)
    face = estimate(photo, camera=lens)[0]
    np.testing.assert_allclose(lens.project(face.position_mm), face.landmarks[:, :2].mean(0), atol=3)
    assert abs(Camera(*lens).project(face.position_mm) - face.landmarks[:, :2].mean(0))[0] > 30


@pytest.mark.parametrize(
    ("matrix", "distortion", "message"),
    [
        (K[:2], None, "3 × 3"),
        (K.T, None, "camera matrix"),
        (-K, None, "positive"),
        (K, [0.1] * 6, "got 6"),
        (K, [np.nan] * 5, "finite"),
    ],
)
def test_a_wrong_matrix_is_refused(matrix, distortion, message):
    with pytest.raises(ValueError, match=message):
        Camera.from_matrix(matrix, distortion)


def stored(path, **entries):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in entries.items():
        storage.write(name, value)
    storage.release()
    return path


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_opencvs_files_are_read_and_scaled_to_the_picture(tmp_path, suffix):
    entries = {"camera_matrix": K, "distortion_coefficients": np.array([WIDE])}
    path = stored(tmp_path / f"a{suffix}", image_width=1280, image_height=720, **entries)
    calibration = read_calibration(path.rename(tmp_path / f"é{suffix}"))
    assert calibration.camera_for(1280, 720) == Camera.from_matrix(K, WIDE)
    np.testing.assert_allclose(
        calibration.camera_for(640, 360).project(RAYS), (projected_by_opencv(RAYS, WIDE, False) - 0.5) / 2
    )
    with pytest.raises(ValueError, match=r"1280 × 720.*720 × 1280"):
        calibration.camera_for(720, 1280)


def test_other_spellings_and_the_fisheye_model(tmp_path):
    four = LENSES["fisheye"][0]
    path = stored(tmp_path / "a.xml", cameraMatrix=K, dist_coeffs=np.array([four]), fisheye_model=1)
    assert read_calibration(path).camera_for(9, 9) == Camera.from_matrix(K, four, fisheye=True)
    (tmp_path / "b.json").write_text(f'{{"K": {K.tolist()}, "D": {four}, "image_size": [1280, 720]}}')
    assert read_calibration(tmp_path / "b.json") == (Camera.from_matrix(K, four), (1280, 720))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a YAML"),
        ('{"K": [1, 2', "not a YAML"),
        ('{"K": [9, 0, 1, 0, 9, 1, 0, 0, 1]}', "needs"),
        ('{"K": "nine", "D": [0, 0, 0, 0]}', "other than numbers"),
        ('{"K": [9, 0, 1, 0, 9, 1, 0, 0, 1], "D": [0, 0, 0, 0], "image_width": 9}', "image_height"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, message):
    (tmp_path / "lens.json").write_text(text)
    with pytest.raises(ValueError, match=f"lens.json.*{message}"):
        read_calibration(tmp_path / "lens.json")
