"""The few compiled programs behind the host path. Their shapes are fixed, and all compile at first use."""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from hpe_jax.arrays import Array
from hpe_jax.estimation import compiling, detect, tiles
from hpe_jax.estimation.compiling import Aim
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.packing import Packing
from hpe_jax.estimation.step import Pass, Query, step
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.model import Model
from hpe_jax.models.store import Weights

Program = Callable[..., Array]
Compiler = Callable[[Program, Aim], Program]

_BATCH = 8  # faces in the larger of the two pose programs

_QUERY = Query.of(Roi.of_box(np.zeros((1, 4), np.float32)))
QUERIES, PASSES = Packing(_QUERY), Packing(Pass(Faces.padding(1), _QUERY, _QUERY.aligned))
_LOCK = threading.Lock()  # threads that start together compile once
_first_process: int | None = None
_on_demand = False
_aim: Aim = "speed"
_compiler: Compiler = compiling.compiled


class Programs(NamedTuple):
    step: Program  # from windows and packed queries to packed passes, for 1 face or a batch
    batch: int
    cells: Program  # for each shape of tile
    pool: ThreadPoolExecutor  # OpenCV and XLA release the interpreter, so one batch is cut while another runs


def programs_of(model: Model) -> Programs:
    if not _on_demand:
        warm_up(model)
    return _programs_of(model, _aim)


def warm_up(model: Model) -> None:
    """Compiles every program of the model, so that no later call is slow."""
    check_not_forked()
    with _LOCK:
        _compile_all(model, _aim)


def compile_on_demand(aim: Aim = "speed", compiler: Compiler = compiling.compiled) -> None:
    """For a whole process: each program then waits until it is needed, or until a tracker asks for all.

    Args:
      aim: "start" suits a job of a few photos, which would take longer to compile for than to do.
      compiler: such as one that keeps programs on disk.
    """
    global _on_demand, _aim, _compiler
    _on_demand, _aim, _compiler = True, aim, compiler


def program(function: Program, *constants: object, aim: Aim = "speed") -> Program:
    """The function with its first arguments fixed, compiled in this process's way."""
    return _compiler(functools.partial(function, *constants), aim)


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
def _programs_of(model: Model, aim: Aim) -> Programs:
    batch = 1 if aim == "start" else _BATCH
    programs = Programs(program(_packed_step, model, aim=aim), batch, _cells_of(model.detector, aim), _pool())
    # Nearly every job needs this one, so it compiles while the detector runs.
    _pool().submit(_run_once, programs.step, (1, *model.spec.window_shape), (1, QUERIES.width))
    return programs


def _packed_step(model: Model, windows: Array, queries: Array) -> Array:
    return PASSES.pack(step(model, windows, QUERIES.unpack(queries)))


@functools.lru_cache(maxsize=8)
def _cells_of(detector: Weights, aim: Aim) -> Program:
    return program(detect.cells, detector, aim=aim)


@functools.lru_cache(maxsize=8)
def _compile_all(model: Model, aim: Aim) -> None:
    programs, window = _programs_of(model, aim), model.spec.window_shape
    count = programs.batch
    jobs = [_pool().submit(_run_once, programs.step, (count, *window), (count, QUERIES.width))]
    jobs += [_pool().submit(_run_once, programs.cells, (*shape, 1)) for shape in tiles.SHAPES]
    _run_once(programs.step, (1, *window), (1, QUERIES.width))  # under way already
    for job in jobs:
        job.result()


def _run_once(function: Program, *shapes: tuple[int, ...]) -> None:
    function(*(np.ones(shape, np.float32) for shape in shapes)).block_until_ready()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(4, os.cpu_count() or 1), "hpe-jax")
