"""Running a model over a data set of labelled faces."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from hpe_jax.estimation import host
from hpe_jax.estimation.faces import PADDING_ROW, Faces, pack, unpack
from hpe_jax.geometry import boxes, landmarks, rotations
from hpe_jax.models.model import Model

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
    labels, rows = [], []
    for start in tqdm(range(0, len(examples), _BATCH), "Evaluating", disable=None, leave=False):
        batch = [examples[index] for index in range(start, min(start + _BATCH, len(examples)))]
        labels += [_labels(example) for example in batch]
        rows += [_detected(model, example) for example in batch] if detect else list(_given(model, batch))
    names, *arrays = zip(*labels, strict=True)
    return Labels(list(names), *map(np.stack, arrays)), unpack(np.stack(rows))


def _labels(example: dict[str, Any]) -> tuple[Any, ...]:
    angles = example["angles"] if "angles" in example else rotations.to_angles(example["rotation"])
    return example["name"].decode(), example["box"], example["rotation"], angles, example["landmarks"]


def _given(model: Model, batch: list[dict[str, Any]]) -> np.ndarray:
    box, points = (np.stack([example[key] for example in batch]) for key in ("box", "landmarks"))
    turn = []
    if model.spec.straighten == "svd" and np.isfinite(points[..., :2]).all():  # as the paper tests it
        turn = [landmarks.upright_angle(points, model.mean_face.points)]
    return host.measure_boxes(model, [example["image"] for example in batch], box, *turn)


def _detected(model: Model, example: dict[str, Any]) -> np.ndarray:
    faces = host.find_faces(model, example["image"])
    overlap = boxes.iou(faces.box, example["box"])
    return pack(faces)[overlap.argmax()] if overlap.max(initial=0) > MIN_OVERLAP else PADDING_ROW
