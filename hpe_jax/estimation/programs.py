"""The few compiled programs behind the host path. Their shapes are fixed, and all compile at first use."""

import functools
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from hpe_jax.arrays import Array
from hpe_jax.estimation import detect, tiles
from hpe_jax.estimation.compiling import Program, compile_all
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.packing import Packing
from hpe_jax.estimation.step import Pass, Query, step
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.model import Model
from hpe_jax.models.store import Weights

BATCH = 8  # faces in the larger of the two pose programs

_QUERY = Query.of(Roi.of_box(np.zeros((1, 4), np.float32)))
QUERIES, PASSES = Packing(_QUERY), Packing(Pass(Faces.padding(1), _QUERY, _QUERY.aligned))
_LOCK = threading.RLock()  # threads that start together compile once
_first_process: int | None = None


class Programs(NamedTuple):
    step: Mapping[
        int, Callable[..., Array]
    ]  # by batch size: from windows and packed queries to packed passes
    cells: Mapping[tuple[int, int], Callable[..., Array]]  # by tile shape
    pool: ThreadPoolExecutor  # OpenCV and XLA release the interpreter, so one batch is cut while another runs


def programs_of(model: Model) -> Programs:
    check_not_forked()
    with _LOCK:
        return _programs_of(model)


def check_not_forked() -> None:
    """JAX's threads do not survive a fork, so a child that went on would hang."""
    global _first_process
    _first_process = _first_process or os.getpid()
    if _first_process != os.getpid():
        raise RuntimeError(
            "This process was forked from one that had already estimated poses, and JAX cannot run in it. "
            'Start workers with spawn, as in multiprocessing.get_context("spawn").'
        )


@functools.lru_cache(maxsize=8)
def _programs_of(model: Model) -> Programs:
    def packed_step(windows: Array, queries: Array) -> Array:
        return PASSES.pack(step(model, windows, QUERIES.unpack(queries)))

    sizes = (1, BATCH)
    shapes = [((size, *model.spec.window_shape), (size, QUERIES.width)) for size in sizes]
    steps = compile_all([Program(packed_step, each) for each in shapes], _pool())
    cells = _detector_programs(model.detector)
    return Programs(dict(zip(sizes, steps, strict=True)), cells, _pool())


@functools.lru_cache(maxsize=8)
def _detector_programs(detector: Weights) -> dict[tuple[int, int], Callable[..., Array]]:
    run = functools.partial(detect.cells, detector)
    compiled = compile_all([Program(run, ((*shape, 1),)) for shape in tiles.SHAPES], _pool())
    return dict(zip(tiles.SHAPES, compiled, strict=True))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(4, os.cpu_count() or 1), "hpe-jax")
