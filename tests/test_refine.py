import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from hpe_jax import Camera, load_model
from hpe_jax.geometry import camera, landmarks, rotations
from hpe_jax.geometry.refine import refine

FACE = load_model().mean_face
RNG = np.random.default_rng(0)
TRUTH = rotations.from_angles(RNG.uniform(-1, 1, (24, 3)) * [30, 80, 40]).astype(np.float32)
START = (Rotation.from_rotvec(RNG.normal(0, 5, (24, 3)), degrees=True).as_matrix() @ TRUTH).astype(np.float32)
POINTS = (40 * FACE.points @ TRUTH.swapaxes(1, 2) + [300, 200, 0]).astype(np.float32)
NOISY = (POINTS[..., :2] + RNG.normal(0, 1, (24, 68, 2))).astype(np.float32)
solve = jax.jit(lambda points, start: refine(points, start, FACE, 40))


def test_exact_landmarks_give_the_pose_scale_and_shift():
    fit = solve(POINTS[..., :2], START)
    assert fit.converged.all() and fit.steps.min() > 1
    assert rotations.geodesic_angle(fit.rotation, TRUTH).max() < 0.3
    np.testing.assert_allclose(fit.landmarks, POINTS, atol=0.4)


def test_noisy_landmarks_still_improve_the_pose():
    assert rotations.geodesic_angle(START, TRUTH).mean() > 6
    assert rotations.geodesic_angle(solve(NOISY, START).rotation, TRUTH).mean() < 1.5


def test_the_energies_are_those_of_the_fitted_landmarks():
    fit = solve(NOISY, START)
    distance = cdist(fit.landmarks[0, :, :2], NOISY[0])
    eyes = [distance[eye, eye] for eye in (slice(36, 42), slice(42, 48))]
    assert fit.e_cumu[0] == pytest.approx(distance.trace(), rel=1e-3)
    assert fit.e_aver[0] == pytest.approx(np.mean([np.maximum(d.min(0), d.min(1)) for d in eyes]), rel=1e-3)


def test_the_step_limit_holds_and_is_reported():
    fit = jax.jit(lambda: refine(NOISY[0], START[0], FACE, max_steps=1))()
    assert fit.steps == 1 and not fit.converged


def test_the_gradient_matches_finite_differences():
    yaw = jax.jit(lambda points: rotations.to_angles(refine(points, START[0], FACE, 5, 0.0).rotation)[1])
    nose = jnp.zeros((68, 2)).at[27:36, 0].set(0.1)
    expected = float(yaw(NOISY[0] + nose) - yaw(NOISY[0] - nose)) / 2
    assert abs(expected) > 0.01
    assert float((jax.jit(jax.grad(yaw))(NOISY[0]) * nose).sum()) == pytest.approx(expected, rel=0.05)


def test_the_mean_face_is_recovered_from_posed_faces():
    np.testing.assert_allclose(landmarks.mean_face(POINTS, TRUTH).points, FACE.points, atol=1e-3)


def test_twins_lie_opposite_each_other():
    assert (landmarks.FLIP_INDICES[landmarks.FLIP_INDICES] == np.arange(68)).all()
    assert landmarks.FLIP_INDICES[[0, 8, 17, 30, 31, 36, 39, 41, 48, 59, 60, 67]].tolist() == [
        16, 8, 26, 30, 35, 45, 42, 46, 54, 55, 64, 65,
    ]  # fmt: skip


def test_the_svd_fit_undoes_a_turn():
    turns = np.array([-170, -30, 0, 100], np.float32)
    turned = 30 * landmarks.turn(FACE.points, turns) + 7
    np.testing.assert_allclose(landmarks.upright_angle(turned, FACE.points), -turns, atol=0.01)


@pytest.mark.parametrize("position", [(0, 0, 900), (400, 0, 900), (-300, 250, 1400)])
def test_a_head_that_moves_sideways_does_not_turn(position):
    lens, pose = Camera(600, 620, 320, 240), rotations.from_angles(np.array([10.0, -20, 5]))
    head = FACE.points * camera.EYE_SPAN_MM / np.linalg.norm(FACE.points[36] - FACE.points[45])
    points = head @ pose.T + position
    pixels = points[:, :2] / points[:, 2:] * [600, 620] + [320, 240]
    sight, _ = Rotation.align_vectors([position], [[0, 0, 1]])
    rotation, found = camera.locate(lens, pixels, sight.as_matrix().T @ pose, FACE.points)
    assert rotations.geodesic_angle(rotation, pose) < 0.2
    assert np.linalg.norm(found - position) < 0.02 * position[2]


def test_a_field_of_view_reaches_the_edge_of_the_picture():
    assert Camera.from_fov(90, 640, 480).rays(np.array([639.5, 239.5])) == pytest.approx([1, 0, 1])
