"""TFDS builders. Importing this package registers them, so that `tfds.data_source` finds them by name."""

import importlib
import os
import pkgutil
from typing import Any

from hpe_datasets.base import BUILDERS, MissingDataError

__all__ = ["MissingDataError", "load"]

for _module in pkgutil.iter_modules(__path__):  # a builder registers itself as it is defined
    importlib.import_module(f"{__name__}.{_module.name}")


def load(dataset: str, source: str | os.PathLike[str] | None = None) -> Any:
    """Prepares `name[/config][:split]` if need be, and returns it as a random-access data source.

    The split defaults to the test split, or to the validation split where there is none.
    """
    name, _, split = dataset.partition(":")
    name, _, config = name.partition("/")
    if name not in BUILDERS:
        raise ValueError(f"Unknown data set {name!r}: choose from {', '.join(BUILDERS)}.")
    builder = BUILDERS[name](source=source, config=config or None)
    builder.download_and_prepare()
    split = split or next((s for s in ("test", "validation") if s in builder.info.splits), "train")
    if split.isalpha() and split != "all" and split not in builder.info.splits:
        raise builder.missing(f"it has no {split!r} split")
    return builder.as_data_source(split=split)
