"""What cameras and clutter do to a picture: blur, light, noise and things in the way."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from hpe_jax.arrays import Array


def degrade(key: Array, image: Float[Array, "s s c"], config: ConfigDict) -> Float[Array, "s s c"]:
    """Random blur, lighting and noise, on pixels from 0 to 255."""
    blur_key, light_key, noise_key = jax.random.split(key, 3)
    image = _blur(blur_key, image, config.blur * len(image))
    if config.lighting:
        image = _add_noise(noise_key, _relight(light_key, image))
    return image.clip(0, 255)


def occlude(key: Array, image: Float[Array, "s s c"], chance: float) -> Float[Array, "s s c"]:
    """With that chance, a blob like a hand or a cup; with half of it, a thin bar."""
    u = jax.random.uniform(key, (13,))
    x, y = _grid(len(image))

    def frame(centre_x: Array, centre_y: Array, turn: Array) -> tuple[Array, Array]:
        cos, sin = jnp.cos(jnp.pi * turn), jnp.sin(jnp.pi * turn)
        return cos * (x - centre_x) + sin * (y - centre_y), cos * (y - centre_y) - sin * (x - centre_x)

    along, across = frame(1.2 * u[0] - 0.6, 1.2 * u[1] - 0.5, u[2])
    blob = ((along / (0.15 + 0.45 * u[3])) ** 4 + (across / (0.08 + 0.22 * u[4])) ** 4 < 1) & (u[5] < chance)
    _, across = frame(u[6] - 0.5, u[7] - 0.5, u[8])
    bar = (abs(across) < 0.006 + 0.03 * u[9] ** 2) & (u[10] < chance / 2)
    # The picture's own surroundings, moved to the middle, make a texture with no face in it.
    texture = jnp.roll(image, len(image) // 2, (0, 1))
    filling = u[11] * texture + (1 - u[11]) * 255 * u[12]
    return jnp.where(bar, 255 * u[0], jnp.where(blob, filling, image))


def _blur(key: Array, image: Array, max_blur: float) -> Array:
    u = jax.random.uniform(key, (4,))
    sigma = jnp.where(u[0] < 0.4, 0.3 + (max_blur - 0.3) * u[1] ** 2, 0.2) * (0.75 + 0.5 * u[2:])
    steps = np.arange(len(image), dtype=np.float32)

    def smoothing(sigma: Array) -> Array:
        """A matrix that applies the biweight kernel, which is near a Gaussian and cheaper."""
        kernel = jnp.maximum(1 - (steps[:, None] - steps) ** 2 / (7 * sigma**2), 0) ** 2
        return kernel / (jnp.maximum(1 - (steps - len(steps) // 2) ** 2 / (7 * sigma**2), 0) ** 2).sum()

    return (smoothing(sigma[0]) @ image.transpose(2, 0, 1) @ smoothing(sigma[1])).transpose(1, 2, 0)


def _relight(key: Array, image: Array) -> Array:
    n = jax.random.normal(key, (5,))
    x, y = _grid(len(image))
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


def _grid(size: int) -> tuple[np.ndarray, np.ndarray]:
    steps = np.linspace(-1, 1, size, dtype=np.float32)
    return steps[None, :, None], steps[:, None, None]
