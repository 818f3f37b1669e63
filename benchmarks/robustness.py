"""A model's error on corrupted faces, and how well it knows its own error.

    python benchmarks/robustness.py DATASET DATA [--model=NAME] [--only corrupted doubt sideways]

DATA also holds the scenes, as for training.
"""

import argparse
from pathlib import Path

import corruptions
import numpy as np
from common import report

import hpe_datasets
from hpe_jax import Model, estimate, load_model
from hpe_jax.evaluation.predict import MIN_OVERLAP
from hpe_jax.geometry import boxes, rotations
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training import mining


def errors(model: Model, faces: list[corruptions.Example]) -> dict[str, np.ndarray]:
    """Each face's error, and its expected error."""
    results = estimate([face["image"] for face in faces], boxes=[face["box"] for face in faces], model=model)
    found, label = (
        np.concatenate([r.rotation for r in results]),
        np.stack([face["rotation"] for face in faces]),
    )
    return {
        "geodesic": rotations.geodesic_angle(found, label),
        "expected": np.concatenate([r.error_deg for r in results]),
    }


def corrupted(model: Model, faces: list[corruptions.Example], _data: Path) -> None:
    clean = None
    for case, corrupt in corruptions.CASES.items():
        rng = np.random.default_rng(0)
        each = errors(model, [corrupt(face, rng) for face in faces])["geodesic"]
        clean = clean or float(each.mean())
        mean, gross = float(each.mean()), int((each > 30).sum())
        report("corrupted", case=case, geodesic_deg=mean, rise_deg=mean - clean, over_30_deg=gross)


def doubt(model: Model, faces: list[corruptions.Example], data: Path) -> None:
    """Where labels come with their own uncertainty, the true error is taken to include it."""
    each = errors(model, faces)
    true = np.hypot(each["geodesic"], [face.get("sigma_deg", 0) for face in faces])
    for fifth, members in enumerate(np.array_split(each["expected"].argsort(), 5), 1):
        expected, measured = float(each["expected"][members].mean()), float(true[members].mean())
        report("doubt", fifth=fifth, expected_deg=expected, true_deg=measured, ratio=expected / measured)
    others = mining.scene_records(hpe_datasets.load("scenes_parquet:validation", data), PoseSpec(), None, 4)
    no_faces = [other | {"image": other["window"], "rotation": np.eye(3)} for other in others]
    lowest, median = np.quantile(errors(model, no_faces)["expected"], (0.05, 0.5)).tolist()
    report("doubt on non-faces", fifth_percentile_deg=lowest, median_deg=median)


def sideways(model: Model, faces: list[corruptions.Example], _data: Path) -> None:
    for degrees in (0, 90, 180):
        rng = np.random.default_rng(0)
        views = (corruptions.turned(face, rng, degrees) for face in faces)
        overlaps = [boxes.iou(estimate(v["image"], model=model).box, v["box"]).max(initial=0) for v in views]
        report("sideways", degrees=degrees, found=float(np.mean(np.array(overlaps) > MIN_OVERLAP)))


def main() -> None:
    jobs = {job.__name__: job for job in (corrupted, doubt, sideways)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    parser.add_argument("--step", type=int, default=1, help="use every STEP-th face")
    args = parser.parse_args()
    source = hpe_datasets.load(args.dataset, args.data)
    faces = [source[index] for index in range(0, len(source), args.step)]
    for name in args.only:
        jobs[name](load_model(args.model), faces, args.data)


if __name__ == "__main__":
    main()
