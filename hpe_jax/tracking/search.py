"""Looking for faces that no track is following."""

import numpy as np
from jaxtyping import Float

from hpe_jax.estimation import detect, host
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes
from hpe_jax.models.model import Model

_THOROUGH_PROPOSAL = 0.15  # the whole frame is seldom searched, so more of it can go to the pose net
_GRID = 16  # regions snap to this, so that their sizes, and the detector's plans for them, recur
_SMALLEST_JOB = 45_000  # any region costs the detector as much as one of this many pixels


def search(
    model: Model, frame: np.ndarray, regions: Float[np.ndarray, "m 4"] | None, known: Float[np.ndarray, "n 4"]
) -> Faces:
    """The faces in the regions, or in the whole frame for None, other than the known ones."""
    parts = [(slice(0, None), slice(0, None))] if regions is None else _cheapest_cover(frame, regions)
    threshold = min(model.min_proposal, _THOROUGH_PROPOSAL if regions is None else 1)
    found, scores = [], []
    for rows, columns in parts:
        box, score = detect.propose(model, frame[rows, columns], threshold)
        new = ~detect.same_face(box[:, None], known - [columns.start, rows.start] * 2).any(-1)
        found.append(box[new] + np.array([columns.start, rows.start] * 2, np.float32))
        scores.append(score[new])
    if not any(map(len, found)):
        return Faces.padding(0)
    faces = host.confirmed(model, frame, np.concatenate(found), np.concatenate(scores))
    return faces[~detect.same_face(faces.box[:, None], known).any(-1)]


def _cheapest_cover(frame: np.ndarray, regions: np.ndarray) -> list[tuple[slice, slice]]:
    """The regions one by one, or the one box round them all, whichever the detector does sooner."""
    limit = np.array(frame.shape[1::-1] * 2)
    snapped = np.c_[regions[:, :2] // _GRID, -(-regions[:, 2:] // _GRID)] * _GRID
    parts = snapped.clip(0, limit).astype(int)
    parts = parts[(boxes.extent(parts) > 0).all(-1)]
    if len(parts) > 1:
        whole = boxes.around(parts.reshape(-1, 2))[None]
        parts = min(parts, whole, key=lambda box: np.maximum(boxes.extent(box).prod(-1), _SMALLEST_JOB).sum())
    return [(slice(y0, y1), slice(x0, x1)) for x0, y0, x1, y1 in parts.tolist()]
