"""An extended Kalman filter for one face: position, size and rotation, with their rates.

The state is a pytree, and `init` and `update` are pure, so the filter runs under `jit`, `vmap` and `scan`.
The rotation stays on SO(3): errors and rates are rotation vectors, folded in by the exponential map.

The six coordinates form two groups of three: (x, y, size) in percent of the face's size, and the rotation
in degrees. Noise is alike within a group, so each has one 2 × 2 covariance.

Both noises are learned. The measurement noise is what a notch filter leaves of the measurements, so that a
tremor does not pass for noise. The process noise grows once they spread further than that noise explains.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace, small_matmul
from hpe_jax.geometry import boxes, rotations

_NOISE_MEMORY_S = 6.0  # of the measurement noise, and of the place where the head rests
MAX_NOISE = 1.0  # the largest variance that is taken for noise
_FIRST_NOISE = 0.2  # a guess, which counts as one measurement
_SPREAD_MEMORY_S = 0.4
_STILL_SPREAD = 1.7  # the variance about the resting place, over the noise, that noise alone seldom reaches
_MAX_SPREAD = 5.0  # more is not remembered, so that the filter soon settles after a large movement
_STILL_PROCESS_NOISE, _MOVING_PROCESS_NOISE = 8.0, 6e5  # accelerations' densities, over the noise
COAST_S = 0.2  # the longest that a rate is extrapolated

# Filters of three successive steps. Each removes one frequency, and leaves white noise's variance as it is.
_NOTCHES = np.array([[1, -2 * np.cos(angle), 1] for angle in np.linspace(0, 0.8 * np.pi, 9)], np.float32)
_NOTCHES /= np.linalg.norm(np.diff(np.pad(_NOTCHES, ((0, 0), (1, 1)))), axis=1, keepdims=True)


class Pose(NamedTuple):
    place: Float[Array, "*batch 3"]  # the box's centre, and the logarithm of its longer side
    rotation: Float[Array, "*batch 3 3"]

    @classmethod
    def of(cls, box: Float[Array, "*batch 4"], rotation: Float[Array, "*batch 3 3"]) -> "Pose":
        xp = namespace(box)
        return cls(xp.concatenate([boxes.centre(box), xp.log(boxes.side(box))[..., None]], -1), rotation)

    def at(self, index: Array | slice) -> "Pose":
        return Pose(self.place[index], self.rotation[index])

    def plus(self, step: Float[Array, "*batch 2 3"]) -> "Pose":
        turn = rotations.from_rotation_vector(step[..., 1, :])
        return Pose(self.place + step[..., 0, :] * self._percent(), small_matmul(turn, self.rotation))

    def minus(self, other: "Pose") -> Float[Array, "*batch 2 3"]:
        """The step that takes `other` to this pose."""
        shift = (self.place - other.place) / other._percent()
        turn = rotations.to_rotation_vector(rotations.relative(self.rotation, other.rotation))
        return namespace(shift, turn).stack([shift, turn], -2)

    def _percent(self) -> Float[Array, "*batch 3"]:
        """One percent of the face's size, along each coordinate of its place."""
        return 0.01 * namespace(self.place).exp(self.place[..., 2:] * np.array([1, 1, 0], np.float32))


class Noise(NamedTuple):
    """What the measurements alone say of both noises."""

    steps: Float[Array, "*batch 3 2 3"]  # between the last four measurements, newest first
    count: Float[Array, "*batch"]  # of the steps so far
    power: Float[Array, "*batch notches 2"]  # the mean of `notched_power`
    excursion: Float[Array, "*batch 2 3"]  # of the last measurement from where the head rests
    spread: Float[Array, "*batch 2"]  # the excursion's recent variance, over the measurement noise


class Filter(NamedTuple):
    place: Float[Array, "*batch 3"]
    rotation: Float[Array, "*batch 3 3"]
    rate: Float[Array, "*batch 2 3"]  # a second
    covariance: Float[
        Array, "*batch 3 2"
    ]  # value with value, value with rate, rate with rate; over the noise
    measured: Pose  # the last measurement
    noise: Noise

    @property
    def pose(self) -> Pose:
        return Pose(self.place, self.rotation)


