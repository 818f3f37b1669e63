"""What cameras do to a picture: blur, light and noise."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.geometry import boxes

BLURRED = 0.4  # the share of images that are blurred


def sometimes(
    key: Array, chance: float, corrupt: Callable[..., Array], image: Array, *more: Array | float
) -> Array:
    """With that chance, `corrupt(key, image, *more)`. Outside `vmap`, the other images cost nothing."""
    if not chance:
        return image
    coin_key, key = jax.random.split(key)
    return jax.lax.cond(
        jax.random.bernoulli(coin_key, chance), lambda: corrupt(key, image, *more), lambda: image
    )


def expose(key: Array, image: Float[Array, "s s c"], lighting: bool) -> Float[Array, "s s c"]:
    """Pixels from 0 to 255, under random light and noise if `lighting` is set."""
    light_key, noise_key = jax.random.split(key)
    if lighting:
        image = _add_noise(noise_key, _relight(light_key, image))
    return image.clip(0, 255).round()


def backlight(key: Array, image: Float[Array, "s s c"], box: Float[Array, "4"]) -> Float[Array, "s s c"]:
    """An oval round the head goes dark, and what lies beyond it goes bright."""
    u, steps = jax.random.uniform(key, (6,)), np.arange(len(image), dtype=np.float32)
    size = boxes.side(box)
    middle = boxes.centre(box) + size * (0.24 * u[:2] - np.array([0.12, 0.22], np.float32))
    x, y = (
        (steps - middle[0]) / (size * (0.48 + 0.25 * u[2])),
        (steps - middle[1]) / (size * (0.65 + 0.3 * u[3])),
    )
    inside = (6 * (1.1 - x[None, :, None] ** 2 - y[:, None, None] ** 2)).clip(0, 1)
    dark, bright = image * (0.08 + 0.4 * u[4] ** 2), image + (255 - image) * jnp.minimum(0.4 + u[5], 0.97)
    return bright + inside * (dark - bright)


def blur(key: Array, image: Float[Array, "s s c"], max_blur: Array) -> Float[Array, "s s c"]:
    """A blur with a deviation of up to `max_blur` pixels."""
    u = jax.random.uniform(key, (3,))
    sigma = (0.3 + (max_blur - 0.3) * u[0] ** 2) * (0.75 + 0.5 * u[1:])
    steps = np.arange(len(image), dtype=np.float32)

    def smoothing(sigma: Array) -> Array:
        """A matrix that applies the biweight kernel, which is near a Gaussian and cheaper."""
        kernel = jnp.maximum(1 - (steps[:, None] - steps) ** 2 / (7 * sigma**2), 0) ** 2
        return kernel / (jnp.maximum(1 - (steps - len(steps) // 2) ** 2 / (7 * sigma**2), 0) ** 2).sum()

    return (smoothing(sigma[0]) @ image.transpose(2, 0, 1) @ smoothing(sigma[1])).transpose(1, 2, 0)


def _relight(key: Array, image: Array) -> Array:
    n = jax.random.normal(key, (5,))
    x, y = unit_grid(len(image))
    shading = 0.25 * (n[0] * x + n[1] * y) + 0.3 * n[2] - 0.1
    lit = jnp.minimum(jnp.exp(jnp.exp(0.3 * n[3]) * jnp.log((image + 0.5) / 255.5) + shading), 1)
    haze = (0.3 * n[4] - 0.2).clip(0, 0.6)
    return 255 * (lit * (1 - haze) + haze / 2)


def _add_noise(key: Array, image: Array) -> Array:
    """Slices one fixed field, since drawing each pixel's noise would cost as much as the net."""
    u, size = jax.random.uniform(key, (2,)), image.size
    field = np.random.default_rng(0).standard_normal(3 * size, np.float32)
    noise = jax.lax.dynamic_slice(field, [(2 * size * u[0]).astype(int)], [size]).reshape(image.shape)
    return image + 12 * u[1] ** 4 * noise


def unit_grid(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's x and y, from -1 to 1."""
    steps = np.linspace(-1, 1, size, dtype=np.float32)
    return steps[None, :, None], steps[:, None, None]
