"""The detector's training windows: pieces of photos, with further heads pasted in.

A window's `boxes` are heads, each boxed round its face. `shows_face` is 1 or 0 for each, or NaN where
that is unclear. Its `ignore` boxes are neither head nor background.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hpe_jax.geometry import boxes, pyramid, windows
from hpe_jax.geometry.pyramid import Pyramid
from hpe_jax.models.model import Model
from hpe_jax.training.face_windows import Record, Records
from hpe_jax.training.mining import mistakes, varied

WINDOW_SIZE = 160
MAX_BOXES = 40
_CACHED_PHOTOS = 16384
_PHOTO_LEVELS = 6
_PASTE_LEVELS = (1, 1, 1, 1, 2, 2, 2)  # a face spans about 50 pixels of its record
_VIEWS = 6  # of a photo of nobody. The first is the photo as it is
_CROPPED = 0.3  # of the heads that are pasted with much round them
_CROWDED = 0.4  # the share of heads that are pasted over another
_MAX_HIDDEN = 0.4  # the most of a head that a pasted one may hide
_FACING, _AWAY = np.cos(np.radians([100, 125]))  # between these, a head may or may not show its face


class _Photo(NamedTuple):
    levels: list[np.ndarray]
    heads: Float[np.ndarray, "n 5"]  # a box, and whether it shows a face
    ignore: Float[np.ndarray, "m 4"]
    false: Float[np.ndarray, "k 4"]
    missed: Float[np.ndarray, "j 4"]


class SceneWindows:
    """Draws a random window from a photo.

    Args:
      scenes: data sets of whole photos.
      heads: records to paste in.
      head_shares: how often each of those is drawn on.
      background: records with no head in them, which are pasted too, so that a pasted edge says nothing.
      model: with it, windows are also drawn round this detector's mistakes.
    """

    def __init__(
        self,
        scenes: Sequence[Any],
        heads: Sequence[Records],
        head_shares: Sequence[float],
        background: Records,
        model: Model | None,
    ) -> None:
        self._scenes, self._model = scenes, model
        self._pasted = [background, *heads]
        self._thresholds = 0.25 + 0.75 * np.cumsum([0, *head_shares[:-1]])
        self._read = functools.lru_cache(_CACHED_PHOTOS)(self._read_photo)

    def __call__(self, index: tuple[int, int], rng: np.random.Generator) -> Record:
        """`index` picks a data set, and a photo in it."""
        photo = self._read(*index, 0)
        if not len(photo.heads) + len(photo.ignore):
            photo = self._read(*index, max(0, int(rng.integers(-1, _VIEWS))))
        level, origin = _random_place(photo, rng)
        window = np.zeros((WINDOW_SIZE, WINDOW_SIZE, 1), np.float32)
        windows.cut_window(Pyramid(photo.levels[level]), 0, origin.tolist(), 0, window)
        heads = np.c_[_reduced(photo.heads[:, :4], level, -origin), photo.heads[:, 4]]
        ignore = _reduced(photo.ignore, level, -origin)

        in_photo = (np.array([(0, 0), photo.levels[level].shape[1::-1]]) - origin).clip(20, WINDOW_SIZE - 20)
        for _ in range((0, 0, 1, 2, 3, 4)[rng.integers(6)]):
            source = self._pasted[np.searchsorted(self._thresholds, rng.random())]
            record = source[int(rng.integers(len(source)))]
            box = _paste(window, record, rng.uniform(*in_photo), heads[:, :4], rng)
            if box is not None and record["is_head"]:
                heads = np.vstack([heads, [*box, _shows_face(_facing(record))]])
        heads = _nearest(heads)
        return {
            "window": window.round().astype(np.uint8),
            "boxes": heads[:, :4],
            "shows_face": heads[:, 4],
            "ignore": _nearest(ignore),
        }

    def _read_photo(self, source: int, index: int, view: int) -> _Photo:
        scene = self._scenes[source][index]
        if view:
            scene = varied(scene, np.random.default_rng([index, view]))
        levels = Pyramid(scene["image"])
        facing = np.full(len(scene["boxes"]), np.nan if "head_boxes" in scene else 1)
        if "rotations" in scene:
            facing = scene["rotations"][:, 2, 2]
        false, missed = mistakes(self._model, scene) if self._model else np.empty((2, 0, 4))
        return _Photo(
            [levels.make(level).round().astype(np.uint8) for level in range(_PHOTO_LEVELS)],
            np.c_[scene["boxes"], _shows_face(facing)],
            scene["ignore"],
            false[:6],
            missed,
        )


def _facing(record: Record) -> np.ndarray:
    """The cosine of the angle between the nose and the way to the camera."""
    exact = record["rotation"][2, 2]
    return exact if np.isfinite(exact) else np.cos(np.radians(record["azimuth_deg"]))


def _shows_face(facing: np.ndarray) -> np.ndarray:
    return np.where(facing > _FACING, 1, np.where(facing < _AWAY, 0, np.nan))


def _reduced(box: np.ndarray, level: int, shift: np.ndarray) -> np.ndarray:
    """Boxes at a level of the pyramid, and then moved."""
    return (box + 0.5) / 2**level - 0.5 + np.concatenate([shift, shift])


def _random_place(photo: _Photo, rng: np.random.Generator) -> tuple[int, np.ndarray]:
    """A level and a window's corner: round a head or a mistake at a size that counts, or else anywhere."""
    level = (0, 0, 0, 1, 1, 2)[rng.integers(6)]
    middle = rng.uniform(0.2, 0.8, 2) * photo.levels[0].shape[1::-1]
    draw = rng.random()
    heads = photo.missed if len(photo.missed) else photo.heads[:, :4]
    targets = heads if draw < (0.65 if len(photo.missed) else 0.4) and len(heads) else photo.false
    if len(targets) and draw < 0.75:
        target = targets[rng.integers(len(targets))]
        level = int(np.clip(np.log2(boxes.side(target) / 11) - rng.uniform(0, 1.2), 0, _PHOTO_LEVELS - 1))
        middle = boxes.centre(target) + rng.uniform(-42, 42, 2) * 2**level
    return level, (middle / 2**level - WINDOW_SIZE / 2).astype(np.int32)


