"""Synthetic occluders: clutter, what people wear, and the picture's edge."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.geometry import boxes, landmarks, rotations, warp, windows
from hpe_jax.training.photometric import unit_grid

_MASKED = np.r_[2:15, 29, 30]  # the landmarks that a face mask covers
_EYES = (np.r_[36:42], np.r_[42:48])


def clutter(key: Array, image: Float[Array, "s s c"], face_size: Array | float) -> Float[Array, "s s c"]:
    """A blob like a hand or a cup, a thin bar, or both."""
    u = jax.random.uniform(key, (12,))
    x, y = (0.625 * len(image) / face_size * axis for axis in unit_grid(len(image)))
    along, across = _turned(x - 1.2 * u[0] + 0.6, y - 1.2 * u[1] + 0.5, -180 * u[2])
    blob = ((along / (0.15 + 0.45 * u[3])) ** 4 + (across / (0.08 + 0.22 * u[4])) ** 4 < 1) & (u[5] < 0.75)
    _, across = _turned(x - u[6] + 0.5, y - u[7] + 0.5, -180 * u[8])
    bar = (abs(across) < 0.006 + 0.03 * u[9] ** 2) & (u[5] > 0.6)
    # The picture's own surroundings, moved to the middle, make a texture with no face in it.
    texture = jnp.roll(image, len(image) // 2, (0, 1))
    filling = u[11] * texture + (1 - u[11]) * 255 * u[10]
    return jnp.where(bar, 255 * u[0], jnp.where(blob, filling, image))


def worn(
    key: Array, image: Float[Array, "s s c"], points: Float[Array, "68 3"], rotation: Array
) -> Float[Array, "s s c"]:
    """A face mask or sunglasses. A face without labels, or turned away, gets neither."""
    u, turn = jax.random.uniform(key, (8,)), rotations.anchor_angle(rotation)
    steps = np.arange(len(image), dtype=np.float32)
    x, y = _turned(steps[None, :, None], steps[:, None, None], turn)
    points = landmarks.turn(points, turn)
    size, masked = boxes.side(boxes.around(points)), u[0] < 0.55

    def covered(eye: np.ndarray) -> Array:
        box = jnp.where(masked, boxes.around(points[_MASKED]), boxes.around(points[eye]))
        half = boxes.extent(box) / 2 + size * (0.07 * u[1:3] + jnp.where(masked, -0.04, 0.05))
        middle = boxes.centre(box) + 0.06 * size * (u[3:5] - 0.5)
        across, down = ((x - middle[0]) / half[0]) ** 2, ((y - middle[1]) / half[1]) ** 2
        return u[5] * (across + down) + (1 - u[5]) * (across**2 + down**2) < 1

    shade = 255 * jnp.where(masked, u[6] ** 0.7, 0.4 * u[6] ** 3)
    cloth = shade + 0.3 * u[7] ** 3 * (image - shade)
    return jnp.where((covered(_EYES[0]) | covered(_EYES[1])) & (rotation[2, 2] > -0.1), cloth, image)


def truncate(key: Array, image: Float[Array, "s s c"], box: Float[Array, "4"]) -> Float[Array, "s s c"]:
    """Black beyond some sides of the box, as where a photo ends close to a face."""
    u = jax.random.uniform(key, (8,))
    margins = boxes.side(box) * jnp.where(u[:4] < 0.5, 0.35 * u[4:] - 0.15, jnp.inf)
    left, top, right, bottom = box + margins * np.array([-1, -1, 1, 1])
    steps = np.arange(len(image))
    inside = ((top < steps) & (steps < bottom))[:, None, None] & ((left < steps) & (steps < right))[:, None]
    return jnp.where(inside, image, image.min())


def unread(
    window: Float[Array, "s s c"], affine: Float[Array, "2 3"], margin: float
) -> Float[Array, "s s c"]:
    """The window with its darkest value where `estimate` would not have read the image for this crop."""
    steps = np.arange(len(window), dtype=np.float32)
    x, y = steps[None, :, None] - affine[0, 2], steps[:, None, None] - affine[1, 2]
    scale = warp.scale_of(affine)
    across, down = (abs(affine[0, axis] * x + affine[1, axis] * y) for axis in (0, 1))
    read = jnp.maximum(across, down) < scale * (scale * windows.REACH * 2 / margin + 3)
    return jnp.where(read, window, window.min())


def _turned(x: Array, y: Array, turn: Array) -> tuple[Array, Array]:
    # From a sum, which XLA does not fuse: it would take a bare sine anew for each pixel.
    cos, sin, _ = landmarks.turn(np.eye(1, 3, dtype=np.float32), turn)[0]
    return cos * x - sin * y, sin * x + cos * y
