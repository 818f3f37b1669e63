"""Drawn heads with exact poses, for trying the trainer without a download."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hpe_datasets.base import Builder, Example, Splits, by_split, face_example
from hpe_jax import load_model
from hpe_jax.geometry import rotations

_SIZE, _TRAIN, _VALIDATION = 112, 1024, 128
# The landmarks of each filled patch, back to front, and its brightness against the skin's.
_PATCHES = (
    ([*range(17), *range(26, 16, -1)], 1.0),
    (range(17, 22), 0.3), (range(22, 27), 0.3),
    (range(36, 42), 0.1), (range(42, 48), 0.1),
    (range(48, 60), 0.45),
    ((27, 31, 30), 0.75), ((27, 35, 30), 1.2), ((31, 33, 35, 30), 0.5),
)  # fmt: skip


class SyntheticHeads(Builder):
    """Flat-shaded faces drawn from the shipped mean face."""

    def __init__(self, *, source: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)  # it has no source, whatever --data says

    def _download(self, dl_manager: Any) -> Path:
        return Path()

    def _splits(self, source: Path) -> Splits:
        return by_split(range(_TRAIN + _VALIDATION), lambda i: "train" if i < _TRAIN else "validation", _draw)


def _draw(seed: int) -> Iterator[Example]:
    rng = np.random.default_rng(seed)
    rotation = rotations.from_angles(rng.uniform(-1, 1, 3) * [30, 55, 25])
    shape = load_model().mean_face.points * rng.uniform(24, 28, 3)
    points = shape @ rotation.T + [_SIZE / 2, _SIZE / 2, 0]
    image = cv2.resize(rng.integers(0, 110, (4, 4, 3), np.uint8), (_SIZE, _SIZE))
    skin = rng.uniform(130, 210, 3)
    for indices, brightness in _PATCHES:
        outline = (16 * points[list(indices), :2]).round().astype(np.int32)
        cv2.fillConvexPoly(image, cv2.convexHull(outline), (skin * brightness).tolist(), cv2.LINE_AA, shift=4)
    yield face_example(f"head-{seed}", cv2.imencode(".png", image)[1].tobytes(), rotation, points)
