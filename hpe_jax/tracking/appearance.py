"""What a person looks like: the colours of hair, face and clothes, read at points that move with the head.

Nothing here depends on the gain or the offset of the pixel values. It is far too coarse to recognise a face.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.arrays import Array
from hpe_jax.geometry import landmarks, rotations

# An average adult in millimetres, in the head's frame, about the landmarks' centroid.
_LANDMARK_RADIUS_MM = 60
_SKULL_CENTRE, _SKULL_RADII = np.array([0, -40, 85]), np.array([70, 112, 105])
_PIVOT = np.array([0, 20, 70], np.float32)  # where the head turns on the neck
_CHEST_CENTRE, _CHEST_RADII = np.array([0, 240, 0]), np.array([110, 120, 0])  # from the pivot, upright
_HEAD_CELLS, _CHEST_GRID, _CELL_POINTS = 32, 4, 8
_MAX_LEAN_DEG = 60  # a head that leans further is taken to lie with its body


def _layout() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Directions from the skull's centre, places on the chest from -1 to 1, and each point's body part."""
    scatter = np.random.default_rng(0).uniform(-1, 1, (2, _HEAD_CELLS, _CELL_POINTS, 3))
    height, turn = np.linspace(-0.97, 0.9, _HEAD_CELLS), np.pi * (3 - 5**0.5) * np.arange(_HEAD_CELLS)
    ring = np.sqrt(1 - height**2)
    head = np.c_[ring * np.sin(turn), height, ring * np.cos(turn)][:, None] + 0.3 * scatter[0]
    head = (head / np.linalg.norm(head, axis=-1, keepdims=True)).reshape(-1, 3)
    grid = np.indices((_CHEST_GRID, _CHEST_GRID, 1)).reshape(3, -1).T
    chest = ((2 * grid[:, None] + 1 + scatter[1, : len(grid)]) / _CHEST_GRID - 1).reshape(-1, 3)

    # Left and right are one part, since a head turns and the light may come from either side.
    band, sector = np.digitize(head[:, 1], [-0.75, -0.3, 0.4]), np.digitize(head[:, 2], [-0.5, 0.3])
    head_part = np.where(band == 0, 0, 3 * band + sector - 2)
    chest_part = 2 * np.digitize(chest[:, 1], [-0.5, 0.2]) + (abs(chest[:, 0]) > 0.45)
    return (
        head.astype(np.float32),
        chest.astype(np.float32),
        np.r_[head_part, head_part.max() + 1 + chest_part],
    )


