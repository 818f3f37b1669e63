"""The pyramid atlas: an image's levels on tiles of a few fixed shapes, so that no new size compiles."""

import functools
import math
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from hpe_jax.arrays import Array
from hpe_jax.geometry.pyramid import MISSING, Pyramid
from hpe_jax.models.spec import STRIDE

Shape = tuple[int, int]
# The largest is as tall as a halved 1080p frame.
SHAPES = ((128, 192), (160, 256), (240, 352), (352, 240), (544, 544))  # rows and columns, by area
_TILE_COST = 6000  # a call's overhead, in pixels
_OVERLAP = 32  # between the parts of a level that is cut up; it holds any face that the next level misses
_TOP_SIZE = 36  # the pyramid ends once a frame-filling face is this small


class Piece(NamedTuple):
    level: int
    source: tuple[slice, slice]
    target: tuple[slice, slice]


class Tile(NamedTuple):
    shape: Shape
    pieces: list[Piece]
    owner: Int[np.ndarray, "cells"]  # the piece that each of the detector's cells speaks for, or -1
    to_image: Float[np.ndarray, "pieces 5"]  # a scale, then the offsets of a box's four coordinates

    @property
    def regions(self) -> Int[np.ndarray, "pieces 4"]:
        """The box of the image that each piece shows."""
        return np.array(
            [np.array([x.start, y.start, x.stop, y.stop]) << level for level, (y, x), _ in self.pieces]
        )


def cover(pyramid: Pyramid, first_level: int) -> list[Tile]:
    """The plan for a whole image, with the levels that it needs made beforehand, each from the last."""
    height, width, _ = pyramid.image.shape
    for level in _levels(height, width, first_level):
        pyramid.make(level)
    return plan(height, width, first_level)


@functools.lru_cache(maxsize=64)
def plan(height: int, width: int, first_level: int, shapes: tuple[Shape, ...] = SHAPES) -> list[Tile]:
    """The cheapest tiles, of the given shapes, that hold an image's levels from `first_level` on."""
    sizes = {level: (height >> level, width >> level) for level in _levels(height, width, first_level)}
    area = (height >> first_level) * (width >> first_level)
    # On a much smaller shape, the overlaps would cost more than it saves.
    worth_trying = [shape for shape in shapes if area <= 4 * math.prod(shape)] or shapes[-1:]
    options = (
        [_shrunk(pieces, shape, shapes) for pieces in _pack(_parts(sizes, shape), shape)]
        for shape in worth_trying
    )
    cheapest = min(options, key=lambda option: sum(math.prod(shape) + _TILE_COST for shape, _ in option))
    return [_tile(shape, pieces, sizes) for shape, pieces in cheapest]


def draw(tile: Tile, pyramid: Pyramid) -> Float[Array, "h w 1"]:
    """The tile's pixels, with `MISSING` between its pieces."""
    canvas: Array = np.full((*tile.shape, 1), MISSING)
    for level, source, target in tile.pieces:
        if isinstance(pyramid.image, np.ndarray):
            canvas[target] = pyramid.region(level, *source)
        else:
            canvas = jax.lax.dynamic_update_slice(
                canvas, pyramid.region(level, *source), (target[0].start, target[1].start, 0)
            )
    return canvas


def _levels(height: int, width: int, first: int) -> range:
    """There are none for an image that is too small to have a pixel at the first."""
    if not min(height, width) >> first:
        return range(0)
    return range(first, max(first, math.ceil(math.log2(min(height, width) / _TOP_SIZE))) + 1)


def _spans(length: int, limit: int) -> list[slice]:
    starts = range(0, max(1, length - _OVERLAP), limit - _OVERLAP)
    return [slice(start, min(start + limit, length)) for start in starts]


def _parts(sizes: dict[int, Shape], shape: Shape) -> list[Piece]:
    """The levels, cut up to fit the shape. None has its place yet."""
    return [
        Piece(level, (rows, columns), (rows, columns))
        for level, (height, width) in sizes.items()
        for rows in _spans(height, shape[0])
        for columns in _spans(width, shape[1])
    ]


def _size(piece: Piece) -> Shape:
    rows, columns = piece.source
    return rows.stop - rows.start, columns.stop - columns.start


def _pack(parts: list[Piece], shape: Shape) -> list[list[Piece]]:
    """Guillotine packing, largest first, with at least half a cell between pieces."""
    packed: list[list[Piece]] = []
    gaps: list[tuple[int, int, int, int, int]] = []  # tile, y, x, rows, columns
    for part in sorted(parts, key=lambda part: -math.prod(_size(part))):
        height, width = _size(part)
        gap = next((gap for gap in gaps if gap[3] >= height and gap[4] >= width), None)
        if gap:
            gaps.remove(gap)
        else:
            gap = (len(packed), 0, 0, *shape)
            packed.append([])
        index, y, x, rows, columns = gap
        packed[index].append(part._replace(target=(slice(y, y + height), slice(x, x + width))))
        down, across = (-(-(side + STRIDE // 2) // STRIDE) * STRIDE for side in (height, width))
        left = [(index, y, x + across, height, columns - across), (index, y + down, x, rows - down, columns)]
        gaps += [gap for gap in left if min(gap[3:]) > 0]
    return packed


def _shrunk(pieces: list[Piece], shape: Shape, shapes: tuple[Shape, ...]) -> tuple[Shape, list[Piece]]:
    """The pieces on the smallest shape that holds them all."""
    tallest, widest = (max(sides) for sides in zip(*map(_size, pieces), strict=True))
    for smaller in shapes[: shapes.index(shape)]:
        if tallest <= smaller[0] and widest <= smaller[1] and len(packed := _pack(pieces, smaller)) == 1:
            return smaller, packed[0]
    return shape, pieces


def _tile(shape: Shape, pieces: list[Piece], sizes: dict[int, Shape]) -> Tile:
    owner = np.full((shape[0] // STRIDE, shape[1] // STRIDE), -1, np.int16)
    to_image = []
    for index, (level, source, target) in enumerate(pieces):
        owner[tuple(map(_own_cells, source, target, sizes[level]))] = index
        y, x = ((s.start - t.start + 0.5) * 2**level - 0.5 for s, t in zip(source, target, strict=True))
        to_image.append((2**level, x, y, x, y))
    return Tile(shape, pieces, owner.ravel(), np.array(to_image, np.float32))


def _own_cells(source: slice, target: slice, length: int) -> slice:
    """A piece's cells along one axis, less those so near a cut that the neighbouring part sees better."""
    rim = _OVERLAP // 2 - STRIDE
    start, stop = target.start + rim * (source.start > 0), target.stop - rim * (source.stop < length)
    return slice(start // STRIDE, -(-stop // STRIDE))
