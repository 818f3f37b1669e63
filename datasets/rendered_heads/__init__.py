"""Rendered heads from every side, one an example."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from hpe_datasets.base import Example, face_example, float_tensor
from hpe_datasets.rendered import RenderedBuilder, Seeds
from hpe_jax.rendering.assets import Assets
from hpe_jax.rendering.heads import render_head


class RenderedHeads(RenderedBuilder):
    """Heads with exact rotations and landmarks, and the features of `faces_parquet`."""

    VERSION = tfds.core.Version("1.1.0")
    SUPPORTED_VERSIONS: ClassVar = [tfds.core.Version("1.0.0")]  # which frames the hidden face from behind
    BUILDER_CONFIGS: ClassVar = [
        Seeds("full", train=60_000, validation=2_100),
        Seeds("sample", train=16, validation=8),
    ]

    def _features(self) -> dict[str, Any]:
        return super()._features() | {"sigma_deg": float_tensor()}

    def _render(self, assets: Assets, seed: int) -> Iterator[Example]:
        yield face_example(*render_head(assets, seed)) | {"sigma_deg": np.array(0, np.float32)}
