"""What a model finds and what it makes up, on validation photos.

    python benchmarks/detection.py DATA [--model=NAME] [--only scenes nothing large masked classrooms groups]

DATA holds the training data's folders, and `fairface-test.parquet`.
"""

import argparse
import io
from pathlib import Path

import cv2
import numpy as np
import pyarrow.parquet as pq
from common import report

import hpe_datasets
from hpe_jax import Model, estimate, load_model
from hpe_jax.evaluation.metrics import summarise_detections
from hpe_jax.evaluation.predict import MIN_OVERLAP
from hpe_jax.geometry import boxes
from hpe_jax.photos import read_photo

MIN_HEAD_SIZE = 32


def scenes(model: Model, data: Path) -> None:
    photos = hpe_datasets.load("scenes_parquet:validation", data)
    report("scenes", **summarise_detections((p, estimate(p["image"], model=model)) for p in photos))


def nothing(model: Model, data: Path) -> None:
    images = _without_faces(data)
    faces, heads = (sum(map(len, estimate(images, model=model, find=find))) for find in ("faces", "heads"))
    report("no faces", photos=len(images), false_faces=faces, false_heads=heads)


def large(model: Model, data: Path) -> None:
    """Those photos, enlarged to 3 to 12 megapixels, under sensor noise. They lack real fine detail."""
    rng, counts = np.random.default_rng(0), []
    for image in _without_faces(data)[::4]:
        zoom = np.sqrt(rng.uniform(3e6, 12e6) / image[..., 0].size)
        enlarged = cv2.resize(
            image[..., 0].astype(np.float32), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC
        )
        counts.append(
            len(estimate(enlarged + 2 * rng.standard_normal(enlarged.shape, np.float32), model=model))
        )
    report("no faces, enlarged", photos=len(counts), false_faces_per_photo=float(np.mean(counts)))


def masked(model: Model, data: Path) -> None:
    faces = [
        f
        for f in hpe_datasets.load("faces_parquet:validation", data / "hard-faces")
        if f["name"].startswith(b"masked")
    ]
    overlaps = [boxes.iou(estimate(f["image"], model=model).box, f["box"]).max(initial=0) for f in faces]
    report("masked", faces=len(faces), found=float(np.mean(np.array(overlaps) > MIN_OVERLAP)))


def classrooms(model: Model, data: Path) -> None:
    """A result is true if its centre lies in a head's box that no surer result has taken."""
    found, true = [], []
    for photo in hpe_datasets.load("head_scenes_parquet:validation", data):
        heads, free = photo["head_boxes"], np.ones(len(photo["head_boxes"]), bool)
        for box in estimate(photo["image"], model=model, find="heads").box:
            offset = (abs(boxes.centre(box) - boxes.centre(heads)) / boxes.extent(heads)).max(-1)
            nearest = np.where(free, offset, np.inf).argmin()
            true.append(free[nearest] and offset[nearest] < 0.5)
            free[nearest] &= not true[-1]
        found += list(~free[boxes.side(heads) > MIN_HEAD_SIZE])
    report("classrooms", heads=len(found), found=float(np.mean(found)), true=float(np.mean(true)))


def groups(model: Model, data: Path) -> None:
    """FairFace's crops are centred on their faces."""
    table = pq.read_table(data / "fairface-test.parquet")
    hits = []
    for encoded in table["image"].to_pylist():
        image = read_photo(io.BytesIO(encoded))
        box, middle = estimate(image, model=model).box, len(image) / 2
        hits.append(((box[:, :2] < middle) & (middle < box[:, 2:])).all(-1).any())
    names = np.array(table["group"].to_pylist())
    report(
        "FairFace", **{name: float(np.mean(hits, where=names == name)) for name in np.unique(names).tolist()}
    )


def _without_faces(data: Path) -> list[np.ndarray]:
    return [photo["image"] for photo in hpe_datasets.load("scenes_parquet:validation", data / "no-faces")]


def main() -> None:
    jobs = {job.__name__: job for job in (scenes, nothing, large, masked, classrooms, groups)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    args = parser.parse_args()
    for name in args.only:
        jobs[name](load_model(args.model), args.data)


if __name__ == "__main__":
    main()
