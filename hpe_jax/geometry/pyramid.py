"""Halved copies of an image.

Level k of the pyramid averages blocks of 2^k pixels, and drops what is left over at the right and the
bottom. NumPy images go through OpenCV and traced ones through XLA. Both add up in float32, so bytes and
floats give the same angles. Rounding to grey bytes would move a profile's by tenths of a degree.
"""

import cv2
import jax
import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.arrays import Array, namespace

MISSING = np.float32(np.inf)  # stands for pixels beyond the image, whatever range its values have
_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601, as in OpenCV's COLOR_RGB2GRAY
_STRIP_VALUES = 250_000  # converted at a time, so that the float copy stays in the CPU's cache


class Pyramid:
    """An image's levels, in grey unless `colour` is set."""

    def __init__(self, image: Shaped[Array, "h w c"], colour: bool = False) -> None:
        self.image, self.colour = image, colour
        self._levels: dict[int, Array] = {}

    @classmethod
    def of(cls, image: "Shaped[Array, 'h w c'] | Pyramid", colour: bool) -> "Pyramid":
        """The pyramid itself if it is of the right kind, and else a new one."""
        if not isinstance(image, Pyramid):
            return cls(image, colour)
        return image if image.colour == colour else cls(image.image, colour)

    def make(self, level: int) -> Float[Array, "y x k"]:
        """A whole level, which is kept."""
        if level not in self._levels:
            self._levels[level] = self.region(level, slice(0, None), slice(0, None))
        return self._levels[level]

    def region(self, level: int, rows: slice, columns: slice) -> Float[Array, "y x k"]:
        """A part of one level, from the nearest level that exists. No more of that is read than is needed."""
        base = max((made for made in self._levels if made <= level), default=0)
        source, steps = ({0: self.image} | self._levels)[base], level - base
        return reduce(source[_finer(rows, steps), _finer(columns, steps)], steps, self.colour)


def reduce(image: Shaped[Array, "h w c"], level: int, colour: bool = False) -> Float[Array, "y x k"]:
    """One level of an RGB or one-channel image's pyramid, in grey unless `colour` is set."""
    height, width, channels = image.shape
    if not (height >> level and width >> level):
        return np.zeros((height >> level, width >> level, 3 if colour else 1), np.float32)
    is_greyed = channels == 3 and not colour
    if isinstance(image, np.ndarray):
        rows = max(1, _STRIP_VALUES // (width * channels) >> (0 if is_greyed else level))  # of the result
        if height >> level > rows:
            strips = np.split(image, range(rows << level, height, rows << level))
            return np.concatenate([reduce(strip, level, colour) for strip in strips])
        if is_greyed:
            return _grey_level(image, level)
    image = image.astype(np.float32, copy=False)
    image = _grey(image) if is_greyed else image
    for _ in range(level):
        image = halve(image)
    return image.repeat(3, -1) if colour and channels == 1 else image


def halve(image: Float[Array, "h w c"]) -> Float[Array, "y x c"]:
    """The next level."""
    height, width, channels = image.shape[0] // 2, image.shape[1] // 2, image.shape[2]
    if isinstance(image, np.ndarray):
        halved = cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        return halved.reshape(height, width, channels)
    limits = (2 * height, 2 * width, channels)
    a, b, c, d = (jax.lax.slice(image, (y, x, 0), limits, (2, 2, 1)) for y in (0, 1) for x in (0, 1))
    return (a + b + c + d) / 4


def fill_missing(images: Float[Array, "... h w c"]) -> Float[Array, "... h w c"]:
    """Each image with its darkest value in place of `MISSING`: black, in its own range of values."""
    xp = namespace(images)
    known = images < MISSING
    darkest = jax.lax.stop_gradient(images).min((-3, -2, -1), keepdims=True)
    return xp.where(known, images, xp.where(darkest < MISSING, darkest, 0))


def _finer(span: slice, steps: int) -> slice:
    return slice(span.start << steps, None if span.stop is None else span.stop << steps)


def _grey_level(image: Shaped[np.ndarray, "h w 3"], level: int) -> Float[np.ndarray, "y x 1"]:
    """Rows are added up first, so that few values have to be converted and weighed."""
    side = 1 << level
    image = image[: image.shape[0] // side * side, : image.shape[1] // side * side]
    sums = image[::side].astype(np.float32, order="C")
    for row in range(1, side):
        rows = image[row::side]
        cv2.accumulate(rows if rows.dtype == np.uint8 else rows.astype(np.float32, copy=False), sums)
    grey = cv2.cvtColor(sums, cv2.COLOR_RGB2GRAY)
    for _ in range(level):
        grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0]))
    return grey[..., None] * np.float32(1 / side)


def _grey(image: Array) -> Array:
    red, green, blue = (weight * image[..., c, None] for c, weight in enumerate(_LUMA))
    return red + green + blue
