"""Evaluating a model on a data set, and writing what comes out."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hpe_jax import Faces, Model, estimate
from hpe_jax.evaluation import metrics, plots
from hpe_jax.evaluation.predict import Labels, predict
from hpe_jax.media.tables import as_text, cell, write_row

FILES = ("metrics.json", "predictions.csv", "error_by_band.png", "arem.png", "best_and_worst.png")


def evaluate(model: Model, examples: Sequence[Any], folder: Path, detect: bool = False) -> dict[str, Any]:
    """Writes metrics.json and, for labelled faces, predictions.csv and the plots. Returns the metrics."""
    if "boxes" in examples[0]:
        found = ((scene, estimate(scene["image"], model=model)) for scene in examples)
        return _write_metrics(folder, metrics.summarise_detections(found))
    return score(examples, *predict(model, examples, detect), folder, "detected" if detect else "given")


def score(examples: Sequence[Any], labels: Labels, faces: Faces, folder: Path, boxes: str) -> dict[str, Any]:
    """Writes the report on one prediction for each example, and returns the metrics.

    `boxes` says in the metrics how the faces were found.
    """
    errors = metrics.face_errors(labels, faces)
    summary = _write_metrics(folder, {"boxes": boxes} | metrics.summarise(labels, faces, errors))
    _write_predictions(folder / "predictions.csv", labels, faces, errors)
    plots.error_by_band(summary).savefig(folder / "error_by_band.png")
    plots.arem_by_samples(errors).savefig(folder / "arem.png")
    plots.best_and_worst(examples, faces, errors).savefig(folder / "best_and_worst.png", dpi=80)
    return summary


def _write_metrics(folder: Path, summary: dict[str, Any]) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "metrics.json").write_text(json.dumps(summary, indent=1) + "\n")
    return summary


def _write_predictions(path: Path, labels: Labels, faces: Faces, errors: metrics.Errors) -> None:
    predicted = np.where(
        faces.valid[:, None], np.c_[faces.pitch, faces.yaw, faces.roll, faces.error_deg], np.nan
    )
    table = np.c_[predicted, labels.angles, errors.geodesic, errors.landmarks]
    angles = [f"{name}_deg" for name in metrics.ANGLES]
    with path.open("w", newline="", encoding="utf-8") as file:
        labelled = [f"label_{name}" for name in angles]
        write_row(
            file, ["name", "found", *angles, "error_deg", *labelled, "geodesic_deg", "landmark_error_percent"]
        )
        for name, found, values in zip(labels.name, faces.valid, table.tolist(), strict=True):
            write_row(file, [as_text(name), int(found), *(cell(value, 3) for value in values)])