def init(box: Float[Array, "4"], rotation: Float[Array, "3 3"]) -> Filter:
    """A filter that has had this one measurement."""
    pose, zeros = Pose.of(box, rotation), np.zeros((3, 2, 3), np.float32)
    covariance = np.array([[1, 1], [0, 0], [1, 1]], np.float32)
    power = np.full((len(_NOTCHES), 2), _FIRST_NOISE, np.float32)
    noise = Noise(zeros, np.zeros((), np.float32), power, zeros[0], np.ones(2, np.float32))
    return Filter(*pose, zeros[0], covariance, pose, noise)


def predict(state: Filter, dt: Float[Array, ""] | float) -> Pose:
    """The pose expected `dt` seconds after the last measurement."""
    return state.pose.plus(state.rate * namespace(dt).minimum(dt, COAST_S))


def update(
    state: Filter, dt: Float[Array, ""] | float, box: Float[Array, "4"], rotation: Float[Array, "3 3"]
) -> Filter:
    """The state after a measurement that comes `dt` seconds after the last."""
    measured = Pose.of(box, rotation)
    noise, spread = _learn_noise(state.noise, dt, measured.minus(state.measured))
    process_noise = _STILL_PROCESS_NOISE + _MOVING_PROCESS_NOISE * jnp.maximum(spread - _STILL_SPREAD, 0) ** 2
    innovation = measured.minus(predict(state, dt))
    covariance = propagate(state.covariance, dt, jnp.minimum(process_noise, 1e9))
    gain, covariance = correct(covariance)
    pose = measured.plus((gain[0, :, None] - 1) * innovation)
    return Filter(*pose, state.rate + gain[1, :, None] * innovation, covariance, measured, noise)


def propagate(covariance: Float[Array, "3 *groups"], dt: Array, density: Array) -> Float[Array, "3 *groups"]:
    """The covariance `dt` seconds on, at constant velocity under white accelerations of this density."""
    value, cross, rate = covariance
    value += dt * (2 * cross + dt * rate) + density * dt**3 / 3
    cross += dt * rate + density * dt**2 / 2
    return jnp.stack([value, cross, rate + density * dt])


def correct(covariance: Float[Array, "3 *groups"]) -> tuple[Float[Array, "2 *groups"], Array]:
    """The gains of value and rate, and the covariance, after a measurement of the value with variance 1."""
    gain = covariance[:2] / (covariance[0] + 1)
    return gain, jnp.stack([*gain, jnp.maximum(covariance[2] - gain[1] * covariance[1], 0)])


def notched_power(steps: Float[Array, "*batch 3 2 3"]) -> Float[Array, "*batch notches 2"]:
    """The variance that each notch leaves of three steps. Averaged over time, the least is the noise."""
    left = (_NOTCHES[:, :, None, None] * steps[..., None, :, :, :]).sum(-3)
    return (left**2).mean(-1)


def _learn_noise(noise: Noise, dt: Array, step: Float[Array, "2 3"]) -> tuple[Noise, Float[Array, "2"]]:
    """The statistics after one more step, and the spread before it is capped."""
    steps, count = jnp.concatenate([step[None], noise.steps[:-1]]), noise.count + 1

    def share(memory_s: float) -> Array:
        """Of this measurement in a running mean."""
        return jnp.maximum(-jnp.expm1(-dt / memory_s), 1 / (count + 1))

    power = jnp.minimum(notched_power(steps), MAX_NOISE)
    power = noise.power + (power - noise.power) * share(_NOISE_MEMORY_S)
    variance = power.min(0) + 1e-6

    excursion = (1 - share(_NOISE_MEMORY_S)) * (noise.excursion + step)
    latest = (excursion**2).mean(-1) / variance
    spread = noise.spread + (latest - noise.spread) * share(_SPREAD_MEMORY_S)
    excursion *= jnp.sqrt(_MAX_SPREAD / jnp.maximum(latest, _MAX_SPREAD))[:, None]
    return Noise(steps, count, power, excursion, jnp.minimum(spread, _MAX_SPREAD)), spread