def _paste(
    window: np.ndarray, record: Record, middle: np.ndarray, heads: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Blends a record in and returns its box, or does nothing if it would hide one of `heads`."""
    level = _PASTE_LEVELS[rng.integers(len(_PASTE_LEVELS))]
    size = len(record["window"]) >> level
    radius = int(min(size / 2, boxes.side(record["box"]) / 2**level * rng.uniform(0.6, 1.4)))
    if len(heads) and rng.random() < _CROWDED:  # in front of another head, and beside or below it
        other, angle = heads[rng.integers(len(heads))], rng.uniform(-0.2, np.pi + 0.2)
        reach = radius + boxes.side(other) * rng.uniform(0, 0.5)
        middle = boxes.centre(other) + reach * np.array([np.cos(angle), np.sin(angle)])
    corner = (middle - size / 2).clip(0, WINDOW_SIZE - size).astype(int)
    (x, y), box = corner, _reduced(record["box"], level, corner)
    covered = boxes.from_centre(corner + size / 2, np.full(2, 1.8 * radius))
    if (boxes.containment(covered, heads) > _MAX_HIDDEN).any():
        return None
    gain = rng.uniform(0.12, 0.6) if rng.random() < 0.12 else 1  # in shadow, or against the light
    patch, target = gain * pyramid.reduce(record["window"], level), window[y : y + size, x : x + size]
    if radius > 0.9 * boxes.side(box) and rng.random() < _CROPPED:
        patch = _cropped(patch, _reduced(record["box"], level, np.zeros(2)), rng)
    target += _mask(size, max(1, radius), int(rng.integers(3))) * (patch - target)
    return box


def _cropped(patch: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Black beyond some sides of the box, or all, as where a photo ends close to a face."""
    margins = rng.uniform(-0.08, (0.2, 0.5, 0.2, 0.2)) + (rng.random(4) < rng.uniform(-0.5, 0.8))
    left, top, right, bottom = (box + boxes.side(box) * margins * [-1, -1, 1, 1] + 1).clip(0).astype(int)
    cropped = np.zeros_like(patch)
    cropped[top:bottom, left:right] = patch[top:bottom, left:right]
    return cropped


@functools.cache
def _mask(size: int, radius: int, shape: int) -> np.ndarray:
    """A feathered disc, a feathered square with round corners, or a sharp square."""
    steps = abs(np.arange(size, dtype=np.float32) - (size - 1) / 2) / radius
    power, sharpness = ((2, 6), (4, 6), (12, 30))[shape]
    return ((1 - (steps[:, None] ** power + steps**power) ** (1 / power)) * sharpness).clip(0, 1)[..., None]


def _nearest(found: np.ndarray) -> np.ndarray:
    """The `MAX_BOXES` rows nearest the window's middle, padded with empty ones far outside."""
    padded = np.full((MAX_BOXES, found.shape[1]), -1e4, np.float32)
    order = np.argsort(abs(boxes.centre(found[:, :4]) - WINDOW_SIZE / 2).max(-1))[:MAX_BOXES]
    padded[: len(order)] = found[order]
    return padded
