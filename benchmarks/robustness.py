"""A model's error on spoiled faces and steep views, and how well it knows its own error.

    python benchmarks/robustness.py DATASET DATA [--model=NAME] [--only spoiled steep doubt sideways]

DATA also holds the head mesh and the scenes, as for training.
"""

import argparse
import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import spoiling
from common import report

import hpe_datasets
from hpe_jax import Model, estimate, load_model
from hpe_jax.evaluation.predict import MIN_OVERLAP
from hpe_jax.geometry import boxes, rotations
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training import background, face_windows, tilt

PITCH_EDGES = (-60, -45, -30, -15, 15, 30, 45, 60)


def errors(model: Model, faces: Iterable[spoiling.Example]) -> dict[str, np.ndarray]:
    """Each face's errors, expected error and labelled elevation of the nose."""
    pairs = [(estimate(f["image"], boxes=f["box"][None], model=model), f["rotation"]) for f in faces]
    found, label = np.concatenate([p.rotation for p, _ in pairs]), np.stack([label for _, label in pairs])
    return {
        "geodesic": rotations.geodesic_angle(found, label),
        "mae": abs(rotations.wrap(rotations.to_angles(found) - rotations.to_angles(label))).mean(-1),
        "expected": np.concatenate([p.error_deg for p, _ in pairs]),
        "elevation": np.degrees(np.arcsin(label[:, 1, 2].clip(-1, 1))),
    }


def spoiled(model: Model, faces: list[spoiling.Example], _data: Path) -> None:
    clean = None
    for case, spoil in spoiling.CASES.items():
        rng = np.random.default_rng(0)
        each = errors(model, (spoil(face, rng) for face in faces))["geodesic"]
        clean = clean or float(each.mean())
        mean, gross = float(each.mean()), int((each > 45).sum())
        report("spoiled", case=case, geodesic_deg=mean, rise_deg=mean - clean, over_45_deg=gross)


def steep(model: Model, faces: list[spoiling.Example], data: Path) -> None:
    """By how far the nose points above the horizontal, which is the pitch of a frontal face."""
    spec = PoseSpec(crop_size=96)
    records = face_windows.Records(
        "", len(faces), lambda i: face_windows.make_record(faces[i], spec, extend=True)
    )
    tilted = (
        view | {"image": view["window"].repeat(3, -1)}
        for view in tilt.tilted_records(records, data / "head-mesh.npz")
    )
    for views, each in (("real", errors(model, faces)), ("tilted", errors(model, tilted))):
        for low, high in itertools.pairwise(PITCH_EDGES):
            if len(band := each["geodesic"][(low <= each["elevation"]) & (each["elevation"] < high)]):
                report(
                    "steep", views=views, band=[low, high], faces=len(band), geodesic_deg=float(band.mean())
                )


def doubt(model: Model, faces: list[spoiling.Example], data: Path) -> None:
    """Where labels come with their own uncertainty, the true error is taken to include it."""
    each = errors(model, faces)
    true = np.hypot(each["geodesic"], [face.get("sigma_deg", 0) for face in faces])
    for fifth, members in enumerate(np.array_split(each["expected"].argsort(), 5), 1):
        expected, measured = float(each["expected"][members].mean()), float(true[members].mean())
        report("doubt", fifth=fifth, expected_deg=expected, true_deg=measured, ratio=expected / measured)
    others = background.background_records(hpe_datasets.load("scenes_parquet:validation", data), PoseSpec())
    no_faces = (other | {"image": other["window"].repeat(3, -1), "rotation": np.eye(3)} for other in others)
    lowest, median = np.quantile(errors(model, no_faces)["expected"], (0.05, 0.5)).tolist()
    report("doubt on non-faces", fifth_percentile_deg=lowest, median_deg=median)


def sideways(model: Model, faces: list[spoiling.Example], _data: Path) -> None:
    for degrees in (0, 90, 180):
        rng = np.random.default_rng(0)
        views = (spoiling.turned(face, rng, degrees) for face in faces)
        overlaps = [boxes.iou(estimate(v["image"], model=model).box, v["box"]).max(initial=0) for v in views]
        report("sideways", degrees=degrees, found=float(np.mean(np.array(overlaps) > MIN_OVERLAP)))


def main() -> None:
    jobs = {job.__name__: job for job in (spoiled, steep, doubt, sideways)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset")
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--only", nargs="+", choices=jobs, default=jobs)
    args = parser.parse_args()
    faces = list(hpe_datasets.load(args.dataset, args.data))
    for name in args.only:
        jobs[name](load_model(args.model), faces, args.data)


if __name__ == "__main__":
    main()
