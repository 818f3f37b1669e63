"""Errors of poses, landmarks and detections."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from hpe_jax import Faces
from hpe_jax.evaluation.predict import MIN_OVERLAP, Labels
from hpe_jax.geometry import boxes, rotations

ANGLES = ("pitch", "yaw", "roll")
BAND_EDGES = (-99, -60, -30, 0, 30, 60, 99)
MIN_FACE_SIZE = 24


class Errors(NamedTuple):
    """Each face's errors. They are NaN where the face was missed or the label is lacking."""

    benchmark: Float[np.ndarray, "n 3"]
    reordered: Float[np.ndarray, "n 3"]
    geodesic: Float[np.ndarray, "n"]
    landmarks: Float[np.ndarray, "n"]  # the mean 2D distance over √(box width × height), in percent


def face_errors(labels: Labels, faces: Faces) -> Errors:
    rotation = np.where(faces.valid[:, None, None], faces.rotation, np.nan)
    reordered = rotations.to_angles(rotation, "reordered") - rotations.to_angles(labels.rotation, "reordered")
    distance = np.linalg.norm(faces.landmarks[..., :2] - labels.landmarks[..., :2], axis=-1).mean(-1)
    angles = np.where(faces.valid[:, None], np.c_[faces.pitch, faces.yaw, faces.roll], np.nan)
    return Errors(
        abs(rotations.wrap(angles - labels.angles)),
        abs(rotations.wrap(reordered)),
        rotations.geodesic_angle(rotation, labels.rotation),
        np.where(faces.valid, 100 * distance / np.sqrt(boxes.extent(labels.box).prod(-1)), np.nan),
    )


def arem(errors: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
    """Yang et al.'s relative error: the three absolute errors' sum over 270°, in percent."""
    return 100 * errors.sum(-1) / 270


def summarise(labels: Labels, faces: Faces, errors: Errors) -> dict[str, Any]:
    """The errors cover the faces found; `missed` counts the rest."""
    return {
        "faces": len(faces),
        "missed": int((~faces.valid).sum()),
        "found": _mean(faces.valid),
        "mae_deg": _by_angle(errors.benchmark),
        "mae_reordered_deg": _by_angle(errors.reordered),
        "geodesic_deg": _mean(errors.geodesic),
        "arem_percent": _mean(arem(errors.benchmark)),
        "landmark_error_percent": _mean(errors.landmarks),
        "bands": {
            name: _bands(labels.angles[:, axis], axis, faces, errors) for axis, name in enumerate(ANGLES)
        },
    }


def summarise_detections(photos: Iterable[tuple[dict[str, Any], Faces]]) -> dict[str, Any]:
    """Recall on faces over 24 pixels, and false faces outside the `ignore` regions."""
    hits, false_faces = [], []
    for scene, faces in photos:
        overlap = boxes.iou(faces.box[:, None], scene["boxes"])
        unclaimed, false = np.ones(len(scene["boxes"]), bool), 0
        for box, row in zip(faces.box, overlap, strict=True):  # best first; a labelled face counts once
            if (row * unclaimed).max(initial=0) > MIN_OVERLAP:
                unclaimed[(row * unclaimed).argmax()] = False
            else:
                false += not (boxes.containment(box, scene["ignore"]) > 0.5).any()
        hits += list(~unclaimed[boxes.side(scene["boxes"]) > MIN_FACE_SIZE])
        false_faces.append(false)
    return {
        "photos": len(false_faces),
        "faces": len(hits),
        "missed": len(hits) - int(sum(hits)),
        "found": _mean(np.array(hits)),
        "false_faces_per_photo": _mean(np.array(false_faces)),
    }


def _bands(label: np.ndarray, axis: int, faces: Faces, errors: Errors) -> list[dict[str, Any]]:
    """The faces in six bands of one labelled angle. The outer bands take in whatever lies beyond."""
    band = np.where(np.isnan(label), -1, np.digitize(label, BAND_EDGES[1:-1]))
    return [
        {
            "from_deg": low,
            "to_deg": high,
            "faces": int((band == index).sum()),
            "missed": int((~faces.valid[band == index]).sum()),
            "angle_error_deg": _mean(errors.benchmark[band == index, axis]),
            "mae_deg": _mean(errors.benchmark[band == index]),
            "geodesic_deg": _mean(errors.geodesic[band == index]),
        }
        for index, (low, high) in enumerate(itertools.pairwise(BAND_EDGES))
    ]


def _by_angle(errors: np.ndarray) -> dict[str, float | None]:
    return {name: _mean(errors[:, axis]) for axis, name in enumerate(ANGLES)} | {"mean": _mean(errors)}


def _mean(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return round(float(known.mean()), 4) if known.size else None
