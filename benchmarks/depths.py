"""Paper [B]'s refinement in video: does a track gain from learning its own face's depths?

    python benchmarks/depths.py DATA [--split=validation] [--clips=7] [--model=default]

DATA is a folder of avatars, as docs/rendering.md describes. In each clip one rendered person looks about
for ten seconds. The errors are those of the second half, when the depths have been learnt.
"""

import argparse
import collections
from collections.abc import Iterator

import jax
import numpy as np
from common import report

from hpe_jax import Faces, Tracker, load_model
from hpe_jax.geometry import camera, landmarks, rotations
from hpe_jax.geometry.landmarks import MeanFace
from hpe_jax.geometry.refine import Refinement, refine
from hpe_jax.rendering.assets import Assets, load_assets
from hpe_jax.rendering.clips import Frame, driven_clip
from hpe_jax.rendering.poses import facing

FRAMES, RATE = 150, 15
SWINGS_DEG, SWINGS_HZ = np.array([50, 20, 10]), (0.15, 0.4)
NOISE = 0.15  # of one frame's landmarks, over the face's radius. Neighbouring frames share their errors

fit = jax.jit(refine)


def looking_about(assets: Assets, seed: int) -> Iterator[Frame]:
    rng = np.random.default_rng(seed)
    phase = 2 * np.pi * (rng.uniform(*SWINGS_HZ, 3) * np.arange(FRAMES)[:, None] / RATE + rng.random(3))
    return driven_clip(assets, seed, facing(*(SWINGS_DEG * np.sin(phase)).T), fps=RATE)


def learnt(face: MeanFace, found: Refinement) -> MeanFace:
    """The fit's depths become the prior, which narrows by as much as this view says about them."""
    fitted = landmarks.centred(found.landmarks) @ found.rotation
    depth = fitted[:, 2] * landmarks.radius(face.points[:, :2]) / landmarks.radius(fitted[:, :2])
    precision = face.depth_sigma**-2 + (found.rotation[:2, 2] ** 2).sum() / NOISE**2
    return MeanFace(np.c_[face.points[:, :2], depth], precision**-0.5)


def errors(frame: Frame, found: Faces, rotation: np.ndarray, face: MeanFace) -> tuple[float, float, float]:
    """In degrees, in millimetres, and as the logarithm of the distance over the true one."""
    rotation, position = camera.locate(frame.camera, found.landmarks[:, :2], rotation, face.points)
    (true_rotation,), (true_position,) = frame.scene.camera_rotations, frame.scene.positions
    return (
        rotations.geodesic_angle(rotation, true_rotation),
        np.linalg.norm(position - true_position),
        np.log(position[2] / true_position[2]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--split", default="validation")
    parser.add_argument("--clips", type=int, default=7)
    parser.add_argument("--model", default="default")
    args = parser.parse_args()
    assets, mean = load_assets(args.data, args.split), load_model(args.model).mean_face
    results = collections.defaultdict(list)
    for seed in range(args.clips):
        tracker, own, rows = (
            Tracker(args.model, smooth=False, max_faces=1),
            mean,
            collections.defaultdict(list),
        )
        for index, frame in enumerate(looking_about(assets, seed)):
            for found in tracker.update(frame.scene.image, frame.time_s):
                with_mean, with_own = (
                    jax.device_get(fit(found.landmarks[:, :2], found.rotation, face)) for face in (mean, own)
                )
                own = learnt(own, with_own)
                if index >= FRAMES / 2:
                    rows["the net alone"].append(errors(frame, found, found.rotation, mean))
                    rows["the mean face's depths"].append(errors(frame, found, with_mean.rotation, mean))
                    rows["its own depths"].append(errors(frame, found, with_own.rotation, own))
        for name, values in rows.items():
            degrees, millimetres, ratio = np.transpose(values)
            results[name].append((degrees.mean(), millimetres.mean(), 100 * ratio.std()))
    for name, values in results.items():
        means = np.mean(values, 0).tolist()
        report(name, **dict(zip(("geodesic_deg", "position_mm", "wobble_percent"), means, strict=True)))


if __name__ == "__main__":
    main()
