"""What a person looks like: the colours of hair, face and clothes, read at points that move with the head.

Nothing here depends on the gain or the offset of the pixel values. It is far too coarse to recognise a face.
"""

import functools
import json
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.arrays import Array, namespace
from hpe_jax.geometry import landmarks, rotations
from hpe_jax.models.model import SHIPPED

# An average adult in millimetres, in the head's frame, about the landmarks' centroid.
_LANDMARK_RADIUS_MM = 60
_SKULL_CENTRE, _SKULL_RADII = np.array([0, -40, 85], np.float32), np.array([72, 115, 108], np.float32)
_PIVOT = np.array([0, 20, 70], np.float32)  # where the head turns on the neck
_MAX_LEAN_DEG = 60  # a head that leans further is taken to lie with its body
_PART_POINTS, _CELL_POINTS = 64, 8


class _Part(NamedTuple):
    """A patch of the head or the body, with its mirror image: the light may come from either side."""

    across: tuple[float, float]  # degrees from the nose; or on the body, millimetres from the middle
    down: tuple[float, float]  # -1 at the crown and 1 at the chin; or millimetres below the pivot


_HEAD = {
    "crown": _Part((0, 180), (-1, -0.82)),
    "hairline": _Part((0, 50), (-0.82, -0.55)),
    "forehead": _Part((0, 45), (-0.55, -0.25)),
    "eyes": _Part((0, 50), (-0.2, 0.15)),
    "cheeks": _Part((0, 55), (0.15, 0.5)),
    "chin": _Part((0, 50), (0.5, 0.85)),
    "above the ears": _Part((50, 110), (-0.82, -0.25)),
    "ears": _Part((60, 110), (-0.25, 0.3)),
    "jaw": _Part((55, 100), (0.3, 0.75)),
    "back of the head": _Part((110, 180), (-0.82, 0.1)),
    "nape": _Part((110, 180), (0.1, 0.7)),
}
_NECK = {
    "beside the neck": _Part((55, 85), (0, 80)),
    "neck": _Part((0, 45), (80, 140)),
}
_CLOTHES = {
    "shoulders": _Part((55, 130), (140, 210)),
    "collar": _Part((0, 55), (140, 210)),
    "chest": _Part((0, 110), (210, 340)),
}
_PARTS = _HEAD | _NECK | _CLOTHES

PART_COUNT = len(_PARTS)
_IS_CLOTHES = np.array([name in _CLOTHES for name in _PARTS])
_COLOURFUL = 0.025  # the mean chroma from which colour counts in full
_LIFT = 0.1  # dark parts are mostly noise, so all are lifted by this share of the person's brightness


