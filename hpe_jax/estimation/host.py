"""The path for concrete images: read pixels with OpenCV, and loop in Python over a few compiled programs."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.estimation import detect, tiles
from hpe_jax.estimation.checks import check_face_count
from hpe_jax.estimation.detect import Find, Proposals
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.programs import PASSES, QUERIES, Programs, programs_of
from hpe_jax.estimation.step import MAX_PASSES, Pass, Query, surer
from hpe_jax.geometry.camera import Camera
from hpe_jax.geometry.pyramid import MISSING, Pyramid
from hpe_jax.geometry.roi import Roi
from hpe_jax.geometry.windows import cut_window
from hpe_jax.models.model import Model

T = TypeVar("T")


def find_faces(
    model: Model,
    image: np.ndarray,
    find: Find = "faces",
    min_size: float | None = None,
    camera: Camera | None = None,
) -> Faces:
    """Every face in one image, best first."""
    pyramid = Pyramid(image)
    plan = tiles.cover(pyramid, detect.first_level(model, min_size))
    return confirm(model, pyramid, propose(model, pyramid, plan, find), find, min_size, camera)


def propose(
    model: Model,
    pyramid: Pyramid,
    plan: Sequence[tiles.Tile],
    find: Find = "faces",
    threshold: float | None = None,
) -> Proposals:
    """Runs the detector.

    Args:
      model: the nets.
      pyramid: the image's, in grey.
      plan: the tiles to look at: those of `tiles.plan`, or some of them.
      find: what to propose.
      threshold: the score that a proposal needs, if not the model's own.

    Returns:
      One box for each face, best first.
    """
    programs, least = programs_of(model), detect.logit_of(threshold or model.min_proposal)

    def search(tile: tiles.Tile) -> Proposals:
        cells = np.asarray(programs.cells(tiles.draw(tile, pyramid)))
        return detect.in_image(tile, cells, find, np.flatnonzero(cells[detect.row_of(find)] >= least))

    found = _map(programs, search, plan) or [Proposals(np.empty((0, 4), np.float32), np.empty(0, np.float32))]
    box, logit = found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
    order = detect.descending(logit)[: np.count_nonzero(logit >= least)]
    if len(order) > 1:
        order = order[~detect.non_maxima(box[order])]
    check_face_count(len(order))
    return Proposals(box[order], logit[order])


def confirm(
    model: Model,
    pyramid: Pyramid,
    proposals: Proposals,
    find: Find = "faces",
    min_size: float | None = None,
    camera: Camera | None = None,
) -> Faces:
    """The proposals that the pose net agrees with, best first."""
    images = [pyramid] * len(proposals.box)
    faces = measure(model, images, Roi.of_box(proposals.box), prior=proposals.logit, camera=camera)
    faces = detect.reported(faces, find, min_size)
    return faces if faces.valid.all() else faces[faces.valid]


def measure(
    model: Model,
    images: Sequence[np.ndarray | Pyramid],
    roi: Roi,
    *,
    aligned: bool | Bool[np.ndarray, "n"] = False,
    prior: Float[np.ndarray, "n"] | None = None,
    camera: Camera | None = None,
) -> Faces:
    """Repeats the step on each ROI until it settles.

    Args:
      model: the nets.
      images: an image, or its pyramid, for each ROI.
      roi: where the faces are thought to be.
      aligned: whether the ROIs come from landmarks or a filter, so that TSIR is not needed.
      prior: the logits that the ROIs hold a head. Without them, one that seems empty is tried again.
      camera: with it, crops undo what the lens does off its axis.

    Returns:
      A face for each ROI, whatever its score, relative to the line of sight.
    """
    if not len(images):
        return Faces.padding(0)
    pyramids = [Pyramid.of(image, model.spec.colour) for image in images]
    roi = Roi(*(field.astype(np.float32, copy=False) for field in roi))  # as the program will place it
    faces, query, settled = _run(model, pyramids, Query.of(roi, aligned, prior, camera))
    rows = np.arange(len(images))
    for _ in range(MAX_PASSES - 1):
        if settled.all():
            break
        rows, query = jax.tree.map(lambda field, again=~settled: field[again], (rows, query))
        later, query, settled = _run(model, [pyramids[row] for row in rows], query)
        faces.assign(rows, surer(faces[rows], later))
    return faces


def _run(model: Model, pyramids: Sequence[Pyramid], query: Query) -> Pass:
    """One step for any number of faces."""
    programs, spec, queries = programs_of(model), model.spec, QUERIES.pack(query)
    placement = spec.place_window(query.roi)
    places = list(zip(pyramids, *(field.tolist() for field in placement), strict=True))

    def run(chunk: slice) -> np.ndarray:
        windows = np.full((len(places[chunk]), *spec.window_shape), MISSING)
        for (pyramid, level, origin, rim), window in zip(places[chunk], windows, strict=True):
            cut_window(pyramid, level, origin, rim, window)
        return np.asarray(programs.step(windows, queries[chunk]))

    return PASSES.unpack(np.concatenate(_map(programs, run, _chunks(len(places), programs.batch))))


def _chunks(count: int, batch: int) -> list[slice]:
    """Full batches, and then the rest one by one."""
    batched = count - count % batch
    batches = [slice(start, start + batch) for start in range(0, batched, batch)]
    return batches + [slice(start, start + 1) for start in range(batched, count)]


def _map(programs: Programs, function: Callable[..., T], jobs: Sequence[object]) -> list[T]:
    return list((programs.pool.map if len(jobs) > 1 else map)(function, jobs))
