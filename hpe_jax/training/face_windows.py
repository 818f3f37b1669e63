"""Turning data sets into the fixed-size windows that the pose nets train on."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from hpe_jax.geometry import pyramid, warp
from hpe_jax.models.spec import PoseSpec

Record = dict[str, Any]  # window, box, rotation, landmarks, sigma_deg, is_face; coordinates are the window's
_CACHE_VERSION = 2  # raise it when the records' content changes


class Records:
    """A random-access source of records, made on demand. `key` names its content."""

    def __init__(self, key: str, count: int, make: Callable[[int], Record]) -> None:
        self.key, self._count, self._make = key, count, make

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Record:
        return self._make(range(self._count)[index])

    def cached(self, folder: str) -> "Records":
        """The same records, made once and then read from a memory-mapped file."""
        digest = hashlib.sha256(f"{_CACHE_VERSION} {self.key}".encode()).hexdigest()[:16]
        path = Path(folder) / f"windows-{digest}.npy"
        if not path.exists():
            self._write(path)
        table = np.asarray(np.load(path, mmap_mode="r"))
        columns = {name: table[name] for name in table.dtype.names or ()}
        return Records(self.key, len(self), lambda i: {name: column[i] for name, column in columns.items()})

    def _write(self, path: Path) -> None:
        layout = np.dtype([(name, value.dtype, value.shape) for name, value in self[0].items()])
        partial = path.with_suffix(f".{os.urandom(4).hex()}.partial")
        try:
            with partial.open("wb") as file:
                header = {"descr": layout.descr, "fortran_order": False, "shape": (len(self),)}
                np.lib.format.write_array_header_1_0(file, header)
                for index in tqdm(range(len(self)), "Caching windows", disable=None, leave=False):
                    file.write(np.array(tuple(self[index].values()), layout).tobytes())
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def face_records(faces: Any, spec: PoseSpec) -> Records:
    key = f"faces {faces.dataset_info.data_dir} {faces.split} {spec.window_shape}"
    return Records(key, len(faces), lambda index: make_record(faces[index], spec, extend=True))


def stack(records: Sequence[Record]) -> Record:
    return {name: np.stack([record[name] for record in records]) for name in records[0]}


def make_record(face: dict[str, Any], spec: PoseSpec, is_face: bool = True, extend: bool = False) -> Record:
    placement = warp.place_window(face["box"], spec.crop_size)
    window = np.zeros(spec.window_shape, np.float32)
    pyramid.cut_window(face["image"], placement, window)
    if extend:
        photo = warp.box_in_window(np.array([0, 0, *face["image"].shape[1::-1]]) - 0.5, placement)
        window = _extended(window, photo)
    points = face["landmarks"]
    points = np.c_[placement.to_window(points[:, :2]), points[:, 2] / placement.pixel_size]
    return {
        "window": window.round().astype(np.uint8),
        "box": warp.box_in_window(face["box"], placement).astype(np.float32),
        "rotation": face["rotation"].astype(np.float32),
        "landmarks": points.astype(np.float32),
        "sigma_deg": np.array(face.get("sigma_deg", 0), np.float32),
        "is_face": np.array(is_face),
    }


def _extended(window: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """The window with a blurred reflection beyond the photo, fading in at the photo's edge.

    Data sets are cropped round their faces, so a black frame would tell TSIR a face's place and turn.
    """
    size = len(window)
    left, top = np.ceil(photo[:2] + 0.5).clip(0, size - 1).astype(int).tolist()
    right, bottom = np.floor(photo[2:] + 0.5).clip((left + 1, top + 1), size).astype(int).tolist()
    margins = (top, size - bottom, left, size - right)
    reflected = cv2.copyMakeBorder(window[top:bottom, left:right], *margins, cv2.BORDER_REFLECT)
    steps = np.arange(size)
    depth = np.minimum(
        np.minimum(steps - top, bottom - 1 - steps)[:, None], np.minimum(steps - left, right - 1 - steps)
    )
    blurred = cv2.blur(reflected, (size // 10 | 1,) * 2).reshape(window.shape)
    return blurred + (depth / (size / 40)).clip(0, 1)[..., None] * (reflected.reshape(window.shape) - blurred)
