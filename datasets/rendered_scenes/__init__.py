"""Rendered pictures of several people, for the detector."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from hpe_datasets.base import Example, float_tensor
from hpe_datasets.rendered import RenderedBuilder, Seeds, scene_example, scene_features
from hpe_jax.rendering.assets import Assets
from hpe_jax.rendering.scenes import MIN_VISIBLE, render_scene


class RenderedScenes(RenderedBuilder):
    """Heads from every side, with their rotations and landmarks. Partly hidden ones are in `ignore`."""

    BUILDER_CONFIGS: ClassVar = [
        Seeds("full", train=2_500, validation=150),
        Seeds("sample", train=4, validation=2),
    ]

    def _features(self) -> dict[str, Any]:
        return scene_features() | {"ignore": float_tensor(None, 4)}

    def _render(self, assets: Assets, seed: int) -> Iterator[Example]:
        scene = render_scene(assets, seed)
        clear = scene.visible >= MIN_VISIBLE
        ignore = scene.boxes[~clear & (scene.visible > 0)].astype(np.float32)
        yield scene_example(f"scene/{seed}", scene, clear) | {"ignore": ignore}
