"""Rendered clips of several people, one frame an example, for measuring a tracker."""

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from hpe_datasets.base import Example, float_tensor
from hpe_datasets.rendered import RenderedBuilder, Seeds, scene_example, scene_features
from hpe_jax.rendering.assets import Assets
from hpe_jax.rendering.clips import random_clip


@dataclasses.dataclass(eq=False)
class Clips(Seeds):
    seconds: float = 10.0


class RenderedClips(RenderedBuilder):
    """Frames with a row for each person in the shot. An identity holds through its clip."""

    BUILDER_CONFIGS: ClassVar = [
        Clips("full", train=8, validation=8),
        Clips("sample", train=1, validation=1, seconds=0.12),
    ]

    def _features(self) -> dict[str, Any]:
        return scene_features() | {
            "clip": np.int64,
            "shot": np.int64,
            "time_s": np.float32,
            "camera": float_tensor(4),
            "identities": tfds.features.Tensor(shape=(None,), dtype=np.int64),
            "camera_rotations": float_tensor(None, 3, 3),
            "positions": float_tensor(None, 3),
            "visible": float_tensor(None),
        }

    def _render(self, assets: Assets, seed: int) -> Iterator[Example]:
        for index, frame in enumerate(random_clip(assets, seed, seconds=self.builder_config.seconds)):
            present = np.flatnonzero(np.isfinite(frame.scene.positions[:, 0]))
            labels = ("camera_rotations", "positions", "visible")
            yield scene_example(f"clip/{seed}/{index}", frame.scene, present, *labels) | {
                "clip": seed,
                "shot": frame.shot,
                "time_s": frame.time_s,
                "camera": np.array(list(frame.camera), np.float32),
                "identities": present,
            }
