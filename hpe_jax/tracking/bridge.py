"""ROIs and tiles, in terms of the boxes and sheets that estimation works with."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpe_jax.arrays import Array, namespace
from hpe_jax.estimation import detect, host, sheets
from hpe_jax.estimation.faces import Faces, unpack
from hpe_jax.geometry import boxes, landmarks, rotations
from hpe_jax.models.model import Model

REPORT_SCORE = 0.9
_TILE = (128, 192)


class Roi(NamedTuple):
    centre: Array
    size: Array
    angle: Array

    @classmethod
    def of_landmarks(cls, points: Array, rotation: Array) -> "Roi":
        angle = rotations.anchor_angle(rotation)
        box = boxes.around(landmarks.turn(points, angle))
        centre = namespace(box).concatenate([boxes.centre(box), 0 * box[..., :1]], -1)
        return cls(landmarks.turn(centre[..., None, :], -angle)[..., 0, :2], boxes.side(box), angle)

    @property
    def box(self) -> Array:
        return boxes.from_centre(self.centre, self.size[..., None])


class Tile(NamedTuple):
    sheet: sheets.Sheet
    regions: list[tuple[int, list[float]]]  # each piece's level, and its box in the image


@functools.lru_cache(maxsize=8)
def plan(height: int, width: int, first: int) -> list[Tile]:
    levels = range(first, first + sheets._level_count(height, width, first))
    sizes = {level: (-(-height >> level), -(-width >> level)) for level in levels}
    return [
        Tile(
            sheets._sheet(_TILE, pieces, sizes),
            [(n, [x.start << n, y.start << n, x.stop << n, y.stop << n]) for n, (y, x), _ in pieces],
        )
        for pieces in sheets._pack(sizes, _TILE)
    ]


def measure(model: Model, image: np.ndarray, rois: Roi, aligned: bool) -> Faces:
    turn = [rois.angle] * aligned
    return unpack(host.measure_boxes(model, [image] * len(rois.size), rois.box, *turn))


def propose(model: Model, image: np.ndarray, tiles: Sequence[Tile], first: int) -> tuple[Array, Array]:
    levels, run, found = sheets.levels_of(image, first), detect._compiled_cells(model.detector), []
    for sheet, _ in tiles:
        cells = np.asarray(run(sheets.draw(sheet, levels)))
        kept = np.flatnonzero(cells[0] >= model.min_proposal)
        found.append(detect._in_photo(cells[:, kept], sheet.owner[kept], sheet.to_photo, first))
    box, score = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.argsort(-score, kind="stable")[: np.count_nonzero(score)]
    order = order[~detect.overshadowed(box[order])]
    return box[order], score[order]
