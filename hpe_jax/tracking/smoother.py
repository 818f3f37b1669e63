"""The backward pass for files: the filter runs each way in time, and the two answers are fused."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.estimation.faces import Faces, pack, unpack
from hpe_jax.geometry import rotations
from hpe_jax.tracking import kalman
from hpe_jax.tracking.follow import reposed

T = TypeVar("T")
_BLOCK, _CONTEXT = 32, 24  # frames that are smoothed at once, and frames on each side that inform them
_SPAN = _BLOCK + 2 * _CONTEXT


def filtered(
    time_s: Float[Array, "t"],
    box: Array,
    rotation: Array,
    error_deg: Array,
    tuning: kalman.Tuning = kalman.TUNING,
) -> kalman.Filter:
    """The filter's state after each of a face's measurements."""

    def step(state: kalman.Filter, measurement: tuple[Array, ...]) -> tuple[kalman.Filter, kalman.Filter]:
        return (state := kalman.update(state, *measurement, tuning=tuning)), state  # type: ignore[misc]

    dt = abs(jnp.diff(time_s, prepend=time_s[:1]))
    return jax.lax.scan(step, kalman.init(box[0], rotation[0]), (dt, box, rotation, error_deg))[1]


def smoothed(
    time_s: Float[Array, "t"],
    box: Array,
    rotation: Array,
    error_deg: Array,
    count: Array,
    tuning: kalman.Tuning = kalman.TUNING,
) -> tuple[Array, Array]:
    """The first `count` measurements' places and rotations, in the light of those before and after."""
    back = jnp.maximum(count - 1 - jnp.arange(len(time_s)), 0)
    forward = filtered(time_s, box, rotation, error_deg, tuning)
    backward = filtered(time_s[back], box[back], rotation[back], error_deg[back], tuning)
    backward = jax.tree.map(lambda field: field[back], backward)
    share = forward.covariance[..., :1] / (forward.covariance[..., :1] + backward.covariance[..., :1])
    place = forward.place + share[:, 0] * (backward.place - forward.place)
    return place, rotations.interpolate(forward.rotation, backward.rotation, share[:, 1])


def smooth_stream(frames: Iterable[tuple[T, float, Faces]]) -> Iterator[tuple[T, float, Faces]]:
    """Smooths a tracker's raw (anything, time, faces) a block at a time, so that memory stays flat.

    If the stream fails, the frames before the failure still come out.
    """
    past: list[tuple[float, Faces]] = []
    waiting: list[tuple[T, float, Faces]] = []

    def release(count: int) -> Iterator[tuple[T, float, Faces]]:
        span = past + [frame[1:] for frame in waiting]
        block = _smooth_span(span)[len(past) :][:count]
        ready = [(item, time_s, faces) for (item, time_s, _), faces in zip(waiting, block, strict=False)]
        past[:] = span[: len(past) + count][-_CONTEXT:]
        del waiting[:count]
        return iter(ready)

    try:
        for frame in frames:
            waiting.append(frame)
            if len(waiting) == _BLOCK + _CONTEXT:
                yield from release(_BLOCK)
    except (OSError, ValueError):
        yield from release(len(waiting))
        raise
    yield from release(len(waiting))


def _smooth_span(span: list[tuple[float, Faces]]) -> list[Faces]:
    if not span:
        return []
    counts = [len(faces) for _, faces in span]
    rows, ids = (
        np.concatenate([pack(faces) for _, faces in span]),
        np.concatenate([faces.id for _, faces in span]),
    )
    times = np.repeat([time_s - span[0][0] for time_s, _ in span], counts).astype(np.float32)
    for face_id in np.unique(ids):
        own = np.flatnonzero(ids == face_id)
        padded = np.pad(own, (0, _SPAN - len(own)), "edge")
        rows[own] = np.asarray(_smooth_rows(times[padded], rows[padded], len(own)))[: len(own)]
    edges = np.cumsum(counts)[:-1]
    return list(map(unpack, np.split(rows, edges), np.split(ids, edges)))


@jax.jit
def _smooth_rows(time_s: Array, rows: Array, count: Array) -> Array:
    faces = unpack(rows)
    return pack(reposed(faces, *smoothed(time_s, faces.box, faces.rotation, faces.error_deg, count)))