def _layout() -> Float[np.ndarray, "points 7"]:
    """Every part's points, as the mix of `Body.axes` that places each: x, y, z, 1 on the head, or x, y, 1."""
    # Each cell is a quarter of the part's height on one side, and its points are spread evenly over it.
    index = np.arange(_PART_POINTS)
    side, across, down = (
        (-1.0) ** (index // (_PART_POINTS // 2)),
        index * 0.618 % 1,
        (2 * index + 1) / _PART_POINTS % 1,
    )
    rows = []
    for name, part in _PARTS.items():
        x, y = side * np.interp(across, (0, 1), part.across), np.interp(down, (0, 1), part.down)
        if name in _HEAD:
            ring, turn = np.sqrt(1 - y**2), np.radians(x)
            rows.append(np.pad(np.c_[ring * np.sin(turn), y, -ring * np.cos(turn), y**0], ((0, 0), (0, 3))))
        else:
            rows.append(np.pad(np.c_[x, y, y**0], ((0, 0), (4, 0))))
    return np.concatenate(rows, dtype=np.float32)


_LAYOUT = _layout()
# Brightness, green to magenta, and warm to cold, along which lamps differ.
_OPPONENTS = np.array([[0.3, 0.59, 0.11], [0.75, -1.25, 0.5], [-0.5, -0.5, 1]], np.float32).T


class Body(NamedTuple):
    """Where a head and its shoulders are."""

    axes: Float[
        Array, "*batch 7 2"
    ]  # in pixels: the skull's three and its centre, the torso's two and the pivot
    towards_camera: Float[Array, "*batch 3"]  # in the head's frame


class Descriptor(NamedTuple):
    # The logarithm of the brightness, two opponent colours over the brightness, and the texture's contrast.
    colour: Float[Array, "*people parts 4"]
    weight: Float[Array, "*people parts"]  # how much of each part was seen


class Metric(NamedTuple):
    """What `distance` weighs. `hpe_jax.training.metric_learning` fits it."""

    weight: Float[Array, "parts"]
    light_from: Float[Array, "parts 4"]  # how much a part's difference says of a change of light
    light_on: Float[Array, "parts 4"]  # the share of that change which a part shows
    mixing: Float[Array, "4 4"]  # decorrelates what the light leaves unexplained
    precision: Float[Array, "parts 4"]
    clothes_slack: Float[Array, ""]
    odds: Float[Array, "4"]  # a constant, and weights of the head, the clothes and greyness


@functools.cache
def shipped_metric() -> Metric:
    fields = json.loads((SHIPPED / "appearance.json").read_bytes())
    return Metric(**{name: np.array(values, np.float32) for name, values in fields.items()})


def locate(points: Float[Array, "68 3"], rotation: Float[Array, "3 3"]) -> Body:
    """The body that goes with these landmarks and this rotation."""
    lean = -rotations.anchor_angle(rotation)
    lean = 90 * jnp.sign(lean) * jnp.ceil((abs(lean) - _MAX_LEAN_DEG) / 90)
    skull = landmarks.rotate(np.r_[np.diag(_SKULL_RADII), [_SKULL_CENTRE]], rotation)
    torso = jnp.r_[rotations.about_axis(2, lean).T[:2], landmarks.rotate(_PIVOT[None], rotation)]
    axes = jnp.r_[skull, torso] * landmarks.radius(points) / _LANDMARK_RADIUS_MM
    is_place = np.array([0, 0, 0, 1, 0, 0, 1], np.float32)[:, None]
    return Body((axes + is_place * points.mean(0))[:, :2], -rotation[2])


def template(
    frame: Shaped[np.ndarray, "h w c"], axes: Float[np.ndarray, "7 2"]
) -> Float[np.ndarray, "cells"]:
    """The brightness of small cells, with mean 0 and length 1. It is cheap enough to take on every frame."""
    pixels = _read(frame, _LAYOUT @ axes).reshape(len(_LAYOUT) // _CELL_POINTS, -1)
    cells = cv2.reduce(pixels, 1, cv2.REDUCE_AVG, dtype=cv2.CV_32F).ravel()
    mean, deviation = cv2.meanStdDev(cells)
    return (cells - mean.item()) / (deviation.item() * len(cells) ** 0.5 + 1e-20)


def describe(
    image: Shaped[np.ndarray, "h w c"], zoom: float, black: float, body: Body, others: Sequence[Body]
) -> Descriptor:
    """One person's descriptor.

    Args:
      image: the frame, in colour if there is any.
      zoom: the image's size over the frame's.
      black: the image's darkest value.
      body: the person's.
      others: those of the people nearby, who may hide some of it.
    """
    xy = _LAYOUT @ body.axes
    seen = (2 * _LAYOUT[:, :3] @ body.towards_camera - 0.3).clip(0, 1) + _LAYOUT[:, -1]
    for other in others:
        seen *= ~_is_hidden(xy, body, other)
    xy *= zoom
    x, y = xy.T
    seen *= (x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < image.shape[0])
    seen = seen.reshape(-1, 1, _PART_POINTS)
    weight = seen.mean((1, 2))
    share = seen / (_PART_POINTS * weight[:, None, None] + 1e-9)

    pixels = np.broadcast_to(_read(image, xy) - np.float32(black), (len(xy), 3))
    colour = (pixels @ _OPPONENTS).reshape(-1, _PART_POINTS, 3)
    mean = (share @ colour)[:, 0]
    deviation = (share @ abs(colour[..., :1] - mean[:, None, :1]))[:, 0, 0]
    brightness = np.maximum(mean[:, 0], 0) + _LIFT * abs(mean[:, 0] @ weight) / (weight.sum() + 1e-9) + 1e-20
    chroma = mean[:, 1:] / (brightness + np.hypot(*mean[:, 1:].T))[:, None]
    return Descriptor(np.c_[np.log(brightness), chroma, np.sqrt(deviation / brightness)], weight)


def distance(a: Descriptor, b: Descriptor, metric: Metric | None = None) -> Float[Array, "*people"]:
    """The log odds that two descriptors are of different people, from the parts that both saw."""
    metric = metric or shipped_metric()
    xp = namespace(a.colour, metric.weight)
    weight = metric.weight * xp.minimum(xp.minimum(a.weight, b.weight), 1)
    head, clothes = weight * ~_IS_CLOTHES, weight * _IS_CLOTHES
    head /= head.sum(-1, keepdims=True) + 1e-9
    clothes /= clothes.sum(-1, keepdims=True) + 0.3  # a glimpse of them counts for less

    difference, share = a.colour - b.colour, head[..., None] * metric.light_from
    light = (share * difference).sum(-2, keepdims=True) / (share.sum(-2, keepdims=True) + 1e-9)
    residual = metric.precision * ((difference - metric.light_on * light) @ metric.mixing)
    unlike = xp.log1p((residual**2).sum(-1))

    # Other clothes show that it is someone else, but the same clothes may be a uniform.
    other_clothes = xp.maximum((clothes * unlike).sum(-1) - metric.clothes_slack, 0)
    # Grey pictures agree in colour whoever they show.
    chroma = (head * (abs(a.colour) + abs(b.colour))[..., 1:3].mean(-1)).sum(-1) / 2
    greyness = xp.maximum(1 - chroma / _COLOURFUL, 0)
    bias, by_head, by_clothes, by_greyness = metric.odds
    return bias + by_head * (head * unlike).sum(-1) + by_clothes * other_clothes + by_greyness * greyness


def blend(known: Descriptor, seen: Descriptor, memory: float) -> Descriptor:
    """The running mean of each part, over about the last `memory` full views of it."""
    added = np.minimum(seen.weight, 1)
    weight = known.weight + added
    colour = known.colour + (seen.colour - known.colour) * (added / (weight + 1e-9))[:, None]
    return Descriptor(colour, np.minimum(weight, memory))


def _read(image: Shaped[np.ndarray, "h w c"], xy: Float[np.ndarray, "n 2"]) -> Shaped[np.ndarray, "n c"]:
    """The pixels at the points, with the nearest on the edge for those outside."""
    pixels = cv2.remap(image, xy[None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return pixels.reshape(len(xy), -1)


def _is_hidden(xy: Float[np.ndarray, "n 2"], body: Body, other: Body) -> np.ndarray:
    """Which points another person may hide: behind their head, or behind their body if they are nearer."""
    own_scale, scale = (np.hypot(*b.axes[4]) for b in (body, other))
    hidden = np.hypot(*(xy - other.axes[3]).T) < 120 * scale
    if scale > own_scale:
        across, down = other.axes[4:6] @ (xy - other.axes[6]).T / scale**2
        hidden |= (abs(across) < 220) & (down > 110)
    return hidden
