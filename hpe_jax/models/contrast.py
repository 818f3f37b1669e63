"""Normalising a net's input, so that the gain and offset of an image's values do not matter."""

import jax
import jax.numpy as jnp
import numpy as np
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
    mean, square = _box_filter(jnp.stack([patches, patches * patches]).mean(-1))
    return (patches - mean[..., None]) * jax.lax.rsqrt(square - mean * mean + _FLOOR**2)[..., None]


def _box_filter(x: Float[Array, "... y x"]) -> Float[Array, "... y x"]:
    """Over 3 × 3 values, with the edges repeated. Matrix products need no code to be compiled."""
    down, across = map(_neighbours, x.shape[-2:])
    return jnp.einsum("...yx,Yy,Xx->...YX", x, down, across, precision="highest")


def _neighbours(size: int) -> Float[np.ndarray, "size size"]:
    nearest = (np.arange(size)[:, None] + [-1, 0, 1]).clip(0, size - 1)
    return np.eye(size, dtype=np.float32)[nearest].mean(1)
