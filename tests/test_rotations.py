import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpe_jax.geometry import rotations as r

RANDOM = Rotation.random(60, rng=0)
MATRICES = RANDOM.as_matrix().astype(np.float32)
SIGNS = np.array([-1, 1, 1])
EDGES = np.array(list(itertools.product([0, 90, -90, 180], repeat=3)), np.float32)


def assert_same_angles(a, b, tolerance=0.02):
    assert abs(r.wrap(np.asarray(a) - b)).max() < tolerance


class AgainstScipy(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_benchmark_order(self):
        angles = RANDOM.as_euler("XYZ", degrees=True) * SIGNS
        assert_same_angles(self.variant(r.to_angles)(jnp.array(MATRICES)), angles)
        np.testing.assert_allclose(self.variant(r.from_angles)(jnp.array(angles)), MATRICES, atol=1e-5)

    @chex.variants(with_jit=True, without_jit=True)
    def test_reordered_order(self):
        angles = RANDOM.as_euler("xyz", degrees=True) * SIGNS
        assert_same_angles(self.variant(lambda m: r.to_angles(m, "reordered"))(jnp.array(MATRICES)), angles)
        matrices = self.variant(lambda a: r.from_angles(a, "reordered"))(jnp.array(angles))
        np.testing.assert_allclose(matrices, MATRICES, atol=1e-5)

    @chex.variants(with_jit=True, without_jit=True)
    def test_reordering_of_a_known_pose(self):
        assert_same_angles(
            self.variant(r.reorder)(jnp.array([10.0, 20, 30])), [-1.116055, 22.242181, 28.451775], 1e-3
        )

    @chex.variants(with_jit=True, without_jit=True)
    def test_geodesic_angle(self):
        expected = np.degrees((RANDOM[:30].inv() * RANDOM[30:]).magnitude())
        assert_same_angles(self.variant(r.geodesic_angle)(*jnp.split(MATRICES, 2)), expected)

    @chex.variants(with_jit=True, without_jit=True)
    def test_rotation_vectors(self):
        vectors = RANDOM.as_rotvec(degrees=True)
        np.testing.assert_allclose(
            self.variant(r.from_rotation_vector)(jnp.array(vectors)), MATRICES, atol=1e-5
        )
        np.testing.assert_allclose(
            self.variant(r.to_rotation_vector)(jnp.array(MATRICES)), vectors, atol=0.02
        )

    @chex.variants(with_jit=True, without_jit=True)
    def test_h_matches_the_papers_four_cases(self):
        radians = np.radians(np.arange(-175, 180, 10))
        sin, cos = np.sin(radians), np.cos(radians)
        printed = np.degrees(np.where(cos > 0, np.arcsin(sin), np.sign(sin) * np.arccos(cos)))
        assert_same_angles(self.variant(r.H)(jnp.array(sin), jnp.array(cos)), printed)

    @chex.variants(with_jit=True, without_jit=True)
    def test_the_anchor_stands_upright_whatever_the_turn(self):
        anchor = self.variant(lambda m: r.turn(m, r.anchor_angle(m)))
        upright = anchor(jnp.array(MATRICES))
        np.testing.assert_allclose(upright[:, 0, 1], 0, atol=1e-5)
        assert (upright[:, 1, 1] > 0).all()
        np.testing.assert_allclose(anchor(r.turn(jnp.array(MATRICES), jnp.array(25.0))), upright, atol=1e-4)


@pytest.mark.parametrize("function", [r.to_angles, r.anchor_angle, r.mirror, r.to_rotation_vector])
def test_batch_axes_vmap_and_numpy_agree(function):
    batch = MATRICES.reshape(3, 20, 3, 3)
    np.testing.assert_allclose(jax.vmap(jax.vmap(function))(batch), function(batch), atol=2e-3)


def test_a_turn_of_the_image_changes_only_reordered_roll():
    turned = r.to_angles(r.turn(MATRICES, np.float32(25)), "reordered")
    assert_same_angles(turned, r.to_angles(MATRICES, "reordered") + np.array([0, 0, 25]))


def test_mirroring_negates_yaw_and_roll():
    assert_same_angles(r.to_angles(r.mirror(MATRICES)), r.to_angles(MATRICES) * [1, -1, -1])


def test_signs_follow_the_nose():
    up, left, clockwise = r.from_angles(20 * np.eye(3))
    assert -up[1, 2] < 0 and -left[0, 2] < 0 and clockwise[1, 0] > 0


@pytest.mark.parametrize("order", ["benchmark", "reordered"])
def test_angles_at_gimbal_lock_still_give_the_matrix(order):
    matrices = r.from_angles(np.r_[EDGES, [[20, 90, 30], [20, -90, 30]]].astype(np.float32), order)
    np.testing.assert_allclose(r.from_angles(r.to_angles(matrices, order), order), matrices, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        r.reorder,
        lambda a: r.to_angles(r.from_angles(a)),
        lambda a: r.to_angles(
            r.from_angles(a) + jax.lax.stop_gradient(r.from_angles(a).round() - r.from_angles(a))
        ),
        lambda a: r.anchor_angle(r.from_angles(a)),
        lambda a: r.geodesic_angle(r.from_angles(a), jnp.eye(3)),
        lambda a: r.to_rotation_vector(r.from_rotation_vector(a)),
        lambda a: r.H(a[0], a[1]),
    ],
)
def test_gradients_are_finite_at_0_90_and_180(function):
    assert np.isfinite(jax.jit(jax.vmap(jax.jacrev(function)))(EDGES)).all()


def test_two_axes_give_a_rotation_and_recover_an_exact_one():
    matrices = r.from_6d(np.random.default_rng(0).normal(size=(20, 6)))
    np.testing.assert_allclose(Rotation.from_matrix(matrices).as_matrix(), matrices, atol=1e-6)
    np.testing.assert_allclose(
        r.from_6d(3 * MATRICES.swapaxes(1, 2)[:, :2].reshape(-1, 6)), MATRICES, atol=1e-5
    )


def test_directions_and_quaternions_match_scipy():
    half_turns = Rotation.from_rotvec(np.pi * np.eye(3))
    reference = Rotation.concatenate([Rotation.random(500, rng=3), half_turns])
    matrix = reference.as_matrix().astype(np.float32)
    direction = r.to_direction(matrix)
    expected = reference.as_euler("YXZ", degrees=True) * [1, -1, 1]
    np.testing.assert_allclose(r.wrap(direction - expected), 0, atol=0.01)
    np.testing.assert_allclose(r.from_direction(direction), matrix, atol=1e-5)
    quaternion = r.to_quaternion(matrix)
    np.testing.assert_allclose(abs((quaternion * reference.as_quat()).sum(-1)), 1, atol=1e-5)
    assert (quaternion[:, 3] >= 0).all()
