"""The tracker's noise on real clips, and its jitter on their first frames held still under sensor noise.

python benchmarks/steadiness.py CLIP...
"""

import sys
from pathlib import Path

import numpy as np
from common import read_clip, report

from hpe_jax import Tracker
from hpe_jax.geometry import rotations

SENSOR_NOISE, STILL_FRAMES, SETTLING = 5, 120, 15  # grey levels on each channel; frames at 30 a second


def path_of(frames: list[np.ndarray], times: list[float], smooth: bool) -> np.ndarray:
    """The first face's rotation vectors, in degrees from where it starts."""
    tracker = Tracker(smooth=smooth)
    rotation = np.array([tracker.update(*pair).rotation[0] for pair in zip(frames, times, strict=True)])
    return rotations.to_rotation_vector(rotations.relative(rotation, rotation[0]))


def main(clip: Path) -> None:
    frames, times = read_clip(clip)
    # White noise has a sixth of the variance of its second difference. Real jerks count as noise here.
    noise = float(np.sqrt((np.diff(path_of(frames, times, False), 2, axis=0) ** 2).mean() / 6))
    grain = np.random.default_rng(0).standard_normal
    still = [frames[0] + SENSOR_NOISE * grain(frames[0].shape, np.float32) for _ in range(STILL_FRAMES)]
    ticks = [index / 30 for index in range(STILL_FRAMES)]
    raw, smooth = (float(np.sqrt(path_of(still, ticks, on)[SETTLING:].var(0).mean())) for on in (False, True))
    report("steadiness", clip=clip.name, noise_deg=noise, still_raw_deg=raw, still_smoothed_deg=smooth)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        main(Path(name))
