"""Proposing faces with the detector, and choosing among the proposals. It runs on NumPy and under `jit`."""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array, namespace
from hpe_jax.estimation import sheets
from hpe_jax.estimation.checks import check_face_count
from hpe_jax.estimation.compiling import compiled, each, full_precision
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes
from hpe_jax.models.detector import detect_cells
from hpe_jax.models.model import Model
from hpe_jax.models.store import Weights

MIN_SCORE = 0.5
_MIN_ALONE = 0.7  # the score that the detector needs where no pose net confirms it
_HAND_OVER_SIZE = 14
_BLOCK = 256


def propose(
    model: Model, image: np.ndarray, threshold: float
) -> tuple[Float[np.ndarray, "n 4"], Float[np.ndarray, "n"]]:
    """The boxes that the detector scores at least `threshold`, and their scores, best first."""
    levels, run, found = sheets.levels_of(image, model.first_level), _compiled_cells(model.detector), []
    for sheet in sheets.plan(*image.shape[:2], model.first_level):
        cells = np.asarray(run(sheets.draw(sheet, levels)))
        kept = np.flatnonzero(cells[0] >= threshold)
        found.append(_in_photo(cells[:, kept], sheet.owner[kept], sheet.to_photo, model.first_level))
    box, score = (np.concatenate(part) for part in zip(*found, strict=True))
    order = np.argsort(-score, kind="stable")[: np.count_nonzero(score)]
    order = order[~overshadowed(box[order])]
    check_face_count(len(order))
    return box[order], score[order]


def propose_traced(model: Model, image: Array, count: int) -> tuple[Float[Array, "n 4"], Float[Array, "n"]]:
    """The best `count` of `propose`, padded with scores of 0."""
    levels, plan = (
        sheets.levels_of(image, model.first_level),
        sheets.plan(*image.shape[:2], model.first_level),
    )
    canvases = jnp.stack([sheets.draw(sheet, levels) for sheet in plan])
    cells = each(functools.partial(_cells, model.detector), canvases)
    found = [
        _in_photo(c, sheet.owner, sheet.to_photo, model.first_level)
        for c, sheet in zip(cells, plan, strict=True)
    ]
    box, score = (jnp.concatenate(part) for part in zip(*found, strict=True))
    score, best = jax.lax.top_k(score, min(len(score), 4 * count + 32))  # a face peaks on up to three levels
    box = box[best]
    score = jnp.where(overshadowed(box) | (score < proposal_threshold(model)), 0, score)
    score, best = jax.lax.top_k(jnp.pad(score, (0, count)), count)
    return box.at[best].get(mode="clip"), score


def confirm(model: Model, faces: Faces, detector_score: Float[Array, "n"]) -> Faces:
    """Scores proposals that the pose net has seen, best first. Doubtful ones and repeats lose `valid`."""
    xp, score = namespace(faces.score, detector_score), joint_score(model, faces, detector_score)
    faces = dataclasses.replace(faces, score=score, valid=score >= MIN_SCORE)
    if len(faces) < 2:
        return faces
    faces = faces[xp.argsort(-score, stable=True)]
    return dataclasses.replace(faces, valid=faces.valid & ~overshadowed(faces.box))


def joint_score(model: Model, faces: Faces, detector_score: Float[Array, "n"]) -> Float[Array, "n"]:
    """The two nets' odds, multiplied."""
    if not model.spec.confidence:
        return detector_score
    both = detector_score * faces.score
    return both / (both + (1 - detector_score) * (1 - faces.score) + 1e-9)


def overshadowed(box: Float[Array, "n 4"]) -> Bool[Array, "n"]:
    """Which boxes show the same face as one that comes before them."""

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
    return (boxes.iou(a, b) > 0.35) | (boxes.containment(a, b) > 0.8)


def proposal_threshold(model: Model) -> float:
    return model.min_proposal if model.spec.confidence else _MIN_ALONE


def _cells(detector: Weights, canvas: Float[Array, "h w 1"]) -> Float[Array, "5 cells"]:
    """Each cell's score and box. The score is 0 where a neighbouring cell sees the same face better."""
    with full_precision():
        logit, box = detect_cells(detector.variables, canvas)
    rows, columns = logit.shape
    around_logit, around_box = (
        jnp.pad(logit, 1, constant_values=-jnp.inf),
        jnp.pad(box, ((1, 1), (1, 1), (0, 0))),
    )
    peak = jnp.ones_like(logit, bool)
    for y, x in itertools.product(range(3), repeat=2):
        shifted = (slice(y, y + rows), slice(x, x + columns))
        peak &= (around_logit[shifted] <= logit) | (boxes.iou(around_box[shifted], box) < 0.4)
    return jnp.concatenate([(peak * jax.nn.sigmoid(logit)).reshape(1, -1), box.reshape(-1, 4).T])


@functools.lru_cache(maxsize=8)
def _compiled_cells(detector: Weights) -> Callable[[Array], Array]:
    return compiled(functools.partial(_cells, detector))


def _in_photo(cells: Array, owner: np.ndarray, to_photo: np.ndarray, first_level: int) -> tuple[Array, Array]:
    mapping = to_photo[owner]
    box, scale = cells[1:].T, mapping[:, 0]
    # A face at the small end of the detector's range is boxed better on the level before, if there is one.
    answers = (owner >= 0) & ((boxes.side(box) >= _HAND_OVER_SIZE) | (scale == 2**first_level))
    return box * scale[:, None] + mapping[:, 1:], cells[0] * answers
