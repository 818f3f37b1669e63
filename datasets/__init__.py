"""TFDS builders. Importing this package registers them, so that `tfds.data_source` finds them by name."""

import os
from typing import Any

from hpe_datasets.aflw2000 import Aflw2000
from hpe_datasets.base import Builder, MissingDataError
from hpe_datasets.biwi import Biwi
from hpe_datasets.faces_csv import FacesCsv
from hpe_datasets.faces_parquet import FacesParquet
from hpe_datasets.scenes_parquet import ScenesParquet
from hpe_datasets.synthetic_heads import SyntheticHeads
from hpe_datasets.the300w import The300w
from hpe_datasets.the300w_lp import The300wLpPose

__all__ = ["MissingDataError", "load"]

_BUILDERS: dict[str, type[Builder]] = {
    builder.name: builder
    for builder in (
        Aflw2000,
        Biwi,
        FacesCsv,
        FacesParquet,
        ScenesParquet,
        SyntheticHeads,
        The300w,
        The300wLpPose,
    )
}


def load(dataset: str, source: str | os.PathLike[str] | None = None) -> Any:
    """Prepares `name[/config][:split]` if need be, and returns it as a random-access data source.

    The split defaults to the test split, or to the validation split where there is none.
    """
    name, _, split = dataset.partition(":")
    name, _, config = name.partition("/")
    if name not in _BUILDERS:
        raise ValueError(f"Unknown data set {name!r}: choose from {', '.join(_BUILDERS)}.")
    builder = _BUILDERS[name](source=source, config=config or None)
    builder.download_and_prepare()
    split = split or next((s for s in ("test", "validation") if s in builder.info.splits), "train")
    if split.isalpha() and split != "all" and split not in builder.info.splits:
        raise builder.missing(f"it has no {split!r} split")
    return builder.as_data_source(split=split)
