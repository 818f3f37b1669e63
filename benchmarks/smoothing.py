"""Scores the Kalman filter on BIWI's real head motion with noise added, or tunes it.

    python benchmarks/smoothing.py biwi-motion.parquet [--noise=DEG] [--tune]

The file has `sequence`, `frame` and `rotation` columns. Odd sequences tune, and even ones score.
"""

import argparse
import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pyarrow.parquet as pq
from scipy.ndimage import gaussian_filter1d

from hpe_jax.geometry import rotations
from hpe_jax.tracking import kalman, smoother

RATE, LENGTH = 30, 150
BOX = jnp.tile(jnp.array([0.0, 0, 100, 100]), (LENGTH, 1))


def read_clips(path: str, parity: int) -> tuple[np.ndarray, np.ndarray]:
    """Times and rotations of clips of `LENGTH` frames, with the recording's gaps."""
    table = pq.read_table(path).to_pydict()
    sequence, frame = np.array(table["sequence"]), np.array(table["frame"])
    rotation = np.array(table["rotation"], np.float32).reshape(-1, 3, 3)
    clips = []
    for number in np.unique(sequence[sequence % 2 == parity]):
        rows = np.flatnonzero(sequence == number)
        clips += list(rows[np.argsort(frame[rows])][: len(rows) // LENGTH * LENGTH].reshape(-1, LENGTH))
    return (frame[clips] / RATE).astype(np.float32), rotation[clips]


def noisy(truth: np.ndarray, deviation: Any) -> np.ndarray:
    noise = np.random.default_rng(0).standard_normal((*truth.shape[:2], 3), np.float32)
    return rotations.from_rotation_vector(noise * np.float32(deviation)) @ truth


def forward(times: Any, measured: Any, tuning: kalman.Tuning) -> Any:
    return jax.vmap(lambda t, r: smoother.filtered(t, BOX, r, 0 * t, tuning).rotation)(times, measured)


def offsets(estimate: Any, truth: Any) -> Any:
    return rotations.to_rotation_vector(rotations.relative(estimate, truth))


def rms(error: Any, settling: int = 15) -> Any:
    return jnp.sqrt((error[:, settling:] ** 2).mean((1, 2)))


def lag_frames(estimate: Any, truth: np.ndarray, times: np.ndarray) -> float:
    """The delay that best explains the error: its regression on the true velocity."""
    steady = np.round(RATE * (times[:, 2:] - times[:, :-2])) == 2
    velocity = offsets(truth[:, 2:], truth[:, :-2])[steady] / 2
    return float(-(offsets(estimate, truth)[:, 1:-1][steady] * velocity).sum() / (velocity**2).sum())


def tune(path: str) -> kalman.Tuning:
    """Least error in motion, over a range of noise, while a still face loses four fifths of its jitter."""
    times, real = read_clips(path, 1)
    # Besides the real clips: their paths made small, smooth and late to start; stopping early; and none.
    paths, frames = gaussian_filter1d(offsets(real, real[:, :1]), 2, axis=1), np.arange(LENGTH)
    made_up = [0.2 * paths[:, np.maximum(frames - 70, 0)], paths[:, np.minimum(frames, 40)], 0 * paths]
    truth = np.concatenate([real, *map(rotations.from_rotation_vector, made_up)])
    times = np.concatenate([times, *[np.indices(times.shape, np.float32)[1] / RATE] * 3])
    levels = ([0.25, 0.35, 0.45], [0.1, 0.25, 0.45], [0.1, 0.25, 0.45], [0.1, 0.25, 0.45, 0.65])
    deviation = np.concatenate([np.resize(choices, len(real)) for choices in levels])[:, None, None]
    measured = noisy(truth, deviation)

    def cost(logs: kalman.Tuning) -> Any:
        error = offsets(forward(times, measured, jax.tree.map(jnp.exp, logs)), truth) / deviation
        moving, gentle, stopped, still = jnp.split(error, 4)
        unrest = jnp.maximum(rms(stopped, 70) - 0.24, 0) + jnp.maximum(rms(still) - 0.19, 0)
        return (rms(moving) ** 2 + 0.1 * rms(gentle) + 2 * unrest).mean()

    logs, optimizer = jax.tree.map(jnp.log, kalman.TUNING), optax.adam(optax.linear_schedule(0.1, 0, 300))
    state, gradient = optimizer.init(logs), jax.jit(jax.grad(cost))
    for _ in range(300):
        updates, state = optimizer.update(gradient(logs), state)
        logs = optax.apply_updates(logs, updates)
    return jax.tree.map(lambda value: float(f"{np.exp(value):.2g}"), logs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument(
        "--noise", type=float, nargs="+", default=[0.2, 0.3, 0.45], help="degrees on each axis"
    )
    parser.add_argument("--tune", action="store_true")
    args = parser.parse_args()
    tuning = kalman.TUNING
    if args.tune:
        print(tuning := tune(args.path))
    times, truth = read_clips(args.path, 0)
    run = jax.jit(lambda t, r: forward(t, r, tuning))
    both_ways = jax.jit(jax.vmap(lambda t, r: smoother.smoothed(t, BOX, r, 0 * t, LENGTH, tuning)[1]))
    still = np.broadcast_to(truth[:, :1], truth.shape)
    for deviation in args.noise:
        measured, row = noisy(truth, deviation), {"noise_deg": deviation}
        for name, estimate in (
            ("raw", measured),
            ("forward", run(times, measured)),
            ("backward", both_ways(times, measured)),
        ):
            row[f"{name}_rms_deg"] = float(np.sqrt((rms(offsets(estimate, truth)) ** 2).mean()))
            row[f"{name}_lag_frames"] = lag_frames(estimate, truth, times)
        row["still_rms_deg"] = float(
            np.sqrt((rms(offsets(run(times, noisy(still, deviation)), still)) ** 2).mean())
        )
        print(json.dumps({key: round(value, 3) for key, value in row.items()}))


if __name__ == "__main__":
    main()
