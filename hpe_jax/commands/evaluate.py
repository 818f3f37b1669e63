"""Evaluate a model, or another method's table of poses, on a data set."""

import json
import re
from pathlib import Path
from typing import Any

from absl import logging

import hpe_datasets
from hpe_datasets.faces_csv.table import read_file
from hpe_jax.commands.destinations import check_writable
from hpe_jax.evaluation import matching, report
from hpe_jax.models.model import load_model


def run(
    dataset: str,
    data: str | None = None,
    model: str = "default",
    output: str | None = None,
    detect: bool = False,
    overwrite: bool = False,
    predictions: str | None = None,
) -> None:
    if predictions and (detect or model != "default"):
        raise ValueError("--predictions takes the place of --model and --detect.")
    method = Path(predictions).stem if predictions else Path(model).name
    folder = Path(
        output or Path("evaluation") / folder_name("-".join([method, dataset, *["detected"] * detect]))
    )
    inputs = [Path(name) for name in (data, predictions) if name]
    check_writable((folder / name for name in report.FILES), overwrite, inputs)
    if predictions:
        rows = read_file(Path(predictions), any_frame=True)
        examples = hpe_datasets.load(dataset, data, needs_boxes=False)
        summary = report.score(examples, *matching.matched(rows, examples), folder, boxes="the method's own")
    else:
        loaded = load_model(model)
        examples = hpe_datasets.load(dataset, data, needs_boxes=not detect)
        summary = report.evaluate(loaded, examples, folder, detect)
    print(json.dumps({"dataset": dataset} | headline(summary), indent=1))
    logging.info("The full report is in %s.", folder)


def folder_name(dataset: str) -> str:
    return re.sub(r"[^\w-]+", "-", dataset).strip("-")


def headline(summary: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in summary.items() if key != "bands"}
