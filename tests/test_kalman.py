import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hpe_jax.geometry import rotations
from hpe_jax.tracking import kalman, smoother

COUNT = 240
TIMES = np.arange(COUNT, dtype=np.float32) / 30
BOX = np.tile(np.array([0, 0, 100, 100], np.float32), (COUNT, 1))
SURE = np.zeros(COUNT, np.float32)
forward, both_ways = jax.jit(smoother.filtered), jax.jit(smoother.smoothed)


def yawing(degrees):
    return Rotation.from_euler("y", np.asarray(degrees)[:, None], degrees=True).as_matrix().astype(np.float32)


def noisy(truth, deviation):
    noise = Rotation.from_rotvec(np.random.default_rng(0).normal(0, deviation, (COUNT, 3)), degrees=True)
    return (noise.as_matrix() @ truth).astype(np.float32)


def errors(estimate, truth):
    return np.asarray(rotations.to_rotation_vector(rotations.relative(estimate, truth)))


def rms(values):
    return np.sqrt((values**2).mean())


def test_one_update_matches_the_textbook_filter():
    tuning = kalman.TUNING._replace(speed_gain=0.0, trend_gain=0.0, jump_gain=0.0)
    covariance, rate, dt, noise = np.array([[2.0, 1.0], [1.0, 30.0]]), 12.0, 0.05, 0.25
    state = kalman.init(BOX[0], np.eye(3, dtype=np.float32))._replace(
        rate=jnp.array([[0, 0, 0], [0, rate, 0]]),
        covariance=jnp.array([[2.0, 1, 30]] * 2),
        noise=jnp.full(2, noise),
    )
    state = jax.jit(kalman.update)(state, dt, BOX[0], yawing([3.0])[0], tuning=tuning)

    decay = np.exp(-dt / tuning.coast_s)
    transition = np.array([[1, tuning.coast_s * (1 - decay)], [0, decay]])
    mean, covariance = transition @ [0, rate], transition @ covariance @ transition.T
    gain = covariance[0] / (covariance[0, 0] + noise)
    expected = mean + gain * (3 - mean[0])
    assert [rotations.to_angles(state.rotation)[1], state.rate[1, 1]] == pytest.approx(expected, rel=1e-3)
    assert state.covariance[1] == pytest.approx(
        (covariance - np.outer(gain, covariance[0])).ravel()[[0, 1, 3]], rel=1e-3
    )


@pytest.mark.parametrize("deviation", [0.1, 0.25, 0.4])
def test_jitter_falls_to_a_third_once_the_head_comes_to_rest(deviation):
    truth = yawing(np.minimum(TIMES, 1) * 40)
    left = rms(errors(forward(TIMES, BOX, noisy(truth, deviation), SURE).rotation, truth)[75:])
    assert left < min(deviation / 3, 0.15)


def test_a_steady_turn_through_180_degrees_lags_by_under_a_frame_at_any_frame_times():
    times = np.cumsum(np.random.default_rng(0).choice([1, 1, 2, 4], COUNT) / 60).astype(np.float32)
    truth = yawing(60 * times)
    state = forward(times, BOX, noisy(truth, 0.3), SURE)
    assert abs(errors(state.rotation, truth)[10:, 1].mean()) < 60 / 60
    np.testing.assert_allclose(state.rotation[-1] @ state.rotation[-1].T, np.eye(3), atol=1e-5)


def test_the_next_crop_is_predicted_from_real_time():
    state = forward(TIMES, BOX + 90 * TIMES[:, None] * np.array([1, 0, 1, 0]), yawing(SURE), SURE)
    last = jax.tree.map(lambda field: field[-1], state)
    for dt in (1 / 30, 3 / 30):
        assert kalman.predict_place(last, dt)[0] == pytest.approx(
            50 + 90 * (TIMES[-1] + dt), abs=0.2 * 90 * dt
        )


def test_the_backward_pass_removes_the_lag():
    truth = yawing(3 * TIMES)
    measured = noisy(truth, 0.4)
    one_way = errors(forward(TIMES, BOX, measured, SURE).rotation, truth)[30:-30, 1]
    two_way = errors(both_ways(TIMES, BOX, measured, SURE, COUNT)[1], truth)[30:-30, 1]
    assert abs(two_way.mean()) < abs(one_way.mean()) / 3 and rms(two_way) < rms(one_way)
