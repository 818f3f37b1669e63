"""Fixed-size windows round ROIs, cut from the pyramid level at which a face is about as large as a crop.

Warping a crop from that level keeps large faces from aliasing, and a window gives the compiled nets one
input shape whatever the size of the photo. `cut_window` and `gather_windows` read the same pixels.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from hpe_jax.arrays import Array, namespace
from hpe_jax.geometry.pyramid import MISSING, Pyramid
from hpe_jax.geometry.roi import Roi

WINDOW_MARGIN = 2  # a window's side over the crop's, in pixels
MAX_STRIDE = 1.7  # window pixels between crop pixels; past this the next level is used
REACH = 0.884  # how far from an ROI's centre pixels are read, over its size
_LEVELS = 10  # enough for a face of 30,000 pixels


class Placement(NamedTuple):
    """Where a window lies in the pyramid."""

    level: Int[Array, "..."]
    origin: Int[Array, "... 2"]  # its top-left pixel (x, y), at that level
    rim: Int[Array, "..."]  # pixels left unread on every side

    @property
    def pixel_size(self) -> Float[Array, "..."]:
        """Image pixels across one window pixel."""
        return (1 << self.level).astype(np.float32)

    def to_window(self, roi: Roi) -> Roi:
        """An ROI of the image, in the window's pixels."""
        centre = (roi.centre + 0.5) / self.pixel_size[..., None] - 0.5 - self.origin.astype(np.float32)
        return Roi(centre, roi.size / self.pixel_size, roi.angle)


def place_window(roi: Roi, crop_size: int, margin: float) -> Placement:
    """The window for a crop of `crop_size` pixels that is `margin` times as wide as the ROI."""
    xp, half = namespace(roi.centre, roi.size), WINDOW_MARGIN * crop_size // 2
    level = (roi.size[..., None] > _size_limits(crop_size, margin)).sum(-1, dtype=np.int32)
    pixel_size = (1 << level).astype(np.float32)
    origin = xp.floor(roi.centre / pixel_size[..., None]).astype(np.int32) - half
    rim = xp.maximum(half - 3 - REACH * roi.size / pixel_size, 0).astype(np.int32)
    return Placement(level, origin, rim)


def cut_window(
    pyramid: Pyramid, level: int, origin: list[int], rim: int, out: Float[np.ndarray, "s s k"]
) -> None:
    """Writes one window of a NumPy image into `out`. What is not read is left as it is."""
    (x, y), far = origin, len(out) - rim
    left, top = max(x + rim, 0), max(y + rim, 0)
    patch = pyramid.region(level, slice(top, max(y + far, 0)), slice(left, max(x + far, 0)))
    out[top - y : top - y + patch.shape[0], left - x : left - x + patch.shape[1]] = patch


class FlatPyramid(NamedTuple):
    """Every level of a traced image in one array, so that one gather can read from any of them."""

    pixels: Float[Array, "pixels k"]
    layout: Int[np.ndarray, "3 levels"]  # each level's height, width and first pixel

    @classmethod
    def of(cls, pyramid: Pyramid) -> "FlatPyramid":
        levels = [pyramid.make(level) for level in range(_LEVELS)]
        height, width = np.array([image.shape[:2] for image in levels], np.int32).T
        start = np.cumsum(height * width, dtype=np.int32) - height * width
        pixels = jnp.concatenate([image.reshape(-1, image.shape[-1]) for image in levels if image.size])
        return cls(pixels, np.stack([height, width, start]))


def gather_windows(pyramid: FlatPyramid, placement: Placement, size: int) -> Float[Array, "n s s k"]:
    """The windows of a traced image, with `MISSING` for what is not read."""
    height, width, start = jnp.asarray(pyramid.layout)[:, placement.level, None]
    steps = np.arange(size, dtype=np.int32)
    x, y = (placement.origin[:, axis, None] + steps for axis in (0, 1))
    read = np.minimum(steps, steps[::-1]) >= placement.rim[:, None]
    inside = (read & (y >= 0) & (y < height))[:, :, None] & (read & (x >= 0) & (x < width))[:, None]
    index = jnp.where(inside, (start + y * width)[:, :, None] + x[:, None], 0).astype(jnp.uint32)
    return jnp.where(inside[..., None], pyramid.pixels.at[index].get(mode="clip"), MISSING)


@functools.cache
def _size_limits(crop_size: int, margin: float) -> Float[np.ndarray, "levels"]:
    """The largest ROI that each level serves."""
    return (crop_size * MAX_STRIDE / margin * 2.0 ** np.arange(_LEVELS - 1)).astype(np.float32)
