"""Times the library beside its peers, from NumPy images to NumPy angles.

    python benchmarks/speed.py crops  AFLW2000-3D.zip --peers=peers.jsonl
    python benchmarks/speed.py photos AFLW2000-3D.zip --peers=peers.jsonl
    python benchmarks/speed.py traced AFLW2000-3D.zip
    python benchmarks/speed.py video  CLIP            --peers=peers.jsonl

`--peers` is a file, or - for standard input, of JSON lines from the same machine and the same minute:
{"job": "crops", "peer": "opentrack", "ms": 0.9, "per_s": 1400}. `ms` is a median for one input at a time.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from common import milliseconds, read_clip, report

import hpe_datasets
from hpe_jax import Tracker, estimate
from hpe_jax.geometry import rotations

Peers = dict[str, dict[str, Any]]
BATCH = 64
MODELS = ("default", "fast", "accurate")


def speed_ups(peers: Peers, ms: float) -> dict[str, float]:
    return {f"times_{name}": peer["ms"] / ms for name, peer in peers.items()}


def warm_median(function: Any, *inputs: Any) -> float:
    milliseconds(function, *inputs)
    return float(np.median(milliseconds(function, *inputs)))


def read_faces(path: Path, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Images, boxes and labelled angles."""
    source = hpe_datasets.load("aflw2000", path)
    examples = [source[index] for index in range(0, len(source), step)]
    images, boxes, angles = (np.stack([e[key] for e in examples]) for key in ("image", "box", "angles"))
    return images, boxes[:, None], angles


def crops(path: Path, step: int, peers: Peers) -> None:
    images, boxes, angles = read_faces(path, step)
    batches = [x[: len(x) // BATCH * BATCH].reshape(-1, BATCH, *x.shape[1:]) for x in (images, boxes)]
    for model in MODELS:

        def yaw(image: np.ndarray, box: np.ndarray, model: str = model) -> np.ndarray:
            return estimate(image, boxes=box, model=model).yaw

        found = rotations.to_angles(estimate(images, boxes=boxes, model=model).rotation[:, 0])
        ms, mae = warm_median(yaw, images, boxes), float(abs(rotations.wrap(found - angles)).mean())
        report("one face", model=model, ms=ms, mae_deg=mae, **speed_ups(peers, ms))
        per_s = 1e3 * BATCH / warm_median(yaw, *batches)
        times = {f"times_{name}": per_s / peer["per_s"] for name, peer in peers.items()}
        report("batches", model=model, per_s=per_s, **times)


def photos(path: Path, step: int, peers: Peers) -> None:
    images, *_ = read_faces(path, step)
    for model in MODELS:
        ms = warm_median(lambda image, model=model: estimate(image, model=model).yaw, images)
        report("one photo", model=model, ms=ms, **speed_ups(peers, ms))


def traced(path: Path, step: int, _peers: Peers) -> None:
    """Under `jit`, with the images already on JAX's default device, which may be a GPU."""
    images, boxes, _ = read_faces(path, step)
    given = jax.jit(lambda image, box: estimate(image, boxes=box))
    jobs = {"boxes": given} | {
        f"max_faces={slots}": jax.jit(lambda image, _, slots=slots: estimate(image, max_faces=slots))
        for slots in (1, 16)
    }
    singly = [jax.device_put(list(x[:200])) for x in (images, boxes)]
    for name, job in jobs.items():
        ms = warm_median(lambda *inputs, job=job: jax.block_until_ready(job(*inputs)), *singly)
        report("one image under jit", device=jax.default_backend(), given=name, ms=ms)
    together = jax.device_put((images, boxes))
    ms = warm_median(lambda inputs: jax.block_until_ready(given(*inputs)), [together] * 3)
    apart = abs(
        rotations.to_angles(np.asarray(given(*together).rotation))
        - rotations.to_angles(estimate(images, boxes=boxes).rotation)
    )
    report(
        "one batch under jit",
        faces=len(images),
        per_s=1e3 * len(images) / ms,
        from_host_deg=float(apart.max()),
    )


def video(path: Path, _step: int, peers: Peers) -> None:
    frames, times = read_clip(path)

    def run(frames: list[np.ndarray], **options: Any) -> np.ndarray:
        """Each frame's time: the median of five passes after one that compiles."""
        return np.median([milliseconds(Tracker(**options).update, frames, times) for _ in range(6)][1:], 0)

    one = run(frames)
    report("tracking", mean_ms=one.mean(), median_ms=float(np.median(one)), **speed_ups(peers, one.mean()))
    fast = run(frames, model="fast").mean()
    report("tracking", model="fast", mean_ms=fast, **speed_ups(peers, fast))
    report("tracking without motion regions", mean_ms=run(frames, motion_regions=False).mean())
    four = run([np.tile(frame, (2, 2, 1)) for frame in frames]).mean()
    report("the clip four times in one frame", mean_ms=four, times_one=four / one.mean())


def main() -> None:
    jobs = {"crops": crops, "photos": photos, "traced": traced, "video": video}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("path", type=Path)
    parser.add_argument("--peers", type=argparse.FileType(), default=[])
    parser.add_argument("--step", type=int, default=1, help="use every STEP-th image")
    args = parser.parse_args()
    peers = {row["peer"]: row for row in map(json.loads, args.peers) if row["job"] == args.job}
    for row in peers.values():
        report(**row)
    jobs[args.job](args.path, args.step, peers)


if __name__ == "__main__":
    main()
