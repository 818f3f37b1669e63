"""TFDS builders. Importing this package registers them, so that `tfds.data_source` finds them by name."""

import importlib.util
import os
import pkgutil
from typing import Any

if not importlib.util.find_spec("array_record"):
    raise ImportError(
        "Training, evaluation and data sets need the package array-record, which is not installed. "
        "It has no build for Windows or Python 3.15: use Python 3.11 to 3.14 on Linux, macOS or WSL 2."
    )

from hpe_datasets.base import BUILDERS, MissingDataError

__all__ = ["MissingDataError", "load"]

for _module in pkgutil.iter_modules(__path__):  # a builder registers itself as it is defined
    importlib.import_module(f"{__name__}.{_module.name}")


def load(dataset: str, source: str | os.PathLike[str] | None = None, needs_boxes: bool = True) -> Any:
    """Prepares `name[/config][:split]` if need be, and returns it as a random-access data source.

    Args:
      dataset: the split defaults to the test split, or to the validation split where there is none.
      source: the user's archive, folder or table, or a folder that holds it under its usual name.
      needs_boxes: whether to refuse a table of labels that has none. Otherwise its boxes are NaN.
    """
    name, _, split = dataset.partition(":")
    name, _, config = name.partition("/")
    if name not in BUILDERS:
        raise ValueError(f"Unknown data set {name!r}: choose from {', '.join(BUILDERS)}.")
    builder = BUILDERS[name](source=source, needs_boxes=needs_boxes, config=config or None)
    builder.download_and_prepare()
    split = split or next((s for s in ("test", "validation") if s in builder.info.splits), "train")
    if split.isalpha() and split != "all" and split not in builder.info.splits:
        raise builder.missing(f"it has no {split!r} split")
    return builder.as_data_source(split=split)
