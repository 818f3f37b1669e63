"""The bilinear warp behind cropping, the spatial transformer, anchors and augmentation.

A *view* is a 2 × 3 matrix from crop coordinates, which run from -1 to 1, to the pixels of a window.
Turns and mirrorings change the view, so the pixels are resampled only once.
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from hpe_jax.arrays import Array, namespace, small_matmul
from hpe_jax.geometry import boxes, rotations
from hpe_jax.geometry.pyramid import Placement

CROP_MARGIN = 1.25  # a crop's side over the longer side of the face's box
WINDOW_MARGIN = 2  # a window's side over the crop's, in pixels
LEVELS = 10  # enough for a face of 40,000 pixels
_MAX_STRIDE = 1.7  # window pixels between crop pixels; past this the next level is used
_LEVEL_LIMITS = (_MAX_STRIDE / CROP_MARGIN * 2.0 ** np.arange(LEVELS - 1)).astype(np.float32)


def warp(image: Float[Array, "... h w c"], view: Float[Array, "... 2 3"], size: int, patch: int = 1) -> Array:
    """Samples a `size` × `size` crop. Beyond the image, its edge goes on.

    The result is laid out as by `to_patches`, at no cost.
    """
    *batch, height, width, channels = image.shape
    steps = (np.arange(size, dtype=np.float32) + 0.5) * (2 / size) - 1
    u, v = (to_patches(grid[..., None], patch).ravel() for grid in np.meshgrid(steps, steps))
    x, y = (row[0] * u + row[1] * v + row[2] for row in jnp.moveaxis(view, (-2, -1), (0, 1))[..., None])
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


def place_window(box: Float[Array, "... 4"], crop_size: int) -> Placement:
    """The window from which a box's crop can be warped, at any turn, without aliasing."""
    xp = namespace(box)
    level = (boxes.side(box)[..., None] > crop_size * _LEVEL_LIMITS).sum(-1, dtype=np.int32)
    middle = xp.floor(boxes.centre(box) / (1 << level)[..., None].astype(np.float32)).astype(np.int32)
    return Placement(level, middle - WINDOW_MARGIN * crop_size // 2)


def box_in_window(box: Float[Array, "... 4"], placement: Placement) -> Float[Array, "... 4"]:
    return placement.to_window(box.reshape(*box.shape[:-1], 2, 2)).reshape(box.shape)


def view_of(box: Float[Array, "... 4"], margin: float = CROP_MARGIN) -> Float[Array, "... 2 3"]:
    """The upright square view round a box."""
    linear = (boxes.side(box) * margin / 2)[..., None, None] * np.eye(2, dtype=np.float32)
    return namespace(box).concatenate([linear, boxes.centre(box)[..., None]], -1)


def turn_view(view: Float[Array, "... 2 3"], angle: Float[Array, "..."]) -> Float[Array, "... 2 3"]:
    """The view whose crop is turned clockwise by `angle` degrees."""
    return small_matmul(view, rotations.about_axis(2, -angle))


def halve_view(view: Float[Array, "... 2 3"]) -> Float[Array, "... 2 3"]:
    """The same view of the window's next pyramid level."""
    return view / 2 - np.array([0, 0, 0.25], np.float32)


def mirror_view(view: Float[Array, "... 2 3"]) -> Float[Array, "... 2 3"]:
    return view * np.array([-1, 1, 1], np.float32)


def compose(outer: Float[Array, "... 2 3"], inner: Float[Array, "... 2 3"]) -> Float[Array, "... 2 3"]:
    """The view that takes `inner` of the crop that `outer` gives."""
    return small_matmul(outer[..., :2], inner) + outer * np.array([0, 0, 1], np.float32)


def from_crop(view: Float[Array, "... 2 3"], points: Float[Array, "... n 2"]) -> Float[Array, "... n 2"]:
    return small_matmul(points, view[..., :2].swapaxes(-1, -2)) + view[..., None, :, 2]


def to_crop(view: Float[Array, "... 2 3"], points: Float[Array, "... n 2"]) -> Float[Array, "... n 2"]:
    """The inverse of `from_crop`, for views that scale both axes alike."""
    return small_matmul(points - view[..., None, :, 2], view[..., :2]) / scale_of(view)[..., None, None] ** 2


def scale_of(view: Float[Array, "... 2 3"]) -> Float[Array, "..."]:
    """Window pixels in one unit of the crop."""
    return namespace(view).hypot(view[..., 0, 0], view[..., 1, 0])


def unused_rim(box: Float[Array, "... 4"], placement: Placement, crop_size: int) -> Int[Array, "..."]:
    """The pixels round the edge of a box's window that stay black, as its crop reaches them at no turn."""
    reach = boxes.side(box) * (CROP_MARGIN / math.sqrt(2)) / placement.pixel_size
    return namespace(box).maximum(WINDOW_MARGIN * crop_size // 2 - 3 - reach, 0).astype(np.int32)
