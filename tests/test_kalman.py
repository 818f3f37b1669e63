import itertools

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


@jax.jit
def filtered(times, box, rotation):
    def step(state, measurement):
        return (state := kalman.update(state, *measurement)), state

    dt = jnp.diff(times, prepend=times[:1])
    return jax.lax.scan(step, kalman.init(box[0], rotation[0]), (dt, box, rotation))[1]


def forward(measured, times=TIMES):
    return np.asarray(filtered(times, BOX, measured).rotation)


def backward(measured, times=TIMES):
    return smoother.smoothed(times, kalman.Pose.of(BOX, measured)).rotation


def yawing(degrees):
    return Rotation.from_euler("y", np.asarray(degrees)[:, None], degrees=True).as_matrix().astype(np.float32)


def noisy(truth, deviation):
    noise = Rotation.from_rotvec(np.random.default_rng(0).normal(0, deviation, (COUNT, 3)), degrees=True)
    return (noise.as_matrix() @ truth).astype(np.float32)


def errors(estimate, truth):
    return np.asarray(rotations.to_rotation_vector(rotations.relative(estimate, truth)))


def rms(values):
    return np.sqrt((values**2).mean())


def test_the_covariance_follows_the_textbook_filter():
    covariance, dt, density = np.array([[2.0, 1.0], [1.0, 30.0]]), 0.05, 700.0
    gain, after = kalman.correct(kalman.propagate(jnp.array([2.0, 1, 30]), dt, density))

    transition = np.array([[1, dt], [0, 1]])
    process = density * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    covariance = transition @ covariance @ transition.T + process
    expected = covariance[0] / (covariance[0, 0] + 1)
    np.testing.assert_allclose(gain, expected, 1e-5)
    np.testing.assert_allclose(
        after, (covariance - np.outer(expected, covariance[0])).ravel()[[0, 1, 3]], 1e-5
    )


@pytest.mark.parametrize("deviation", [0.1, 0.25, 0.4])
def test_a_head_that_comes_to_rest_is_held_still(deviation):
    truth = yawing(np.minimum(TIMES, 1) * 40)
    assert rms(errors(forward(noisy(truth, deviation)), truth)[75:]) < min(deviation / 2, 0.15)


@pytest.mark.parametrize("method", [forward, backward])
@pytest.mark.parametrize("deviation", [0, 0.1, 0.25])
def test_swings_are_kept_without_lag(method, deviation):
    for amplitude, hertz in itertools.product([1, 3, 20], [0.5, 1, 2, 5, 7.5, 10]):
        wave = np.exp(2j * np.pi * hertz * TIMES)
        path = rotations.to_angles(method(noisy(yawing(amplitude * wave.imag), deviation)))[:, 1]
        response = 2j * (path / wave)[60:].mean() / amplitude
        assert 0.8 < abs(response) < 1.1, (amplitude, hertz)
        assert abs(np.angle(response)) / (2 * np.pi * hertz) < 0.5 / 30, (amplitude, hertz)


def test_a_steady_turn_through_180_degrees_is_followed_at_uneven_and_repeated_times():
    times = np.cumsum(np.random.default_rng(0).choice([0, 1, 1, 2, 4], COUNT) / 60).astype(np.float32)
    truth = yawing(60 * times)
    for method in (forward, backward):
        estimate = method(noisy(truth, 0.3), times)
        assert abs(errors(estimate, truth)[10:, 1].mean()) < 0.1 and rms(errors(estimate, truth)) < 0.35
        np.testing.assert_allclose(estimate[-1] @ estimate[-1].T, np.eye(3), atol=1e-5)


def test_the_next_place_is_predicted_from_real_time():
    state = filtered(TIMES, BOX + 90 * TIMES[:, None] * np.array([1, 0, 1, 0]), yawing(0 * TIMES))
    last = jax.tree.map(lambda field: field[-1], state)
    for dt in (1 / 30, 3 / 30):
        assert kalman.predict(last, dt).place[0] == pytest.approx(50 + 90 * (TIMES[-1] + dt), abs=0.1)


def test_faces_are_filtered_side_by_side_under_vmap():
    paths = np.stack([noisy(yawing(speed * TIMES), 0.2) for speed in (0, 30)])
    together = jax.vmap(filtered, (None, None, 0))(TIMES, BOX, paths).rotation
    np.testing.assert_allclose(together, [forward(path) for path in paths], atol=1e-4)


@pytest.mark.parametrize("deviation", [0.1, 0.4])
def test_the_backward_pass_lowers_the_error(deviation):
    truth = yawing(20 * np.sin(2 * TIMES) + 5 * np.sin(7 * TIMES) * (np.pi < TIMES))
    measured = noisy(truth, deviation)
    one_way, two_way = (rms(errors(method(measured), truth)[3:]) for method in (forward, backward))
    assert one_way < 1.02 * rms(errors(measured, truth)) and two_way < 0.7 * one_way
