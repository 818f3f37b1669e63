"""Looking for faces that no track is following."""

import numpy as np
from jaxtyping import Float

from hpe_jax.estimation import detect, host, sheets
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes
from hpe_jax.models.store import Model
from hpe_jax.tracking.motion import window

_MIN_SCORE = 0.6  # stricter than for photos: a false face would last, and a true one gets more chances


def search(
    model: Model, frame: np.ndarray, regions: Float[np.ndarray, "m 4"] | None, known: Float[np.ndarray, "n 4"]
) -> Faces:
    """The faces in the regions, or in the whole frame for None, other than the known ones."""
    parts = [(slice(0, None), slice(0, None))] if regions is None else _cheapest_cover(frame, regions)
    found, scores = [np.empty((0, 4), np.float32)], [np.empty(0, np.float32)]
    for rows, columns in parts:
        box, score = detect.propose(model.detector, frame[rows, columns], detect.proposal_threshold(model))
        new = ~detect.same_face(box[:, None], known - [columns.start, rows.start] * 2).any(-1)
        found.append(box[new] + np.array([columns.start, rows.start] * 2, np.float32))
        scores.append(score[new])
    faces = host.confirmed(model, frame, np.concatenate(found), np.concatenate(scores))
    return faces[(faces.score >= _MIN_SCORE) & ~detect.same_face(faces.box[:, None], known).any(-1)]


def _cheapest_cover(frame: np.ndarray, regions: np.ndarray) -> list[tuple[slice, slice]]:
    """The regions one by one, or the one box round them all, whichever the detector does sooner."""

    def cover(chosen: np.ndarray) -> list[tuple[slice, slice]]:
        return [part for part in map(window, chosen) if frame[part].size]

    def cost(parts: list[tuple[slice, slice]]) -> int:
        return sum(sheets.cost(*frame[part].shape[:2]) for part in parts)

    if len(regions) < 2:
        return cover(regions)
    return min(cover(regions), cover(boxes.around(regions.reshape(-1, 2))[None]), key=cost)
