"""From the detector's cells to proposals, and from measured proposals to faces, on NumPy or under `jit`."""

import dataclasses
import math
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array, namespace
from hpe_jax.estimation.compiling import full_precision
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.step import LOST_DEG, REPORT_SCORE
from hpe_jax.estimation.tiles import Tile
from hpe_jax.geometry import boxes, pyramid
from hpe_jax.models.model import Model, detector_net
from hpe_jax.models.store import Weights

Find = Literal["faces", "heads"]
NO_PEAK = -100.0  # the logit of a cell that proposes nothing
SMALLEST_FACE = 12  # that the detector finds reliably, in pixels of a pyramid level

_FACING_DEG = 120  # a head shows a face if its nose points this near the camera
_BLOCK = 256


class Proposals(NamedTuple):
    box: Float[Array, "n 4"]
    logit: Float[Array, "n"]


def cells(detector: Weights, canvas: Float[Array, "h w 1"]) -> Float[Array, "6 cells"]:
    """Runs the detector on a tile.

    Returns:
      For each cell, a logit for faces, one for heads, and a box. A logit is `NO_PEAK` where a neighbouring
      cell has a higher one.
    """
    net = detector_net(detector.spec)
    with full_precision():
        logits, box = net.apply(detector.variables, pyramid.fill_missing(canvas)[None])
    logits, box = jnp.stack([logits[0, ..., 0], logits[0, ..., -1]]), box[0]
    peak = logits >= jax.lax.reduce_window(logits, -np.inf, jax.lax.max, (1, 3, 3), (1, 1, 1), "SAME")
    return jnp.concatenate([jnp.where(peak, logits, NO_PEAK).reshape(2, -1), box.reshape(-1, 4).T])


def in_image(
    tile: Tile, tile_cells: Float[Array, "6 cells"], find: Find, chosen: np.ndarray | slice = slice(None)
) -> Proposals:
    """What a tile's chosen cells propose, in the image's pixels."""
    owner, tile_cells = tile.owner[chosen], tile_cells[:, chosen]
    box, mapping = tile_cells[2:].T, tile.to_image[owner]
    logit = namespace(box).where(owner >= 0, tile_cells[row_of(find)], NO_PEAK)
    return Proposals(box * mapping[:, :1] + mapping[:, 1:], logit)


def row_of(find: Find) -> int:
    """The row of `cells` that holds the logits for what is to be found."""
    return int(find == "heads")


def first_level(model: Model, min_size: float | None) -> int:
    """The finest level of the pyramid that the detector has to look at."""
    return model.first_level if min_size is None else max(0, math.floor(math.log2(min_size / SMALLEST_FACE)))


def logit_of(score: float) -> float:
    return math.log(score / (1 - score))


def reported(faces: Faces, find: Find, min_size: float | None = None) -> Faces:
    """Measured proposals, best first. Those that are not wanted, or repeat a better one, lose `valid`."""
    valid = faces.valid & (faces.score >= REPORT_SCORE)
    if find == "faces":
        valid &= shows_face(faces)
    if min_size is not None:
        valid &= boxes.side(faces.box) >= min_size
    return ranked(dataclasses.replace(faces, valid=valid))


def shows_face(faces: Faces) -> Bool[Array, "*faces"]:
    is_known = ~(faces.error_deg > LOST_DEG)  # the error is NaN for a net that does not give one
    return is_known & (faces.rotation[..., 2, 2] > math.cos(math.radians(_FACING_DEG)))


def ranked(faces: Faces) -> Faces:
    """The valid faces first, by score. One that repeats a better one loses `valid`."""
    if len(faces) < 2:
        return faces
    faces = faces[descending(faces.valid + faces.score)]
    return dataclasses.replace(faces, valid=faces.valid & ~non_maxima(faces.box))


def descending(values: Float[Array, "n"]) -> Array:
    """The indices of the values from largest to smallest, with ties in their own order."""
    return (
        np.argsort(-values, kind="stable")
        if namespace(values) is np
        else jax.lax.top_k(values, len(values))[1]
    )


def non_maxima(box: Float[Array, "n 4"]) -> Bool[Array, "n"]:
    """Non-maximum suppression: which boxes show the same face as one that comes before them."""

    def beaten(rows: Array, rivals: Array) -> Array:
        return (same_face(box[rows][:, None], box[rivals]) & (rivals < rows[:, None])).any(-1)

    everyone = np.arange(len(box))
    if len(box) <= _BLOCK or namespace(box) is not np:
        return beaten(everyone, everyone)
    result = np.zeros(len(box), bool)
    for band in np.array_split(np.argsort(box[:, 1]), len(box) // _BLOCK):  # a crowd, a band at a time
        near = (box[:, 3] > box[band, 1].min()) & (box[:, 1] < box[band, 3].max())
        result[band] = beaten(band, everyone[near])
    return result


def same_face(a: Float[Array, "... 4"], b: Float[Array, "... 4"]) -> Bool[Array, "..."]:
    """A box within another is a part of that face, unless it is far smaller: then it is someone behind."""
    overlap = boxes.iou(a, b)
    return (overlap > 0.35) | ((overlap > 0.1) & (boxes.containment(a, b) > 0.8))
