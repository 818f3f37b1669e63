"""Halved copies of an image, and fixed-size windows cut from them.

Level k of the pyramid averages blocks of 2^k pixels. Warping from the level at which a face is about
the size of the net's input keeps large faces from aliasing. Windows also give the compiled nets one
input shape, whatever the size of the photo.

NumPy images go through OpenCV and are read only where needed; traced images go through XLA. Both do
the same float32 sums, so bytes and floats give the same angles: rounding to grey bytes would be faster,
but moves a profile's angles by tenths of a degree. Beyond its edge an image is black.
"""

from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, Shaped

from hpe_jax.arrays import Array, namespace

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in OpenCV's COLOR_RGB2GRAY
_STRIP_VALUES = 800_000  # converted at a time, so that the float copy stays in the CPU's cache


class Placement(NamedTuple):
    """Where a window lies: its pyramid level, and its top-left pixel (x, y) at that level."""

    level: Int[Array, "..."]
    origin: Int[Array, "... 2"]

    def to_window(self, points: Float[Array, "... n 2"]) -> Float[Array, "... n 2"]:
        return (points + 0.5) / self.pixel_size[..., None, None] - 0.5 - self._corner

    def to_image(self, points: Float[Array, "... n 2"]) -> Float[Array, "... n 2"]:
        return (points + self._corner + 0.5) * self.pixel_size[..., None, None] - 0.5

    @property
    def pixel_size(self) -> Float[Array, "..."]:
        """Image pixels across one window pixel."""
        return (1 << self.level).astype(np.float32)

    @property
    def _corner(self) -> Array:
        return self.origin[..., None, :].astype(np.float32)


def reduce(image: Shaped[Array, "h w c"], level: int, colour: bool = False) -> Float[Array, "y x k"]:
    """One level of an RGB or one-channel image's pyramid, in grey unless `colour` is set."""
    height, width, channels = image.shape
    rows = max(1, _STRIP_VALUES // (width * channels) >> level) << level
    if isinstance(image, np.ndarray) and height > rows:
        return np.concatenate([reduce(image[y : y + rows], level, colour) for y in range(0, height, rows)])
    image = image.astype(np.float32, copy=False)
    if channels == 3 and not colour:
        image = _grey(image)
    for _ in range(level):
        image = halve(image)
    return image.repeat(3, -1) if colour and channels == 1 else image


def halve(image: Float[Array, "h w c"]) -> Float[Array, "y x c"]:
    """The next level. An odd side is first padded with black."""
    height, width, channels = image.shape
    half_height, half_width = (height + 1) // 2, (width + 1) // 2
    odd = height % 2 or width % 2
    if isinstance(image, np.ndarray):
        if odd:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_CONSTANT)
        halved = cv2.resize(image, (half_width, half_height), interpolation=cv2.INTER_AREA)
        return halved.reshape(half_height, half_width, channels)
    if odd:
        image = jnp.pad(image, ((0, height % 2), (0, width % 2), (0, 0)))
    corners = (jax.lax.slice(image, (y, x, 0), image.shape, (2, 2, 1)) for y in (0, 1) for x in (0, 1))
    return sum(corners) / 4


def levels(image: Float[Array, "h w c"], count: int) -> list[Array]:
    """The image and its next `count - 1` halvings."""
    pyramid = [image]
    while len(pyramid) < count:
        pyramid.append(halve(pyramid[-1]))
    return pyramid


def cut_window(
    image: Shaped[np.ndarray, "h w c"], placement: Placement, out: Shaped[np.ndarray, "s s k"], rim: int = 0
) -> None:
    """Fills `out`, which starts black, with one window, leaving `rim` pixels unread on every side."""
    level, (x, y), far = int(placement.level), placement.origin.tolist(), len(out) - rim
    left, top = max(x + rim, 0), max(y + rim, 0)
    region = image[top << level : max(y + far, 0) << level, left << level : max(x + far, 0) << level]
    if region.size:
        patch = reduce(region, level, colour=out.shape[-1] == 3)
        out[top - y : top - y + patch.shape[0], left - x : left - x + patch.shape[1]] = patch


def gather_windows(
    pyramid: list[Array], placement: Placement, size: int, rim: Int[Array, "n"]
) -> Float[Array, "n s s k"]:
    """The traced twin of `cut_window`, for all the faces that share a pyramid."""
    pixels = jnp.concatenate([image.reshape(-1, image.shape[-1]) for image in pyramid])
    shapes = np.array([image.shape[:2] for image in pyramid], np.int32)
    starts = np.cumsum(shapes.prod(1)) - shapes.prod(1)
    height, width, start = jnp.asarray(np.c_[shapes, starts].T, jnp.int32)[:, placement.level, None]
    steps = np.arange(size, dtype=np.int32)
    x, y = placement.origin.T[..., None] + steps
    read = np.minimum(steps, steps[::-1]) >= rim[:, None]
    inside = (read & (y >= 0) & (y < height))[:, :, None] & (read & (x >= 0) & (x < width))[:, None]
    index = (start + y.clip(0, height - 1) * width)[:, :, None] + x.clip(0, width - 1)[:, None]
    return jnp.where(inside[..., None], pixels.at[index.astype(jnp.uint32)].get(mode="clip"), 0)


def _grey(image: Array) -> Array:
    if namespace(image) is np:
        return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
    return sum(weight * image[..., c, None] for c, weight in enumerate(_LUMA))
