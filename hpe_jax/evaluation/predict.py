"""Running a model over a data set of labelled faces."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from hpe_jax import Faces, Model, estimate
from hpe_jax.estimation import host
from hpe_jax.geometry import boxes, landmarks, rotations
from hpe_jax.geometry.roi import Roi

MIN_OVERLAP = 0.3  # the IoU above which a found face is the labelled one
_BATCH = 16


class Labels(NamedTuple):
    name: list[str]
    box: Float[np.ndarray, "n 4"]
    rotation: Float[np.ndarray, "n 3 3"]
    angles: Float[np.ndarray, "n 3"]  # in benchmark order, as the data set gives them
    landmarks: Float[np.ndarray, "n 68 3"]


def predict(model: Model, examples: Sequence[Any], detect: bool) -> tuple[Labels, Faces]:
    """One prediction for each example. `valid` is false where the detector missed the face."""
    labels: list[tuple[Any, ...]] = []
    found: list[Faces] = []
    for start in tqdm(range(0, len(examples), _BATCH), "Evaluating", disable=None, leave=False):
        batch = [examples[index] for index in range(start, min(start + _BATCH, len(examples)))]
        labels += map(label_of, batch)
        found += (_detected if detect else _given)(model, batch)
    return stacked(labels), jax.tree.map(lambda *fields: np.concatenate(fields), *found)


def label_of(example: dict[str, Any]) -> tuple[Any, ...]:
    angles = example["angles"] if "angles" in example else rotations.to_angles(example["rotation"])
    return example["name"].decode(), example["box"], example["rotation"], angles, example["landmarks"]


def stacked(labels: Iterable[tuple[Any, ...]]) -> Labels:
    names, *arrays = zip(*labels, strict=True)
    return Labels(list(names), *map(np.stack, arrays))


def labelled_one(found: Float[np.ndarray, "n 4"], label: Float[np.ndarray, "4"]) -> int | None:
    """Which of the boxes found shows the labelled face. Where the label has no box, the largest does."""
    if not len(found):
        return None
    if np.isnan(label).any():
        return int(boxes.side(found).argmax())
    overlap = boxes.iou(found, label)
    return int(overlap.argmax()) if overlap.max() > MIN_OVERLAP else None


def _given(model: Model, batch: list[dict[str, Any]]) -> list[Faces]:
    images = [example["image"] for example in batch]
    box, points = (np.stack([example[key] for example in batch]) for key in ("box", "landmarks"))
    if model.spec.straighten == "svd" and np.isfinite(points[..., :2]).all():  # as the paper tests it
        turn = landmarks.upright_angle(points, model.mean_face.points)
        return [host.measure(model, images, Roi.around(np.nan_to_num(points), turn), aligned=True)]
    rotation = np.stack([example["rotation"] for example in batch])
    if model.spec.straighten == "anchor" and np.isfinite(rotation).all():  # the most that a TSIR could give
        roi = Roi.of_box(box)._replace(angle=rotations.anchor_angle(rotation))
        return [host.measure(model, images, roi, aligned=True)]
    return estimate(images, boxes=list(box[:, None]), model=model)


def _detected(model: Model, batch: list[dict[str, Any]]) -> list[Faces]:
    chosen = []
    for example in batch:
        faces = estimate(example["image"], model=model)
        index = labelled_one(faces.box, example["box"])
        chosen.append(Faces.padding(1) if index is None else faces[index : index + 1])
    return chosen
