"""The data sets that a config names, and mixtures of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import grain
from ml_collections import ConfigDict

import hpe_datasets


def load(name: str, data: ConfigDict) -> Any:
    """Opens `name[/config][:split][@folder]`. The folder lies under `data.path`, unless it is absolute."""
    name, _, folder = name.partition("@")
    return hpe_datasets.load(name, Path(data.path) / folder if folder else data.path)


def scenes(data: ConfigDict) -> list[Any]:
    """The data sets of whole photos."""
    return [load(name, data) for name in (data.scenes, *data.other_scenes)]


def shares(sources: Sequence[Any], given: Sequence[float], setting: str) -> list[float]:
    """Each source's share of a mixture: as given, or else by its size."""
    weights = given or [len(source) for source in sources]
    if len(weights) != len(sources) or min(weights) <= 0:
        raise ValueError(f"{setting} must have a positive number for each of the {len(sources)} data sets.")
    return [weight / sum(weights) for weight in weights]


def mix(sources: Sequence[Any], weights: Sequence[float], seed: int) -> grain.MapDataset:
    """An endless stream that is the same on every host and in every run."""
    streams = [grain.MapDataset.source(source).shuffle(seed).repeat() for source in sources]
    return grain.MapDataset.mix(streams, weights)
