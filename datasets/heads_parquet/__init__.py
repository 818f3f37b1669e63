"""Heads from any side with coarse labels, in Parquet files: one head a row, or one photo a row."""

from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from jaxtyping import Float

from hpe_datasets.base import Example, face_example, float_tensor, plain_image
from hpe_datasets.parquet import ParquetBuilder, checked_boxes
from hpe_jax.geometry import boxes

# Where a face's box lies in a box round the whole head, as shares of that box's longer side.
_FACE_DROP, _FACE_SWING = 0.12, 0.12
_FACE_SIZES = (0.64, 0.54)  # from the front, and from behind, where the face is further off than the head


class HeadsParquet(ParquetBuilder):
    """Crops of single heads, each with a box round the whole head and perhaps a coarse azimuth."""

    VERSION = tfds.core.Version("1.1.0")
    SUPPORTED_VERSIONS: ClassVar = [tfds.core.Version("1.0.0")]  # whose boxes are too large from behind
    USUAL_NAMES = ("heads",)
    COLUMNS = ("image", "head_box")

    def _features(self) -> dict[str, Any]:
        return super()._features() | {"head_box": float_tensor(4), "azimuth_deg": float_tensor()}

    def _example(self, name: str, row: dict[str, Any]) -> Example:
        head = checked_boxes(row["head_box"])[0]
        azimuth = np.array(row.get("azimuth_deg"), np.float32)  # None becomes NaN
        if abs(azimuth) > 180:
            raise ValueError("`azimuth_deg` must be from -180 to 180.")
        box = face_box(head, float(np.nan_to_num(azimuth)))
        return face_example(name, row["image"], box=box) | {"head_box": head, "azimuth_deg": azimuth}


class HeadScenesParquet(ParquetBuilder):
    """Whole photos with a box round every head. Whether a head shows its face is not known."""

    USUAL_NAMES = ("classrooms",)
    COLUMNS = ("image", "head_boxes")

    def _features(self) -> dict[str, Any]:
        return {"name": tfds.features.Text(), "image": tfds.features.Image()} | {
            name: float_tensor(None, 4) for name in ("boxes", "head_boxes", "ignore")
        }

    def _example(self, name: str, row: dict[str, Any]) -> Example:
        heads = checked_boxes(row["head_boxes"] or [])
        return {
            "name": name,
            "image": plain_image(name, row["image"]),
            "boxes": face_box(heads),
            "head_boxes": heads,
            "ignore": checked_boxes(row.get("ignore") or []),
        }


def face_box(head: Float[np.ndarray, "... 4"], azimuth_deg: float = 0) -> Float[np.ndarray, "... 4"]:
    """Roughly the box round the landmarks of an upright head."""
    side = boxes.side(head)[..., None]
    shift = np.array([-_FACE_SWING * np.sin(np.radians(azimuth_deg)), _FACE_DROP], np.float32)
    size = np.interp(abs(azimuth_deg), (90, 135), _FACE_SIZES).astype(np.float32)
    return boxes.from_centre(boxes.centre(head) + side * shift, size * side)
