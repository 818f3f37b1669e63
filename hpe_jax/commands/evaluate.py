"""Evaluate a model on a data set."""

import json
import re
from pathlib import Path
from typing import Any

from absl import logging

import hpe_datasets
from hpe_jax.commands.destinations import check_writable
from hpe_jax.evaluation import report
from hpe_jax.models.model import load_model


def run(
    dataset: str, data: str | None, model: str, output: str | None, detect: bool, overwrite: bool = False
) -> None:
    loaded = load_model(model)
    parts = [Path(model).name, dataset, *["detected"] * detect]
    folder = Path(output or Path("evaluation") / folder_name("-".join(parts)))
    check_writable((folder / name for name in report.FILES), overwrite, [Path(data)] if data else [])
    summary = report.evaluate(loaded, hpe_datasets.load(dataset, data), folder, detect)
    print(json.dumps({"dataset": dataset} | headline(summary), indent=1))
    logging.info("The full report is in %s.", folder)


def folder_name(dataset: str) -> str:
    return re.sub(r"[^\w-]+", "-", dataset).strip("-")


def headline(summary: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in summary.items() if key != "bands"}
