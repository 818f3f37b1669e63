"""What the builders of rendered data share: finding the avatars, and a stream of examples for each seed."""

import abc
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tqdm import tqdm

from hpe_datasets.base import Builder, Example, Splits, float_tensor
from hpe_jax.rendering.assets import SPLITS, Assets, load_assets
from hpe_jax.rendering.lighting import jpeg
from hpe_jax.rendering.scenes import Scene


@dataclasses.dataclass(eq=False)
class Seeds(tfds.core.BuilderConfig):
    """How many seeds each split renders, counting from 0."""

    train: int = 0
    validation: int = 0


class RenderedBuilder(Builder, skip_registration=True):  # type: ignore[call-arg]
    """The source is the folder of avatars. Photos come from the `faces` and `no-faces` folders beside it."""

    USUAL_NAMES = ("avatars",)
    HOW_TO_GET = "Make a folder `avatars` of .npz files, as docs/rendering.md lays out."

    @abc.abstractmethod
    def _render(self, assets: Assets, seed: int) -> Iterator[Example]: ...

    def _watched(self, source: Path) -> Iterable[Path]:
        patterns = ("avatars/*.npz", "faces/*.parquet", "no-faces/*.parquet")
        return [path for pattern in patterns for path in sorted(source.parent.glob(pattern))]

    def _splits(self, source: Path) -> Splits:
        if source.name != "avatars" or not any(source.glob("*.npz")):
            return {}
        return {split: functools.partial(self._examples, source.parent, split) for split in SPLITS}

    def _examples(self, folder: Path, split: str) -> Iterator[Example]:
        assets = load_assets(folder, split)
        for seed in tqdm(range(getattr(self.builder_config, split)), "Rendering", disable=None, leave=False):
            yield from self._render(assets, seed)


def scene_features() -> dict[str, Any]:
    return {
        "name": tfds.features.Text(),
        "image": tfds.features.Image(),
        "boxes": float_tensor(None, 4),
        "rotations": float_tensor(None, 3, 3),
        "landmarks": float_tensor(None, 68, 3),
    }


def scene_example(name: str, scene: Scene, keep: np.ndarray, *more: str) -> Example:
    """The picture, and the rows that `keep` selects of the usual labels and of any more."""
    labels = ("boxes", "rotations", "landmarks", *more)
    rows = {label: getattr(scene, label)[keep].astype(np.float32) for label in labels}
    return {"name": name, "image": jpeg(scene.image, 85), **rows}
