"""Times the library beside its peers, from NumPy images to NumPy angles.

    python benchmarks/speed.py crops  AFLW2000-3D.zip --peers=peers.jsonl
    python benchmarks/speed.py photos AFLW2000-3D.zip --peers=peers.jsonl
    python benchmarks/speed.py traced AFLW2000-3D.zip
    python benchmarks/speed.py video  CLIP            --peers=peers.jsonl
    python benchmarks/speed.py sizes|stalls|gradient

`--peers` is a file, or - for standard input, of JSON lines from the same machine and the same minute:
{"job": "crops", "peer": "opentrack", "ms": 0.9, "per_s": 1400}. `ms` is a median for one input at a time.
"""

import argparse
import json
import resource
import time
from pathlib import Path
from typing import Any

import cv2
import jax
import numpy as np
from common import PHOTO, head, milliseconds, read_clip, report

from hpe_jax import Tracker, estimate
from hpe_jax.geometry import rotations
from hpe_jax.photos import read_photo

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
    import hpe_datasets  # here, so that the other jobs' memory is their own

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

    for model in MODELS[:2]:
        each = run(frames, model=model)
        mean_ms, median_ms = float(each[1:].mean()), float(np.median(each))
        means = {f"mean_times_{name}": peer["mean_ms"] / mean_ms for name, peer in peers.items()}
        report(
            "tracking",
            model=model,
            mean_ms=mean_ms,
            median_ms=median_ms,
            **speed_ups(peers, median_ms),
            **means,
        )


def sizes(_path: Path, _step: int, _peers: Peers) -> None:
    """The bundled photo, stretched to common sizes, and a crowd."""
    photo = read_photo(PHOTO)
    images = {
        f"{w} × {h}": cv2.resize(photo[: 512 * h // w], (w, h))
        for w, h in ((640, 480), (1920, 1080), (4000, 3000))
    }
    for name, image in (images | {"300 faces": np.tile(head(50), (15, 20, 1))}).items():
        for model in MODELS[:2]:
            ms = warm_median(lambda image, model=model: estimate(image, model=model).yaw, [image] * 7)
            report("one photo", size=name, model=model, ms=ms, faces=len(estimate(image, model=model)))


def stalls(_path: Path, _step: int, _peers: Peers) -> None:
    """A fresh process's frames, as the faces go from none to one to four."""
    frames = np.full((90, 480, 640, 3), 110, np.uint8)
    for first, (y, x) in zip((30, 60, 60, 60), ((20, 40), (20, 360), (260, 40), (260, 360)), strict=True):
        frames[first:, y : y + 200, x : x + 200] = head(100)
    first_ms, *later = milliseconds(Tracker().update, frames, np.arange(90) / 30).tolist()
    report("a fresh tracker", first_ms=first_ms, slowest_later_ms=max(later))


def gradient(_path: Path, _step: int, _peers: Peers) -> None:
    box = np.tile(np.float32([177, 84, 274, 177]), (8, 1, 1))
    slope, start = (
        jax.jit(jax.grad(lambda images: estimate(images, boxes=box).yaw.sum())),
        time.process_time(),
    )
    slope.lower(np.zeros((8, 450, 450, 3), np.float32)).compile()
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    report("compiling jit(grad) for eight images", cpu_seconds=time.process_time() - start, peak_mb=peak_mb)


def main() -> None:
    jobs = {job.__name__: job for job in (crops, photos, traced, video, sizes, stalls, gradient)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("path", type=Path, nargs="?")
    parser.add_argument("--peers", type=argparse.FileType(), default=[])
    parser.add_argument("--step", type=int, default=1, help="use every STEP-th image")
    args = parser.parse_args()
    peers = {row["peer"]: row for row in map(json.loads, args.peers) if row["job"] == args.job}
    for row in peers.values():
        report(**row)
    jobs[args.job](args.path, args.step, peers)


if __name__ == "__main__":
    main()
