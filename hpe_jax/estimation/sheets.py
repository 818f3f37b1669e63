"""Packing a photo's pyramid onto sheets of a few fixed shapes, so that no new photo size compiles."""

import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from hpe_jax.arrays import Array, namespace
from hpe_jax.geometry import pyramid
from hpe_jax.models.detector import STRIDE

# Rows and columns, by area. They waste least on common photo sizes, and each compiles when first needed.
_SHAPES = ((96, 128), (128, 192), (160, 256), (224, 240), (352, 240), (256, 400), (368, 320), (512, 512))
_SHEET_COST = 8000  # a call's overhead, in pixels
_OVERLAP = 48  # between the parts of a level that is cut up; it holds any face that the next level misses
_TOP_SIZE = 36  # the pyramid ends once a frame-filling face is this small


class Piece(NamedTuple):
    level: int
    source: tuple[slice, slice]
    target: tuple[slice, slice]


class Sheet(NamedTuple):
    shape: tuple[int, int]
    pieces: list[Piece]
    owner: Int[np.ndarray, "cells"]  # the piece that each of the detector's cells speaks for, or -1
    to_photo: Float[np.ndarray, "pieces 5"]  # a scale, then the offsets of a box's four coordinates


def levels_of(image: Array, first: int) -> dict[int, Array]:
    """The grey levels that the detector looks at."""
    count = _level_count(image.shape[0], image.shape[1], first)
    return dict(enumerate(pyramid.levels(pyramid.reduce(image, first), count), first))


def draw(sheet: Sheet, levels: dict[int, Array]) -> Float[Array, "h w 1"]:
    xp = namespace(*levels.values())
    canvas = xp.zeros((*sheet.shape, 1), np.float32)
    for level, source, target in sheet.pieces:
        if xp is np:
            canvas[target] = levels[level][source]
        else:
            canvas = canvas.at[target].set(levels[level][source])
    return canvas


@functools.lru_cache(maxsize=64)
def plan(height: int, width: int, first: int) -> list[Sheet]:
    """The sheets for a photo of this size: all of one shape, the one that wastes least."""
    levels = range(first, first + _level_count(height, width, first))
    sizes = {level: (-(-height >> level), -(-width >> level)) for level in levels}
    options = {}
    area = math.prod(sizes[first])
    for shape in _SHAPES:
        if area > 4 * math.prod(shape) and shape != _SHAPES[-1]:  # its overlaps would cost more than it saves
            continue
        options[shape] = _pack(sizes, shape)
        if len(options[shape]) == 1:  # a larger shape can only waste more
            break
    shape = min(options, key=lambda shape: len(options[shape]) * (math.prod(shape) + _SHEET_COST))
    return [_sheet(shape, pieces, sizes) for pieces in options[shape]]


def _level_count(height: int, width: int, first: int) -> int:
    return max(1, math.ceil(math.log2(min(height, width) / _TOP_SIZE)) - first + 1)


def _spans(length: int, limit: int) -> list[slice]:
    starts = range(0, max(1, length - _OVERLAP), limit - _OVERLAP)
    return [slice(start, min(start + limit, length)) for start in starts]


def _pack(sizes: dict[int, tuple[int, int]], shape: tuple[int, int]) -> list[list[Piece]]:
    """Guillotine packing, largest first, with at least half a cell of black between pieces."""
    parts = [
        (rows.stop - rows.start, columns.stop - columns.start, level, (rows, columns))
        for level, (height, width) in sizes.items()
        for rows in _spans(height, shape[0])
        for columns in _spans(width, shape[1])
    ]
    sheets: list[list[Piece]] = []
    gaps: list[tuple[int, int, int, int, int]] = []  # sheet, y, x, rows, columns
    for height, width, level, source in sorted(parts, key=lambda part: -part[0] * part[1]):
        gap = next((gap for gap in gaps if gap[3] >= height and gap[4] >= width), None)
        if gap:
            gaps.remove(gap)
        else:
            gap = (len(sheets), 0, 0, *shape)
            sheets.append([])
        index, y, x, rows, columns = gap
        sheets[index].append(Piece(level, source, (slice(y, y + height), slice(x, x + width))))
        down, across = (-(-(side + STRIDE // 2) // STRIDE) * STRIDE for side in (height, width))
        left = [(index, y, x + across, height, columns - across), (index, y + down, x, rows - down, columns)]
        gaps += [gap for gap in left if min(gap[3:]) > 0]
    return sheets


def _sheet(shape: tuple[int, int], pieces: list[Piece], sizes: dict[int, tuple[int, int]]) -> Sheet:
    owner = np.full((shape[0] // STRIDE, shape[1] // STRIDE), -1, np.int16)
    to_photo = []
    for index, (level, source, target) in enumerate(pieces):
        owner[tuple(map(_own_cells, source, target, sizes[level]))] = index
        y, x = ((s.start - t.start + 0.5) * 2**level - 0.5 for s, t in zip(source, target, strict=True))
        to_photo.append((2**level, x, y, x, y))
    return Sheet(shape, pieces, owner.ravel(), np.array(to_photo, np.float32))


def _own_cells(source: slice, target: slice, length: int) -> slice:
    """A piece's cells along one axis, less those so near a cut that the neighbouring part sees better."""
    rim = _OVERLAP // 2 - STRIDE
    start, stop = target.start + rim * (source.start > 0), target.stop - rim * (source.stop < length)
    return slice(start // STRIDE, -(-stop // STRIDE))
