"""Normalising a net's input, so that the gain and offset of an image's values do not matter."""

import jax
import jax.numpy as jnp
from jaxtyping import Float

from hpe_jax.arrays import Array

_ROUNDING = 1e-4  # a deviation this small beside the mean is float32's own, as in a blank image
_FLOOR = 0.05  # local deviations under this share of the whole image's are noise, and are not raised further


def standardise(images: Float[Array, "b y x c"]) -> Float[Array, "b y x c"]:
    """Each image with mean 0 and deviation 1."""
    mean = images.mean((1, 2, 3), keepdims=True)
    centred = images - mean
    variance = (centred * centred).mean((1, 2, 3), keepdims=True)
    return centred * jax.lax.rsqrt(variance + (_ROUNDING * mean) ** 2 + 1e-20)


def stretch(images: Float[Array, "b y x c"]) -> Float[Array, "b y x c"]:
    """Each image from 0 at its darkest to 1 at its brightest."""
    darkest, brightest = images.min((1, 2, 3), keepdims=True), images.max((1, 2, 3), keepdims=True)
    return jnp.maximum(images - darkest, 0) / (brightest - darkest + _ROUNDING * abs(brightest) + 1e-20)


def normalise_locally(patches: Float[Array, "b y x c"]) -> Float[Array, "b y x c"]:
    """Local contrast normalisation of standardised images, over 3 × 3 patches. It lifts a face in shadow."""
    mean = _box_filter(patches.mean(-1))
    variance = _box_filter((patches * patches).mean(-1)) - mean * mean
    return (patches - mean[..., None]) * jax.lax.rsqrt(variance + _FLOOR**2)[..., None]


def _box_filter(x: Float[Array, "b y x"]) -> Float[Array, "b y x"]:
    x = jnp.concatenate([x[:, :1], x, x[:, -1:]], 1)
    x = x[:, :-2] + x[:, 1:-1] + x[:, 2:]
    x = jnp.concatenate([x[..., :1], x, x[..., -1:]], 2)
    return (x[..., :-2] + x[..., 1:-1] + x[..., 2:]) / 9
