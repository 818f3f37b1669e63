"""The bilinear warp behind cropping, the spatial transformer, anchors and augmentation.

An affine matrix, 2 × 3, takes crop coordinates, which run from -1 to 1, to the pixels of a window.
Rotations and mirrorings change the matrix, so the pixels are resampled only once.
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace, small_matmul
from hpe_jax.geometry import rotations


def warp(
    image: Float[Array, "... h w c"], affine: Float[Array, "... 2 3"], size: int, patch: int = 1
) -> Array:
    """Samples a `size` × `size` crop. Beyond the image, its edge goes on.

    The result is laid out as by `to_patches`, at no cost.
    """
    *batch, height, width, channels = image.shape
    steps = (np.arange(size, dtype=np.float32) + 0.5) * (2 / size) - 1
    u, v = (to_patches(grid[..., None], patch).ravel() for grid in np.meshgrid(steps, steps))
    x, y = (row[0] * u + row[1] * v + row[2] for row in jnp.moveaxis(affine, (-2, -1), (0, 1))[..., None])
    x, y = x.clip(0, width - 1), y.clip(0, height - 1)
    left, top = jnp.minimum(jnp.floor(x), width - 2), jnp.minimum(jnp.floor(y), height - 2)

    # One flat index for the whole batch: XLA gathers several times faster with it than under `vmap`.
    first = jnp.arange(math.prod(batch), dtype=np.uint32).reshape(*batch, 1) * (height * width)
    index = first + top.astype(jnp.uint32) * width + left.astype(jnp.uint32)
    pixels = jnp.asarray(image).reshape(-1, channels)

    def along_row(start: Array) -> Array:
        a, b = (pixels.at[start + step].get(mode="clip") for step in (0, 1))
        return a + (b - a) * (x - left)[..., None]

    upper, lower = along_row(index), along_row(index + width)
    crop = upper + (lower - upper) * (y - top)[..., None]
    return crop.reshape(*batch, size // patch, size // patch, -1)


def to_patches(image: Float[Array, "... h w c"], patch: int) -> Float[Array, "... y x k"]:
    """Each `patch` × `patch` block of pixels as the channels of one."""
    *batch, height, width, _ = image.shape
    blocks = image.reshape(*batch, height // patch, patch, width // patch, -1).swapaxes(-3, -2)
    return blocks.reshape(*batch, height // patch, width // patch, -1)


def rotated(affine: Float[Array, "... 2 3"], angle: Float[Array, "..."]) -> Float[Array, "... 2 3"]:
    """The matrix whose crop is turned clockwise by `angle` degrees."""
    return small_matmul(affine, rotations.about_axis(2, -angle))


def halved(affine: Float[Array, "... 2 3"]) -> Float[Array, "... 2 3"]:
    """The same crop, from the window's next pyramid level."""
    return affine / 2 - np.array([0, 0, 0.25], np.float32)


def mirrored(affine: Float[Array, "... 2 3"]) -> Float[Array, "... 2 3"]:
    return affine * np.array([-1, 1, 1], np.float32)


def compose(outer: Float[Array, "... 2 3"], inner: Float[Array, "... 2 3"]) -> Float[Array, "... 2 3"]:
    """The matrix that takes `inner` of the crop that `outer` gives."""
    return small_matmul(outer[..., :2], inner) + outer * np.array([0, 0, 1], np.float32)


def from_crop(affine: Float[Array, "... 2 3"], points: Float[Array, "... n 2"]) -> Float[Array, "... n 2"]:
    return small_matmul(points, affine[..., :2].swapaxes(-1, -2)) + affine[..., None, :, 2]


def to_crop(affine: Float[Array, "... 2 3"], points: Float[Array, "... n 2"]) -> Float[Array, "... n 2"]:
    """The inverse of `from_crop`, for matrices that scale both axes alike."""
    return (
        small_matmul(points - affine[..., None, :, 2], affine[..., :2])
        / scale_of(affine)[..., None, None] ** 2
    )


def scale_of(affine: Float[Array, "... 2 3"]) -> Float[Array, "..."]:
    """Window pixels in one unit of the crop."""
    return namespace(affine).hypot(affine[..., 0, 0], affine[..., 1, 0])
