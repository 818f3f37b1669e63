"""Fitting the score to held-out photos, so that it is the chance that a proposal is a head."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special
from jaxtyping import Bool, Float

from hpe_jax.estimation import host, tiles
from hpe_jax.estimation.detect import Find
from hpe_jax.estimation.step import score_features
from hpe_jax.geometry import boxes
from hpe_jax.geometry.pyramid import Pyramid
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.model import Model
from hpe_jax.models.store import Weights

_MIN_OVERLAP = 0.3
_PROBE = 0.1  # with this weight on the head logit alone, a score gives that logit back and never rounds to 1
_RIDGE = 0.5


def calibrate(model: Model, scenes: Iterable[dict[str, Any]]) -> tuple[float, ...]:
    """The model's `PoseSpec.calibration`, from what its detector proposes in photos with every head boxed."""
    spec = dataclasses.replace(model.spec, calibration=(0, _PROBE, 0, 0))
    probe = dataclasses.replace(model, pose=Weights(spec, model.pose.variables))
    features, is_head = map(np.concatenate, zip(*_judged(probe, scenes), strict=True))
    if is_head.all() or not is_head.any():
        raise ValueError(
            "Calibration needs photos in which the detector proposes both heads and other things."
        )
    return tuple(logistic_regression(features, is_head).round(3).tolist())


def logistic_regression(
    features: Float[np.ndarray, "n k"], labels: Bool[np.ndarray, "n"]
) -> Float[np.ndarray, "k"]:
    """The weights of least cross-entropy. All but the first, the constant's, are held slightly towards 0."""

    def loss(weights: np.ndarray) -> float:
        logits = features @ weights
        return (np.logaddexp(0, logits) - labels * logits).sum() + _RIDGE * weights[1:] @ weights[1:]

    return scipy.optimize.minimize(loss, np.zeros(features.shape[1])).x


def _judged(probe: Model, scenes: Iterable[dict[str, Any]]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each photo, its proposals' features and whether they are heads. Doubtful ones are left out."""
    for scene in scenes:
        pyramid = Pyramid(scene["image"])
        find: Find = "heads" if "head_boxes" in scene else "faces"
        box, prior = host.propose(probe, pyramid, tiles.cover(pyramid, probe.first_level), find)
        faces = host.measure(probe, [pyramid] * len(box), Roi.of_box(box), prior=prior)
        found = faces.box[:, None]
        is_head = (boxes.iou(found, scene["boxes"]) > _MIN_OVERLAP).any(-1)
        near = (boxes.containment(found, np.concatenate([scene["boxes"], scene["ignore"]])) > 0.5).any(-1)
        features = score_features(scipy.special.logit(faces.score) / _PROBE, faces.error_deg, prior)
        yield features[is_head | ~near], is_head[is_head | ~near]
