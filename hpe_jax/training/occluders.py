"""Synthetic occluders: clutter, what people wear, the picture's edge, and a drawing in a face's place."""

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
    u, (x, y, points) = jax.random.uniform(key, (9,)), _upright(len(image), points, rotation)
    size, masked = boxes.side(boxes.around(points)), u[0] < 0.65

    def covered(eye: np.ndarray) -> Array:
        box = jnp.where(masked, boxes.around(points[_MASKED]), boxes.around(points[eye]))
        half = boxes.extent(box) / 2 + size * (0.08 * u[1:3] + jnp.where(masked, -0.03, 0.05))
        middle = boxes.centre(box) + 0.06 * size * (u[3:5] - 0.5)
        across, down = ((x - middle[0]) / half[0]) ** 2, ((y - middle[1]) / half[1]) ** 2
        return u[5] * (across + down) + (1 - u[5]) * (across**2 + down**2) < 1

    shade = 255 * jnp.where(masked, (1.3 * u[6] - 0.2).clip(0.03, 0.95), 0.4 * u[6] ** 3)
    pattern = jnp.tile(image[::4, ::4], (4, 4, 1)) - image.mean()
    cloth = shade + 0.3 * u[7] ** 3 * (image - shade) + 2 * masked * u[8] ** 5 * pattern
    shown = (covered(_EYES[0]) | covered(_EYES[1])) & (rotation[2, 2] > -0.1)
    return jnp.where(shown, cloth.clip(0, 255), image)


def drawn(
    key: Array, image: Float[Array, "s s c"], points: Float[Array, "68 3"], rotation: Array
) -> Float[Array, "s s c"]:
    """The face as a print in two flat tones, as on shirts and signs: a stencil, a skull or a smiley."""
    u, (x, y, points) = jax.random.uniform(key, (14,)), _upright(len(image), points, rotation)
    size = boxes.side(boxes.around(points))

    def oval(middle: Array, width: Array, height: Array) -> Array:
        """From 1 at the middle, through 0 at the rim, to -1."""
        across, down = (x - middle[0]) / (size * width), (y - middle[1]) / (size * height)
        return jnp.maximum(1 - across**2 - down**2, -1)

    face = oval(points[29], 0.4 + 0.15 * u[0], 0.5 + 0.2 * u[1])
    eyes = jnp.maximum(*(oval(points[eye].mean(0), 0.07 + 0.13 * u[2], 0.06 + 0.09 * u[3]) for eye in _EYES))
    nose = oval(points[30], 0.02 + 0.08 * u[4], 0.02 + 0.1 * u[4])
    mouth = oval(points[48:].mean(0), 0.15 + 0.25 * u[5], 0.02 + 0.12 * u[6])
    teeth = u[7] * abs((x / size * (8 + 8 * u[8])) % 1 - 0.5) + u[7] * abs((y / size * 8) % 1 - 0.5)
    features = jnp.maximum(jnp.maximum(eyes, nose), mouth - 2 * teeth)
    grain = image - (image * (face > 0)).sum() / ((face > 0).sum() * image.shape[-1] + 1)
    blank = (5 * (jnp.minimum(face, -features) + u[9] * grain / 60) + 0.5).clip(0, 1)
    ink, paper = 90 * u[10], 130 + 125 * u[11]
    ground = jnp.where(u[12] < 0.6, ink, jnp.roll(image, len(image) // 2, (0, 1)))
    return jnp.where(face > -0.3, ink + (paper - ink) * blank, ground) + 0.08 * u[13] * grain


def truncate(key: Array, image: Float[Array, "s s c"], box: Float[Array, "4"]) -> Float[Array, "s s c"]:
    """Black beyond some sides of the box, as where a photo ends close to a face."""
    u = jax.random.uniform(key, (9,))
    above = np.array([0, 0.3, 0, 0], np.float32)  # a tight crop mostly keeps the forehead
    reach = (0.35 + above) * u[4:8] - jnp.where(u[8] < 0.4, 0.06, 0.2)
    margins = boxes.side(box) * jnp.where((u[:4] < 0.45) | (u[8] < 0.4), reach, jnp.inf)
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


def _upright(size: int, points: Float[Array, "68 3"], rotation: Array) -> tuple[Array, Array, Array]:
    """Each pixel's x and y, and the landmarks, in a frame in which the head stands upright."""
    steps, turn = np.arange(size, dtype=np.float32), rotations.anchor_angle(rotation)
    return *_turned(steps[None, :, None], steps[:, None, None], turn), landmarks.turn(points, turn)


def _turned(x: Array, y: Array, turn: Array) -> tuple[Array, Array]:
    # From a sum, which XLA does not fuse: it would take a bare sine anew for each pixel.
    cos, sin, _ = landmarks.turn(np.eye(1, 3, dtype=np.float32), turn)[0]
    return cos * x - sin * y, sin * x + cos * y
