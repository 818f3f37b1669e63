"""Turning data sets into the fixed-size windows that the pose nets train on."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float
from tqdm import tqdm

from hpe_jax.arrays import Array, namespace
from hpe_jax.geometry import rotations, windows
from hpe_jax.geometry.pyramid import Pyramid
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.model import Model
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training.teacher import fingerprint, relabelled

Record = dict[str, Any]  # see `make_record`
_STRIDES = (0.9, 1.65)  # those that `estimate` meets
_CACHE_VERSION = 6  # raise it when the records' content changes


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


def face_records(faces: Any, spec: PoseSpec, vary: bool = True, teacher: Model | None = None) -> Records:
    """A record for each face.

    Args:
      faces: a data set.
      spec: the net that the windows are for.
      vary: whether each is cut at a random scale, and not as `estimate` would cut it.
      teacher: a model to improve the labels.
    """

    def make(index: int) -> Record:
        stride = np.random.default_rng(index).uniform(*_STRIDES) if vary else None
        face = relabelled(teacher, faces[index]) if teacher else faces[index]
        return make_record(face, spec, stride, extend=True)

    key = f"{records_key(faces, spec)} {vary}"
    return Records(f"{key} {fingerprint(teacher.pose.variables)}" if teacher else key, len(faces), make)


def records_key(source: Any, spec: PoseSpec) -> str:
    cut = f"{spec.window_shape} {spec.crop_margin} {spec.back_zoom} {spec.back_shift}"
    return f"{source.dataset_info.data_dir} {source.split} {cut}"


def stack(records: Sequence[Record]) -> Record:
    return {name: np.stack([record[name] for record in records]) for name in records[0]}


def make_record(
    face: dict[str, Any],
    spec: PoseSpec,
    stride: float | None = None,
    is_head: bool = True,
    extend: bool = False,
) -> Record:
    """The window round a face, with its labels in the window's pixels.

    Args:
      face: an example of a data set.
      spec: the net that the window is for.
      stride: window pixels between the crop's, if the image is that fine. By default, as `estimate` has it.
      is_head: false for a box on something else.
      extend: whether to go on beyond the image, where it would be black.
    """
    image, box, points = face["image"], face["box"], face["landmarks"]
    rough = rough_rotation(face)
    size = spec.head_roi(Roi.of_box(box), rough).size
    zoom = 1 if stride is None else float(stride * spec.crop_size / spec.crop_margin / size)
    if 1 / min(image.shape[:2]) < zoom < 1:
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
        box, points = _scaled(box, points, zoom, np.zeros(2))
    level, origin, _ = spec.place_window(spec.head_roi(Roi.of_box(box), rough))
    window = np.zeros(spec.window_shape, np.float32)
    windows.cut_window(Pyramid(np.atleast_3d(image), spec.colour), int(level), origin.tolist(), 0, window)
    if extend:
        outline = np.array([0, 0, *image.shape[1::-1]]) - 0.5
        window = _extended(window, _scaled(outline, points, 0.5**level, origin)[0])
    box, points = _scaled(box, points, 0.5**level, origin)
    return {
        "window": window.round().clip(0, 255).astype(np.uint8),
        "box": box,
        "rotation": face["rotation"].astype(np.float32),
        "landmarks": points,
        "sigma_deg": np.array(face.get("sigma_deg", 0), np.float32),
        "azimuth_deg": np.array(face.get("azimuth_deg", np.nan), np.float32),
        "is_head": np.array(is_head),
    }


def rough_rotation(face: Record) -> Float[Array, "3 3"]:
    """The label, or else that of an upright head with the coarse azimuth, or else the identity."""
    xp = namespace(face["rotation"])
    azimuth = xp.nan_to_num(xp.asarray(face.get("azimuth_deg", 0), np.float32))
    return xp.where(xp.isfinite(face["rotation"]), face["rotation"], rotations.about_axis(1, azimuth))


def _scaled(
    box: np.ndarray, points: np.ndarray, zoom: float, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A box and landmarks, once their image is resized and then cut at `origin`."""
    x, y = (zoom - 1) / 2 - origin
    return (zoom * box + [x, y, x, y]).astype(np.float32), (zoom * points + [x, y, 0]).astype(np.float32)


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
