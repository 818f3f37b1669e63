"""Heads from every side: rendered ones with exact poses, real ones from behind, backlight, and a full turn.

python benchmarks/sides.py DATA [--model=default] [--only=rendered,behind,backlight,circle] [--count=2100]

DATA holds `avatars`, `faces`, `no-faces` and `heads`. It needs the `render` extra.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from common import report

import jax_hpe
from hpe_jax.geometry import boxes, rotations
from hpe_jax.rendering import clips, heads, lighting, poses, rasterizer
from hpe_jax.rendering.assets import Assets, decode, group_of, load_assets
from hpe_jax.rendering.people import random_person

BEHIND_DEG = 112
# A head's share of its usual light. Pixel values go as the square root, so the second leaves 12% of those.
BACKLIGHT = {"light": 0.12, "pixel_values": 0.12**2}


def measure(model: str, images: Sequence[np.ndarray], box: Sequence[np.ndarray]) -> np.ndarray:
    """The rotation of the head in each image's box."""
    found = jax_hpe.estimate(list(images), boxes=[np.array([b], np.float32) for b in box], model=model)
    return np.concatenate([faces.rotation for faces in found])


def rendered(assets: Assets, model: str, count: int) -> None:
    names, images, truth, points = zip(
        *(heads.render_head(assets, seed) for seed in range(count)), strict=True
    )
    measured = measure(model, [decode(image) for image in images], boxes.around(np.array(points)))
    errors = rotations.geodesic_angle(measured, np.array(truth))
    side, steepness, _ = np.abs(rotations.to_direction(np.array(truth))).T
    views = {
        "level": (side < 60) & (steepness < 30),
        "steep": (side < 60) & (steepness >= 30),
        "side": (side >= 60) & (side < 100),
        "behind": side >= 100,
    }
    for view, chosen in views.items():
        mean, median = float(errors[chosen].mean()), float(np.median(errors[chosen]))
        report(f"rendered, {view}", heads=int(chosen.sum()), geodesic=mean, median=median)
    groups = np.array([group_of(name) for name in names])
    for group in np.unique(groups):
        means = {view: float(errors[chosen & (groups == group)].mean()) for view, chosen in views.items()}
        report(f"avatar group {group}", heads=int((groups == group).sum()), **means)


def real_from_behind(data: Path, model: str) -> None:
    rows = pq.read_table(data / "heads/validation.parquet").to_pylist()
    rows = [row for row in rows if abs(row["azimuth_deg"] or 0) > BEHIND_DEG]
    measured = measure(model, [decode(row["image"]) for row in rows], [row["head_box"] for row in rows])
    errors = rotations.wrap(rotations.to_direction(measured)[:, 0] - [row["azimuth_deg"] for row in rows])
    report("real heads from behind", heads=len(rows), within_45_deg=float((np.abs(errors) <= 45).mean()))


def backlight(assets: Assets, model: str, count: int) -> None:
    """Level heads before a white wall, in their usual light and in less."""
    shares, wall = {"usual": 1.0, **BACKLIGHT}, np.ones((heads.SIZE, heads.SIZE, 3), np.float32)
    images, truth, box = {name: [] for name in shares}, [], []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        person, head = random_person(assets, rng), poses.facing(*rng.uniform(-1, 1, 3) * [60, 30, 15])
        pose = poses.Pose(head, poses.facing(rotations.to_direction(head)[0] / 2), np.array([0, 0, 1000]))
        camera = heads.close_up(person, pose, 60)
        layer = rasterizer.draw(person, pose, lighting.random_light(rng, np.eye(3)), camera, wall.shape[:2])
        for name, share in shares.items():
            images[name].append(lighting.develop(lighting.over(layer * np.float32([share] * 3 + [1]), wall)))
        truth.append(head)
        box.append(boxes.around(heads.project_landmarks(person, pose, camera)))
    errors = {
        name: float(rotations.geodesic_angle(measure(model, pictures, box), np.array(truth)).mean())
        for name, pictures in images.items()
    }
    worse = {f"worse_at_12%_of_{name}": errors[name] - errors["usual"] for name in BACKLIGHT}
    report("backlight", heads=count, geodesic=errors["usual"], **worse)


def full_circle(assets: Assets, model: str, count: int) -> None:
    """A frame counts as tracked if a reported face's centre is within a face's size of the true one."""
    errors, ids, frames = [], [], 0
    for seed in range(count):
        tracker, seen = jax_hpe.Tracker(model), set()
        for frame in clips.full_circle(assets, seed):
            faces, (box,) = tracker.update(frame.scene.image, frame.time_s), frame.scene.boxes
            near = faces[
                np.linalg.norm(boxes.centre(faces.box) - boxes.centre(box), axis=-1) < boxes.side(box)
            ]
            errors += rotations.geodesic_angle(near.rotation[:1], frame.scene.rotations).tolist()
            seen |= set(near.id.tolist())
            frames += 1
        ids.append(len(seen))
    report("full circle", clips=count, tracked=len(errors) / frames, geodesic=float(np.mean(errors)), ids=ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--only", default="rendered,behind,backlight,circle")
    parser.add_argument(
        "--count", type=int, default=2100, help="rendered heads; the other jobs scale with it"
    )
    flags = parser.parse_args()
    assets = load_assets(flags.data, "validation")
    jobs = {
        "rendered": lambda: rendered(assets, flags.model, flags.count),
        "behind": lambda: real_from_behind(flags.data, flags.model),
        "backlight": lambda: backlight(assets, flags.model, flags.count // 7),
        "circle": lambda: full_circle(assets, flags.model, max(flags.count // 500, 1)),
    }
    for name in flags.only.split(","):
        jobs[name]()


if __name__ == "__main__":
    main()
