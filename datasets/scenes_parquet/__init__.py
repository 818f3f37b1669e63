"""Whole photos with their faces' boxes in Parquet files, one photo a row."""

from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from hpe_datasets.base import Example, float_tensor, plain_image
from hpe_datasets.parquet import ParquetBuilder, checked_boxes
from hpe_jax.geometry import rotations


class ScenesParquet(ParquetBuilder):
    """Photos for the detector. `ignore` marks regions that count as neither face nor background."""

    VERSION = tfds.core.Version("1.1.0")
    SUPPORTED_VERSIONS: ClassVar = [tfds.core.Version("1.0.0")]  # which has no `azimuths_deg`
    USUAL_NAMES = ("scenes",)
    COLUMNS = ("image", "boxes")

    def _features(self) -> dict[str, Any]:
        return {
            "name": tfds.features.Text(),
            "image": tfds.features.Image(),
            "boxes": float_tensor(None, 4),
            "ignore": float_tensor(None, 4),
            "azimuths_deg": float_tensor(None),
        }

    def _example(self, name: str, row: dict[str, Any]) -> Example:
        box = checked_boxes(row["boxes"] or [])
        rough = np.array(row.get("rotations") or np.full((len(box), 9), np.nan), np.float32)
        if rough.size != 9 * len(box):
            raise ValueError("`rotations` must have nine numbers for each box.")
        return {
            "name": name,
            "image": plain_image(name, row["image"]),
            "boxes": box,
            "ignore": checked_boxes(row.get("ignore") or []),
            "azimuths_deg": rotations.to_direction(rough.reshape(-1, 3, 3))[:, 0],
        }