_DIRECTIONS, _CHEST, _PART = _layout()
_SHARE = (np.unique(_PART)[:, None] == _PART) / np.bincount(_PART)[:, None]  # of each point in each part
_CELLS = np.eye(len(_PART) // _CELL_POINTS, dtype=np.float32).repeat(_CELL_POINTS, 1)
_OPPONENTS = np.array(
    [[0.3, 0.59, 0.11], [1, -1, 0], [-0.5, -0.5, 1]]
).T  # brightness, red-green, blue-yellow


class Points(NamedTuple):
    xy: Float[Array, "points 2"]  # in pixels
    facing: Float[Array, "points"]  # how squarely each faces the camera, from 0 to 1


class Descriptor(NamedTuple):
    colour: Float[np.ndarray, "*people parts 4"]  # the mean opponent colours, and the brightness's deviation
    weight: Float[np.ndarray, "*people parts"]  # how much of each part was seen


def locate(points: Float[Array, "68 3"], rotation: Float[Array, "3 3"]) -> Points:
    """Where the head and chest are, for a face with these landmarks and this rotation."""
    lean = -rotations.anchor_angle(rotation)
    lean = 90 * jnp.sign(lean) * jnp.ceil((abs(lean) - _MAX_LEAN_DEG) / 90)
    head = landmarks.rotate(_SKULL_CENTRE + _SKULL_RADII * _DIRECTIONS, rotation)
    chest = (rotation * _PIVOT).sum(-1) + landmarks.turn(_CHEST_CENTRE + _CHEST_RADII * _CHEST, lean)
    xy = points.mean(0) + jnp.concatenate([head, chest]) * landmarks.radius(points) / _LANDMARK_RADIUS_MM
    facing = jnp.clip(-2 * (_DIRECTIONS * rotation[2]).sum(-1) - 0.3, 0, 1)
    return Points(xy[:, :2], jnp.concatenate([facing, jnp.ones(len(chest))]))


def template(frame: Shaped[np.ndarray, "h w c"], xy: Float[np.ndarray, "points 2"]) -> Float[np.ndarray, "cells"]:
    """The brightness of each cell, with mean 0 and length 1. It is cheap enough to take on every frame."""
    cells = _CELLS @ _read(frame, xy)[:, frame.shape[-1] // 2]
    cells -= cells.sum() / len(cells)
    return cells / (float(cells @ cells) ** 0.5 + 1e-20)


def describe(
    image: Shaped[np.ndarray, "h w c"], zoom: float, points: Points, others: Sequence[Points]
) -> Descriptor:
    """One person's descriptor.

    Args:
      image: the frame, in colour if there is any.
      zoom: the image's size over the frame's.
      points: the person's.
      others: those of the people nearby, who may hide some.
    """
    xy = points.xy * np.float32(zoom)
    seen = points.facing * ((xy >= 0) & (xy < image.shape[1::-1])).all(-1)
    for other in others:
        seen = seen * ~_covers(other, points)
    share = _SHARE * seen
    weight = share.sum(-1)
    share /= weight[:, None] + 1e-9
    colour = np.broadcast_to(_read(image, xy), (len(xy), 3)) @ _OPPONENTS
    mean = share @ colour
    deviation = np.sqrt((share * (colour[:, 0] - mean[:, :1]) ** 2).sum(-1))
    return Descriptor(np.c_[mean, deviation], weight)


def distance(a: Descriptor, b: Descriptor) -> Float[np.ndarray, "*people"]:
    """How unlike two descriptors are, in the parts that both saw. Over 1, they are probably two people."""
    weight = (np.minimum(np.minimum(a.weight, b.weight), 1) + 1e-6)[..., None]
    weight /= weight.sum(-2, keepdims=True)

    def standardised(colour: np.ndarray) -> np.ndarray:
        colour = (colour - (weight * colour).sum(-2, keepdims=True) * [1, 0, 0, 0]) * [1, 2, 2, 1]
        return colour / np.sqrt((weight * colour**2).sum((-2, -1), keepdims=True) + 1e-20)

    apart = np.linalg.norm(standardised(a.colour) - standardised(b.colour), axis=-1)
    return (weight[..., 0] * apart).sum(-1) / 0.45


def blend(known: Descriptor, seen: Descriptor, memory: float) -> Descriptor:
    """The running mean of each part, over about the last `memory` full views of it."""
    weight = known.weight + seen.weight
    colour = known.colour + (seen.colour - known.colour) * (seen.weight / (weight + 1e-9))[:, None]
    return Descriptor(colour, np.minimum(weight, memory))


def _read(
    image: Shaped[np.ndarray, "h w c"], xy: Float[np.ndarray, "points 2"]
) -> Shaped[np.ndarray, "points c"]:
    """The pixels at the points, with the nearest on the edge for those outside."""
    pixels = cv2.remap(image, xy[None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return pixels.reshape(len(xy), -1)


def _covers(other: Points, points: Points) -> np.ndarray:
    """Which points another person may hide: behind their head, or their body if they are nearer."""
    head, chest = np.split(other.xy, [len(_DIRECTIONS)])
    hidden = (abs(points.xy - head.mean(0)) < 2.3 * head.std(0)).all(-1)
    if np.ptp(chest[:, 0]) > np.ptp(points.xy[len(head) :, 0]):
        hidden |= (abs(points.xy - chest.mean(0)) < [3.6, 2.2] * chest.std(0)).all(-1)
    return hidden
