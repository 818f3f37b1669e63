"""IDF1 of the tracker on rendered clips of two to six people, with crossings, cuts, absences and full turns.

    python benchmarks/identity.py DATA [--split=validation] [--clips=36] [--model=default]

DATA is a folder of avatars, as docs/rendering.md describes. IDF1 is Ristani et al.'s: the share of true and
reported boxes that agree, under the best one-to-one pairing of true and reported ids in each clip. As in
MOTChallenge, a head that is mostly hidden counts neither for nor against.
"""

import argparse
import collections
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from common import report
from scipy.optimize import linear_sum_assignment

from hpe_jax import Faces, Tracker
from hpe_jax.geometry import boxes
from hpe_jax.rendering.assets import load_assets
from hpe_jax.rendering.clips import random_clip

MIN_OVERLAP, MIN_VISIBLE = 0.5, 0.6
SECONDS, RATE = 10, 15


class Counts(NamedTuple):
    true: int
    reported: int
    overlapping: int  # reported boxes that lie on a true one
    identified: int  # those that also have its id


def count(frames: Iterable[tuple[Faces, np.ndarray, np.ndarray]]) -> Counts:
    """From each frame's reported faces, and every person's true box and visible share."""
    true = reported = 0
    together: collections.Counter[tuple[int, int]] = collections.Counter()
    for faces, true_boxes, visible in frames:
        overlap = np.nan_to_num(boxes.iou(boxes.square(true_boxes)[:, None], boxes.square(faces.box)))
        true, reported = true + np.count_nonzero(visible >= MIN_VISIBLE), reported + len(faces)
        for person, face in zip(*linear_sum_assignment(overlap, maximize=True), strict=True):
            if overlap[person, face] >= MIN_OVERLAP and visible[person] >= MIN_VISIBLE:
                together[person, faces.id[face]] += 1
            elif overlap[person, face] >= MIN_OVERLAP:
                reported -= 1
    table = np.zeros(np.max([(0, 0), *together], 0) + 1, int)
    for pair, frame_count in together.items():
        table[pair] = frame_count
    identified = table[linear_sum_assignment(table, maximize=True)].sum()
    return Counts(int(true), reported, int(table.sum()), int(identified))


def scores(clips: list[Counts]) -> dict[str, float]:
    """IDF1, and what it would be if every id were right."""
    true, reported, overlapping, identified = np.sum(clips, 0).tolist()
    return {"idf1": 2 * identified / (true + reported), "detection_f1": 2 * overlapping / (true + reported)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--split", default="validation")
    parser.add_argument("--clips", type=int, default=36)
    parser.add_argument("--model", default="default")
    args = parser.parse_args()
    assets, results = load_assets(args.data, args.split), collections.defaultdict(list)
    for seed in range(args.clips):
        clip = list(random_clip(assets, seed, seconds=SECONDS, fps=RATE))
        people = len(clip[0].scene.boxes)
        variants = {"default": {}, "people given": {"people": people}, "heads": {"find": "heads"}}
        for name, options in variants.items():
            tracker = Tracker(args.model, **options)
            frames = ((tracker.update(f.scene.image, f.time_s), f.scene.boxes, f.scene.visible) for f in clip)
            results[name].append(count(frames))
    for name, counts in results.items():
        report(name, **scores(counts))


if __name__ == "__main__":
    main()
