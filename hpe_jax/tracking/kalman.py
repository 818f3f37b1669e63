"""An extended Kalman filter for one face: position, size and rotation, with their rates.

The state is a pytree, and `init` and `update` are pure, so the filter runs under `scan` and `vmap`.
The rotation stays on SO(3): errors and rates are rotation vectors, folded in by the exponential map.

Its six coordinates form two groups of three. The box's (x, y, size) are in percent of the face's
size, and the rotation's are in degrees. Noise is alike within a group, so each has one 2 × 2 covariance.

A head is still for seconds, then turns in a fraction of one, and no fixed process noise suits both.
It therefore grows with the speed, and with innovations that are large or keep to one side. The
measurement noise differs tenfold between cameras, so each filter learns its own.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace, small_matmul
from hpe_jax.geometry import boxes, rotations


class Tuning(NamedTuple):
    """`benchmarks/smoothing.py --tune` fits these to BIWI's motion."""

    speed_gain: float = 1600.0  # the three gains scale the process noise
    trend_gain: float = 9200.0
    jump_gain: float = 490000.0
    jump: float = 13.0  # the squared innovation, over the noise, that noise alone seldom reaches
    pace_s: float = 0.081  # how long rates are remembered
    pace_floor: float = 1.0  # the pace that counts as moving, in deviations of the noise a second
    trend_s: float = 0.1  # how long innovations are remembered
    coast_s: float = 0.074  # how long a rate of turn lasts unobserved
    noise_floor: float = 0.11  # the least deviation of the measurement noise that it will believe
    noise_rise: float = 0.12  # the most that its logarithm changes in a frame
    noise_fall: float = 0.047


TUNING = Tuning()
_PLACE_COAST_S = 0.5  # a walker keeps going far longer than a head keeps turning
_NOISE_CEILING = 1.0
_START_RATE = 10.0  # the deviation of a new face's rates, a second
_SURE_DEG = 8.0  # past this expected error, as under a hand, a measurement counts for less


class Filter(NamedTuple):
    place: Float[Array, "... 3"]  # the box's centre, and the logarithm of its longer side
    rotation: Float[Array, "... 3 3"]
    rate: Float[Array, "... 2 3"]
    covariance: Float[Array, "... 2 3"]  # of value with value, value with rate, and rate with rate
    pace: Float[Array, "... 2 3"]  # the recent mean rate, which noise alone does not raise
    trend: Float[Array, "... 2 3"]  # the recent mean innovation
    residual: Float[Array, "... 2 3"]  # the last measurement less the state
    noise: Float[Array, "... 2"]  # the measurements' variance


def place_of(box: Float[Array, "... 4"]) -> Float[Array, "... 3"]:
    xp = namespace(box)
    return xp.concatenate([boxes.centre(box), xp.log(boxes.side(box))[..., None]], -1)


def box_of(place: Float[Array, "... 3"]) -> Float[Array, "... 4"]:
    return boxes.from_centre(place[..., :2], namespace(place).exp(place[..., 2:]))


def init(box: Float[Array, "4"], rotation: Float[Array, "3 3"]) -> Filter:
    """A filter that takes its first measurement as it comes."""
    zeros = np.zeros((2, 3), np.float32)
    covariance = zeros + np.array([1e3, 0, _START_RATE**2], np.float32)
    return Filter(
        place_of(box), rotation, zeros, covariance, zeros, zeros, zeros, zeros[:, 0] + _NOISE_CEILING**2
    )


def predict_place(state: Filter, dt: Float[Array, ""]) -> Float[Array, "3"]:
    return _moved(state.place, state.rate[0] * _reach(dt, _PLACE_COAST_S))


def predict(state: Filter, dt: Float[Array, ""], tuning: Tuning = TUNING) -> Filter:
    """The state `dt` seconds on. `update` adds the process noise, which depends on the measurement."""
    coast = jnp.array([_PLACE_COAST_S, tuning.coast_s])
    reach, decay = _reach(dt, coast), jnp.exp(-dt / coast)
    vv, vr, rr = state.covariance.T
    covariance = jnp.stack([vv + reach * (2 * vr + reach * rr), decay * (vr + reach * rr), decay**2 * rr], -1)
    rotation = _turned(state.rotation, state.rate[1] * reach[1])
    return Filter(predict_place(state, dt), rotation, state.rate * decay[:, None], covariance, *state[4:])


def update(
    state: Filter,
    dt: Float[Array, ""],
    box: Float[Array, "4"],
    rotation: Float[Array, "3 3"],
    error_deg: Float[Array, ""] = 0.0,
    tuning: Tuning = TUNING,
) -> Filter:
    """The state after a measurement that comes `dt` seconds after the last."""
    prior = predict(state, dt, tuning)
    noise = prior.noise * jnp.maximum(error_deg / _SURE_DEG, 1) ** 2
    shift = (place_of(box) - prior.place) / _percent(prior.place)
    innovation = jnp.stack(
        [shift, rotations.to_rotation_vector(rotations.relative(rotation, prior.rotation))]
    )
    trend = innovation + (prior.trend - innovation) * jnp.exp(-dt / tuning.trend_s)

    drift, jump = (trend**2).mean(-1) / noise, (innovation**2).mean(-1) / noise
    restless = tuning.trend_gain * drift * (drift / (1 + drift)) ** 3
    restless += tuning.jump_gain * jnp.maximum(jump - tuning.jump, 0)
    speed = (prior.pace**2).mean(-1) / noise
    density = noise * (restless + tuning.speed_gain * speed * (speed / (speed + tuning.pace_floor**2)) ** 2)
    vv, vr, rr = prior.covariance.T + density * jnp.stack([dt**3 / 3, dt**2 / 2, dt])[:, None]

    value_gain, rate_gain = vv / (vv + noise), vr / (vv + noise)
    correction, rate = value_gain[:, None] * innovation, prior.rate + rate_gain[:, None] * innovation
    return Filter(
        _moved(prior.place, correction[0]),
        rotations.from_two_axes(
            _turned(prior.rotation, correction[1]).T[:2].ravel()
        ),  # sheds rounding errors
        rate,
        jnp.stack([noise * value_gain, noise * rate_gain, jnp.maximum(rr - rate_gain * vr, 0)], -1),
        rate + (prior.pace - rate) * jnp.exp(-dt / tuning.pace_s),
        trend,
        innovation - correction,
        _learned_noise(prior.noise, innovation - prior.residual, tuning),
    )


def _learned_noise(noise: Array, wobble: Float[Array, "2 3"], tuning: Tuning) -> Array:
    """Steps towards the variance of `wobble`, the unforeseen change between two measurements."""
    ratio = (wobble**2).mean(-1) / (2 * noise)
    step = jnp.tanh(jnp.log(ratio + 1e-6))
    noise = noise * jnp.exp(2 * step * jnp.where(step > 0, tuning.noise_rise, tuning.noise_fall))
    return noise.clip(tuning.noise_floor**2, _NOISE_CEILING**2)


def _reach(dt: Array, coast_s: Array) -> Array:
    """How far a decaying rate of 1 carries in `dt`."""
    return -coast_s * namespace(dt, coast_s).expm1(-dt / coast_s)


def _percent(place: Array) -> Array:
    """One percent of the face's size, along each coordinate of its place."""
    return 0.01 * namespace(place).exp(place[2] * np.array([1, 1, 0], np.float32))


def _moved(place: Array, percent: Array) -> Array:
    return place + percent * _percent(place)


def _turned(rotation: Array, vector: Array) -> Array:
    return small_matmul(rotations.from_rotation_vector(vector), rotation)
