"""The detector's training windows: pieces of photos, with further faces pasted in."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpe_jax.geometry import boxes, pyramid, warp
from hpe_jax.training.face_windows import Record, Records

WINDOW_SIZE = 128
MAX_BOXES = 24
_PHOTO_LEVELS = 6
_PASTE_LEVELS = (1, 1, 1, 2, 2, 2, 3)  # a face's record spans about 80 pixels at level 0


class SceneWindows:
    """Draws random windows. Their `boxes` are faces, their `ignore` boxes neither face nor background."""

    def __init__(self, scenes: Any, faces: Sequence[Records], background: Records, cache_size: int) -> None:
        self._scenes, self._faces, self._background = scenes, faces, background
        self._read = functools.lru_cache(cache_size)(self._read_pyramid)

    def __call__(self, index: int, rng: np.random.Generator) -> Record:
        levels, faces, ignore = self._read(index)
        placement = _random_placement(levels[0].shape, faces, rng)
        window = np.zeros((WINDOW_SIZE, WINDOW_SIZE, 1), np.float32)
        pyramid.cut_window(levels[placement.level], placement._replace(level=0), window)
        faces, ignore = warp.box_in_window(faces, placement), warp.box_in_window(ignore, placement)

        for _ in range(rng.choice((0, 0, 1, 2, 3, 4))):
            # Some patches hold no face, so that a pasted edge says nothing.
            source = (
                self._background if rng.random() < 0.25 else self._faces[int(rng.integers(len(self._faces)))]
            )
            record = source[int(rng.integers(len(source)))]
            box = _paste(window, record, faces, rng)
            if box is not None and record["is_face"]:
                faces = np.concatenate([faces, box[None]])
        return {
            "window": window.round().astype(np.uint8),
            "boxes": _nearest(faces),
            "ignore": _nearest(ignore),
        }

    def _read_pyramid(self, index: int) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        scene = self._scenes[index]
        levels = pyramid.levels(pyramid.reduce(scene["image"], 0), _PHOTO_LEVELS)
        return [level.round().astype(np.uint8) for level in levels], scene["boxes"], scene["ignore"]


def _random_placement(
    shape: tuple[int, ...], faces: np.ndarray, rng: np.random.Generator
) -> pyramid.Placement:
    """Half the windows hold a face at a size that the detector answers to; the rest fall anywhere."""
    level, middle = rng.choice((0, 0, 1, 1, 2)), rng.uniform(0.1, 0.9, 2) * shape[1::-1]
    if len(faces) and rng.random() < 0.5:
        face = faces[rng.integers(len(faces))]
        level = int(np.clip(np.log2(boxes.side(face) / 11) - rng.uniform(0, 1.2), 0, _PHOTO_LEVELS - 1))
        middle = boxes.centre(face) + rng.uniform(-36, 36, 2) * 2**level
    return pyramid.Placement(np.int32(level), (middle / 2**level - WINDOW_SIZE / 2).astype(np.int32))


def _paste(
    window: np.ndarray, record: Record, faces: np.ndarray, rng: np.random.Generator
) -> np.ndarray | None:
    """Blends a record in and returns its box, or does nothing if it would cover one of `faces`."""
    level = _PASTE_LEVELS[rng.integers(len(_PASTE_LEVELS))]
    size = len(record["window"]) >> level
    margin = max(0, 20 - size // 4)
    x, y = corner = rng.integers(margin, WINDOW_SIZE - size - margin + 1, 2)
    box = (record["box"] + 0.5) / 2**level - 0.5 + np.tile(corner, 2)
    if (boxes.containment(boxes.from_centre(corner + size / 2, np.full(2, 0.8 * size)), faces) > 0.15).any():
        return None
    patch, target = pyramid.reduce(record["window"], level), window[y : y + size, x : x + size]
    target += _mask(size, int(rng.integers(3))) * (patch - target)
    return box.astype(np.float32)


@functools.cache
def _mask(size: int, shape: int) -> np.ndarray:
    """A feathered disc, a rounded square, or the whole square."""
    steps = abs(np.linspace(-1, 1, size, dtype=np.float32))
    power, edge = ((2, 1.0), (4, 0.92), (4, 2.0))[shape]
    return ((edge - (steps[:, None] ** power + steps**power) ** (1 / power)) * 6).clip(0, 1)[..., None]


def _nearest(found: np.ndarray) -> np.ndarray:
    """The `MAX_BOXES` boxes nearest the window's middle, padded with empty ones far outside."""
    padded = np.full((MAX_BOXES, 4), -1e4, np.float32)
    order = np.argsort(abs(boxes.centre(found) - WINDOW_SIZE / 2).max(-1))[:MAX_BOXES]
    padded[: len(order)] = found[order]
    return padded
