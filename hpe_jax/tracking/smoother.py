"""The backward pass for files: each pose is smoothed in the light of those before and after it.

A cubic smoothing spline is what a constant-velocity Kalman smoother computes. Several, from stiff to slack,
are fitted, and each moment takes those whose error is least there by Stein's unbiased risk estimate.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jaxtyping import Float

from hpe_jax.estimation.faces import Faces
from hpe_jax.tracking import kalman
from hpe_jax.tracking.tracks import apply_pose, joined, pose_of

T = TypeVar("T")
_BLOCK, _CONTEXT = 32, 24  # frames that are smoothed at once, and frames on each side that inform them
_STIFFNESS = np.array([0, 0.02, 0.1, 0.5, 3, 30, 30000])  # with time counted in frames
_RISK_FRAMES = 10  # the deviation of the window that the risk is summed over


def smooth_stream(frames: Iterable[tuple[T, float, Faces]]) -> Iterator[tuple[T, float, Faces]]:
    """Smooths a tracker's raw results a block at a time, so that memory stays flat.

    Args:
      frames: (anything, the time in seconds, the faces) for each frame, from `Tracker(smooth=False)`.

    Yields:
      The same, with the faces smoothed. If the stream fails, the frames before the failure still come out.
    """
    past: list[tuple[float, Faces]] = []
    waiting: list[tuple[T, float, Faces]] = []

    def release(count: int) -> Iterator[tuple[T, float, Faces]]:
        span = past + [frame[1:] for frame in waiting]
        block = _smooth_span(span, slice(len(past), len(past) + count))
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


def _smooth_span(span: list[tuple[float, Faces]], wanted: slice) -> list[Faces]:
    """The smoothed faces of the wanted frames."""
    counts = [len(faces) for _, faces in span]
    if not any(counts):
        return [faces for _, faces in span[wanted]]
    faces, times = joined([faces for _, faces in span]), np.repeat([time_s for time_s, _ in span], counts)
    measured = pose_of(faces)
    pose = jax.tree.map(np.copy, measured)
    for person in np.unique(faces.id):
        own = faces.id == person
        pose.place[own], pose.rotation[own] = smoothed(times[own], measured.at(own))
    faces = dataclasses.replace(faces, **apply_pose(faces.landmarks, measured, pose))
    ends = np.cumsum(counts)
    return [faces[end - count : end] for end, count in zip(ends[wanted], counts[wanted], strict=True)]


def smoothed(time_s: Float[np.ndarray, "t"], measured: kalman.Pose) -> kalman.Pose:
    """One face's poses, with less noise and no lag."""
    if len(time_s) < 5:
        return measured
    steps = measured.at(np.s_[1:]).minus(measured.at(np.s_[:-1]))
    path = np.concatenate([0 * steps[:1], steps]).cumsum(0, np.float64).reshape(-1, 6)
    smoothers = _splines(time_s)
    corrections = smoothers @ path - path
    leverage = np.diagonal(smoothers, axis1=1, axis2=2)[..., None]
    risk = _window(len(path), _RISK_FRAMES) @ (corrections**2 / _noise(steps) + 2 * leverage)
    weight = np.exp((risk.min(0) - risk) / 2)
    correction = (weight * corrections).sum(0) / weight.sum(0)
    return measured.plus(correction.reshape(-1, 2, 3).astype(np.float32))


def _splines(time_s: Float[np.ndarray, "t"]) -> Float[np.ndarray, "stiffness t t"]:
    """The matrices that smooth values at these times."""
    dt = np.diff(time_s) + 1e-6
    frames = np.maximum(dt / np.median(dt), 0.25)[:, None]  # times may repeat
    identity = np.eye(len(time_s))
    bending = np.diff(np.diff(identity, axis=0) / frames, axis=0) / np.sqrt((frames[1:] + frames[:-1]) / 2)
    return np.linalg.inv(identity + _STIFFNESS[:, None, None] * (bending.T @ bending))


def _noise(steps: Float[np.ndarray, "steps 2 3"]) -> Float[np.ndarray, "t 6"]:
    """The variance of the measurement noise round each frame."""
    power = kalman.notched_power(np.stack([steps[2:], steps[1:-1], steps[:-2]], 1))
    window = _window(len(steps) + 1, _CONTEXT / 2)[:, 1:-2]
    power = np.tensordot(window / window.sum(1, keepdims=True), np.minimum(power, kalman.MAX_NOISE), 1)
    return power.min(1).repeat(3, -1) + 1e-6


def _window(count: int, deviation: float) -> Float[np.ndarray, "t t"]:
    frame = np.arange(count)
    return np.exp(-0.5 * ((frame[:, None] - frame) / deviation) ** 2)
