"""The path for concrete images: cut windows with OpenCV, and run compiled nets on a few fixed shapes."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array
from hpe_jax.estimation import detect, pose, second_look
from hpe_jax.estimation.compiling import compiled
from hpe_jax.estimation.faces import PADDING_ROW, Faces, pack, unpack
from hpe_jax.geometry import pyramid, warp
from hpe_jax.models.model import Model
from hpe_jax.models.spec import PoseSpec

_BATCHES = (1, 2, 4, 16)  # each compiles when it is first needed
Net = Callable[..., Array]  # from windows, then an array for each further input, to one row for each face


def find_faces(model: Model, image: np.ndarray) -> Faces:
    """Every face in one image, best first."""
    return confirmed(model, image, *detect.propose(model, image, detect.proposal_threshold(model)))


def confirmed(model: Model, image: np.ndarray, box: Float[np.ndarray, "n 4"], score: np.ndarray) -> Faces:
    """The detector's proposals that the pose net agrees with, best first."""
    faces = detect.confirm(model, unpack(measure_boxes(model, [image] * len(box), box, score=score)), score)
    return faces if faces.valid.all() else faces[faces.valid]


def measure_boxes(
    model: Model,
    images: Sequence[np.ndarray],
    box: Float[np.ndarray, "n 4"],
    *turn: np.ndarray,
    usable: Bool[np.ndarray, "n"] | None = None,
    score: np.ndarray | None = None,
) -> Float[np.ndarray, "n row"]:
    """Packed `Faces`, one for each image and its box. `score` is the detector's, if the boxes are."""

    def measure_where(wanted: np.ndarray, box: np.ndarray, way: np.ndarray) -> np.ndarray:
        """With a last column that says whether a second look is wanted."""
        net, jobs = _compiled_measure(model), np.concatenate([box, way[:, None]], 1, dtype=np.float32)
        if 0 < len(box) == len(images) and wanted.all():
            return run_on_windows(net, model.spec, images, box, jobs, *turn)
        rows = np.tile(np.append(PADDING_ROW, np.float32(0)), (len(box), 1))
        if wanted.any():
            faces = (np.flatnonzero(wanted) % len(images)).tolist()
            chosen, turns = [images[face] for face in faces], (angle[faces] for angle in turn)
            rows[wanted] = run_on_windows(net, model.spec, chosen, box[wanted], jobs[wanted], *turns)
        return rows

    usable = np.ones(len(box), bool) if usable is None else usable
    rows = measure_where(usable, box, np.full(len(box), pose.PLAIN))
    if not rows[:, -1].any():
        return rows[:, :-1]
    return second_look.revised(model, lambda *job: measure_where(*job)[:, :-1], rows[:, :-1], box, score)


def run_on_windows(
    net: Net, spec: PoseSpec, images: Sequence[np.ndarray], box: Float[np.ndarray, "n 4"], *inputs: np.ndarray
) -> np.ndarray:
    """Runs a compiled net on the window round each box, in batches of a few fixed sizes."""

    placement = warp.place_window(box, spec.crop_size)
    rims = warp.unused_rim(box, placement, spec.crop_size).tolist()

    def run(chunk: slice) -> np.ndarray:
        count = chunk.stop - chunk.start
        size = next(size for size in _BATCHES if size >= count)
        windows = np.zeros((size, *spec.window_shape), np.float32)
        for i, window in zip(range(chunk.start, chunk.stop), windows, strict=False):
            pyramid.cut_window(
                images[i], pyramid.Placement(placement.level[i], placement.origin[i]), window, rims[i]
            )
        rows = chunk if count == size else np.minimum(np.arange(size) + chunk.start, chunk.stop - 1)
        return np.array(net(windows, *(values[rows] for values in inputs)))[:count]

    if len(box) <= _BATCHES[-2]:
        return run(slice(0, len(box)))
    return np.concatenate(list(_pool(os.getpid()).map(run, _chunks(len(box)))))


def _chunks(count: int) -> list[slice]:
    """Splits a count so that little of any batch is padding."""
    chunks, start = [], 0
    while left := count - start:
        size = min(left, _BATCHES[-1] if left > 12 else _BATCHES[-2])
        chunks.append(slice(start, start := start + size))
    return chunks


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """OpenCV and XLA release the interpreter, so one chunk is cut while another is computed."""
    return ThreadPoolExecutor(min(4, os.cpu_count() or 1), "hpe-jax")


@functools.lru_cache(maxsize=8)
def _compiled_measure(model: Model) -> Net:
    def measure(windows: Array, jobs: Float[Array, "n 5"], *turn: Array) -> Array:
        faces = pose.measure(model, windows, jobs[:, :4], *turn, way=jobs[:, 4])
        return jnp.c_[pack(faces), second_look.is_wanted(model, faces, jobs[:, :4])]

    return compiled(measure)
