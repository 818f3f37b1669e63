"""Labelled faces in Parquet files, one a row."""

from typing import Any

import numpy as np

from hpe_datasets.base import Example, face_example
from hpe_datasets.parquet import ParquetBuilder, checked_boxes


class FacesParquet(ParquetBuilder):
    """Faces with a rotation, and with landmarks or a box. This is the way to train on your own."""

    USUAL_NAMES = ("faces",)
    COLUMNS = ("image", "rotation")

    def _example(self, name: str, row: dict[str, Any]) -> Example:
        rotation = np.asarray(row["rotation"], np.float32).reshape(3, 3)
        if not (np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02) and np.linalg.det(rotation) > 0):
            raise ValueError("`rotation` is not a rotation matrix.")
        points, box = row.get("landmarks"), row.get("box")
        if points is not None:
            points = np.asarray(points, np.float32)
            if points.size not in (136, 204) or not np.isfinite(points).all():
                raise ValueError("`landmarks` must be 68 × 2 or 68 × 3 finite numbers.")
            points = points.reshape(68, -1)
        elif box is None:
            raise ValueError("a face needs `landmarks` or a `box`.")
        example = face_example(name, row["image"], rotation, points, box)
        checked_boxes(example["box"])
        return example
