"""Labelled faces in Parquet files, one a row."""

from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from hpe_datasets.base import Example, face_example, float_tensor
from hpe_datasets.parquet import ParquetBuilder, checked_boxes


class FacesParquet(ParquetBuilder):
    """Faces with a rotation, and with landmarks or a box. This is the way to train on your own."""

    VERSION = tfds.core.Version("1.1.0")
    SUPPORTED_VERSIONS: ClassVar = [tfds.core.Version("1.0.0")]  # which has no `sigma_deg`
    USUAL_NAMES = ("faces",)
    COLUMNS = ("image", "rotation")

    def _features(self) -> dict[str, Any]:
        return super()._features() | ({"sigma_deg": float_tensor()} if self.version >= "1.1.0" else {})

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
        if not 0 <= (sigma := row.get("sigma_deg") or 0) <= 180:
            raise ValueError("`sigma_deg` must be from 0 to 180.")
        return example | {"sigma_deg": np.array(sigma, np.float32)}
