import cv2
import jax
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpe_jax import Camera, load_model
from hpe_jax.estimation.from_landmarks import from_landmarks
from hpe_jax.geometry import camera, rotations

FACE = load_model().mean_face.points
ANGLES = np.random.default_rng(0).uniform(-1, 1, (6, 3)) * [40, 85, 180]
TRUTH = Rotation.from_euler("XYZ", ANGLES * [-1, 1, 1], degrees=True).as_matrix()
POINTS = (40 * FACE @ TRUTH.swapaxes(1, 2) + [300, 200, 0]).astype(np.float32)


def test_poses_and_depths_come_back_for_any_leading_axes():
    faces = from_landmarks(POINTS[..., :2].reshape(2, 3, 68, 2))
    assert faces.valid.shape == (2, 3) and faces.valid.all() and isinstance(faces.yaw, np.ndarray)
    np.testing.assert_allclose(
        np.stack([faces.pitch, faces.yaw, faces.roll], -1).reshape(6, 3), ANGLES, atol=0.1
    )
    np.testing.assert_allclose(faces.landmarks.reshape(6, 68, 3), POINTS, atol=0.1)
    assert np.isnan(faces.position_mm).all()


def test_stray_points_hardly_move_it_and_unusable_faces_are_not_valid():
    points = POINTS[..., :2].copy()
    points[0, 50:56] += 30
    points[1, 3], points[2], points[3, :, 1] = np.nan, 7, points[3, :, 0]
    faces = from_landmarks(points.reshape(2, 3, 68, 2))
    assert faces.valid.ravel().tolist() == [True, False, False, False, True, True]
    assert rotations.geodesic_angle(faces.rotation[0, 0], TRUTH[0]) < 1
    np.testing.assert_array_equal(faces.rotation[0, 1], np.eye(3))


def test_a_wide_lens_is_undone_45_degrees_off_axis():
    K, distortion = (
        np.array([[560.0, 0, 640], [0, 560, 360], [0, 0, 1]]),
        np.array([-0.2, 0.04, 0, 0, -0.003]),
    )
    head, position = (
        FACE * camera.EYE_SPAN_MM / np.linalg.norm(FACE[36] - FACE[45]),
        np.array([700.0, 200, 730]),
    )
    pixels = cv2.projectPoints(head.astype(float), cv2.Rodrigues(TRUTH[0])[0], position, K, distortion)[0][
        :, 0
    ]
    face = from_landmarks(pixels.tolist(), camera=Camera.from_matrix(K, distortion))
    assert rotations.geodesic_angle(face.rotation, TRUTH[0]) < 0.3
    assert np.linalg.norm(face.position_mm - position) < 20


def test_its_gradient_follows_a_turn_of_the_points():
    def roll(angle):
        turned = POINTS[0] @ rotations.about_axis(2, angle).T
        faces = from_landmarks(jax.numpy.stack([turned[:, :2], np.full((68, 2), np.nan)]))
        return rotations.to_angles(faces.rotation, "reordered")[:, 2].sum()

    assert jax.jit(jax.grad(roll))(0.0) == pytest.approx(1, abs=0.02)


def test_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"\(\.\.\., 68, 2\).*\(5, 2\)"):
        from_landmarks(np.zeros((5, 2)))
