"""Whole photos with their faces' boxes in Parquet files, one photo a row."""

from typing import Any

import tensorflow_datasets as tfds

from hpe_datasets.base import Example, float_tensor, plain_image
from hpe_datasets.parquet import ParquetBuilder, checked_boxes


class ScenesParquet(ParquetBuilder):
    """Photos for the detector. `ignore` marks regions that count as neither face nor background."""

    USUAL_NAMES = ("scenes",)
    COLUMNS = ("image", "boxes")

    def _features(self) -> dict[str, Any]:
        return {
            "name": tfds.features.Text(),
            "image": tfds.features.Image(),
            "boxes": float_tensor(None, 4),
            "ignore": float_tensor(None, 4),
        }

    def _example(self, name: str, row: dict[str, Any]) -> Example:
        return {
            "name": name,
            "image": plain_image(name, row["image"]),
            "boxes": checked_boxes(row["boxes"] or []),
            "ignore": checked_boxes(row.get("ignore") or []),
        }
