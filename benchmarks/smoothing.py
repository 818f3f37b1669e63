"""Scores the filter and the backward pass against exact truth, at 30 frames a second.

    python benchmarks/smoothing.py [biwi-motion.parquet] [--noise DEG...]

The truth is a motionless head, swings in closed form, and BIWI's recorded motion. The file has `sequence`,
`frame` and `rotation` columns. BIWI's labels jitter by more than our nets do, and a filter that removes
their jitter would be marked down for it, so the truth is the labels with everything over 5 Hz removed.
"""

import argparse
from collections.abc import Callable

import jax
import numpy as np
import pyarrow.parquet as pq
from common import report
from scipy import signal
from scipy.spatial.transform import Rotation

from hpe_jax.tracking import kalman, smoother

RATE, LENGTH, SETTLING = 30, 330, 30
TIMES = np.arange(LENGTH) / RATE
BOX = np.array([0, 0, 100, 100], np.float32)
FREQUENCIES = (0.1, 0.2, 0.5, 1, 2, 3, 5, 7.5, 10)
AMPLITUDES = (1, 3, 20)
AXES = np.array([[0, 1, 0], [1, 0, 0], [0.6, 0, 0.8], [1 / 3, 2 / 3, 2 / 3]])
Method = Callable[[np.ndarray], np.ndarray]  # from measured rotations to estimated ones


@jax.jit
def forward(measured: np.ndarray) -> jax.Array:
    def step(state: kalman.Filter, rotation: jax.Array) -> tuple[kalman.Filter, jax.Array]:
        state = kalman.update(state, 1 / RATE, BOX, rotation)
        return state, state.rotation

    return jax.lax.scan(step, kalman.init(BOX, measured[0]), measured)[1]


def backward(measured: np.ndarray) -> np.ndarray:
    return smoother.smoothed(TIMES, kalman.Pose.of(np.tile(BOX, (LENGTH, 1)), measured)).rotation


def estimated(method: Method, truth: Rotation, noise_deg: float, seed: int) -> Rotation:
    noise = Rotation.from_rotvec(np.random.default_rng(seed).normal(0, noise_deg, (LENGTH, 3)), degrees=True)
    return Rotation.from_matrix(np.array(method((noise * truth).as_matrix().astype(np.float32))))


def rms_error(method: Method, clips: list[Rotation], noise_deg: float) -> float:
    errors = [estimated(method, truth, noise_deg, seed) * truth.inv() for seed, truth in enumerate(clips)]
    return float(np.sqrt(np.mean([error.as_rotvec(degrees=True)[SETTLING:] ** 2 for error in errors])))


def response(method: Method, amplitude: float, hertz: float, noise_deg: float) -> tuple[float, float]:
    """The share of a swing that is kept, and its lag in frames, beside the unfiltered measurements."""
    wave, ratios = np.exp(2j * np.pi * hertz * TIMES), []
    for seed, axis in enumerate(AXES):
        truth = Rotation.from_rotvec(amplitude * wave.imag[:, None] * axis, degrees=True)
        paths = (estimated(m, truth, noise_deg, seed).as_rotvec() @ axis for m in (method, np.asarray))
        ratios.append(np.divide(*((path / wave)[SETTLING:].sum() for path in paths)))
    return abs(np.mean(ratios)), -np.angle(np.mean(ratios)) * RATE / (2 * np.pi * hertz)


def recorded_clips(path: str) -> list[Rotation]:
    """BIWI's unbroken runs of `LENGTH` frames, without the labels' jitter."""
    table = pq.read_table(path).sort_by([("sequence", "ascending"), ("frame", "ascending")]).to_pydict()
    rotation = np.reshape(table["rotation"], (-1, 3, 3))
    low_pass, clips = signal.butter(4, 5, fs=RATE, output="sos"), []
    for run in np.split(rotation, np.flatnonzero(np.diff(table["frame"]) != 1) + 1):
        for start in range(0, len(run) - LENGTH + 1, LENGTH):
            clips.append(Rotation.from_matrix(signal.sosfiltfilt(low_pass, run[start : start + LENGTH], 0)))
    return clips


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?")
    parser.add_argument("--noise", type=float, nargs="+", default=[0.1, 0.2, 0.3], help="on each axis")
    args = parser.parse_args()
    clips = {"still_deg": [Rotation.identity(LENGTH)] * 8}
    if args.path:
        clips["recorded_deg"] = recorded_clips(args.path)
    for noise_deg in args.noise:
        for name, method in (("forward", forward), ("backward", backward)):
            swings = [
                response(method, size, hertz, noise_deg) for size in AMPLITUDES for hertz in FREQUENCIES
            ]
            kept, lag = np.transpose(swings)
            errors = {key: rms_error(method, truth, noise_deg) for key, truth in clips.items()}
            worst = {"least_kept": kept.min(), "most_kept": kept.max(), "most_lag_frames": lag.max()}
            report(name, noise_deg=noise_deg, **worst, **errors)


if __name__ == "__main__":
    main()
