"""A folder of photos or videos, with a CSV file of boxes and angles."""

import functools
import io
import itertools
import os
import re
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from hpe_datasets.base import Builder, Example, Splits, face_example, float_tensor
from hpe_datasets.faces_csv.table import Row, read_file
from hpe_jax.geometry import boxes, rotations
from hpe_jax.media.clips import open_clip
from hpe_jax.media.kinds import is_video
from hpe_jax.photos import read_photo

_SPLITS = ("train", "validation", "test")
_HELD_OUT = 10  # of a single table, one file in this many makes the validation split
_SURROUNDINGS, _MAX_FACE = 3, 256  # what is kept of a photo: this many boxes wide, with the face no larger
_MAX_PICTURE = 2048  # the longer side of a picture that is kept whole, for want of a box

Labelled = dict[Path, list[Row]]


class FacesCsv(Builder):
    """Your own faces: one CSV file or one for each split, and the pictures that they name."""

    VERSION = tfds.core.Version("1.1.0")
    SUPPORTED_VERSIONS: ClassVar = [tfds.core.Version("1.0.0")]  # which has no `frame` and `source_box`
    HOW_TO_GET = "Make a CSV file of boxes and angles, as docs/datasets.md lays out, beside its images."

    def _features(self) -> dict[str, Any]:
        # An example's image is cut from its picture. These say where the face was.
        origin = {"frame": np.int64, "source_box": float_tensor(4)}
        return super()._features() | (origin if self.version >= "1.1.0" else {})

    def _watched(self, source: Path) -> list[Path]:
        tables = [table for group in _tables(source).values() for table in group]
        return tables + [picture for table in tables for picture in _labelled(table, self._needs_boxes)]

    def _splits(self, source: Path) -> Splits:
        groups = {
            split: [item for table in tables for item in _labelled(table, self._needs_boxes).items()]
            for split, tables in _tables(source).items()
        }
        if list(groups) == ["train"] and len(groups["train"]) > 1:
            files = sorted(groups["train"], key=lambda item: zlib.crc32(os.fsencode(item[1][0].source)))
            count = max(1, len(files) // _HELD_OUT)
            groups = {"train": files[count:], "validation": files[:count]}
        return {split: functools.partial(_examples, files) for split, files in groups.items()}


def _tables(source: Path) -> dict[str, list[Path]]:
    if not source.is_dir():
        return {"train": [source]}
    found = [
        p for p in sorted(source.iterdir()) if p.suffix.lower() in (".csv", ".tsv") and p.name[0] not in ".~"
    ]
    named = {split: [path for path in found if path.name.lower().startswith(split)] for split in _SPLITS}
    if len(found) > 1 and not named["train"]:
        raise ValueError(
            f"{source} holds {found[0].name} and {found[1].name}: pass the one to use as --data."
        )
    return {split: paths for split, paths in (named if len(found) > 1 else {"train": found}).items() if paths}


def _labelled(table: Path, needs_boxes: bool) -> Labelled:
    """Each picture's rows."""
    rows, seen = read_file(table), set()
    labelled: Labelled = {}
    try:
        boxless = np.isnan(rows[0].box).any()
        if boxless and needs_boxes:
            raise ValueError(
                "it has no columns x0, y0, x1 and y1. Only `evaluate --detect` can do without them."
            )
        for row, path in zip(rows, _located(rows, table.absolute().parent), strict=True):
            if boxless and (path, row.frame) in seen:
                raise ValueError(f"line {row.line} labels a second face in {row.source}, which needs boxes.")
            seen.add((path, row.frame))
            labelled.setdefault(path, []).append(row)
    except ValueError as error:
        raise ValueError(f"{table}: {error}") from error
    return labelled


def _located(rows: list[Row], folder: Path) -> list[Path]:
    """The files that the rows name, by the first rule that finds them all.

    Names count from the table's folder or the working one, or have lost leading folders in a move.
    """
    names = [row.source.replace("\\", "/") for row in rows]
    cuts = [match.end() for match in re.finditer("/", names[0])]
    cuts = [cut for cut in cuts if all(name.startswith(names[0][:cut]) for name in names)]
    missing = []
    for base, cut in [(folder, 0), (Path.cwd(), 0), *((folder, cut) for cut in cuts)]:
        paths = list(itertools.takewhile(bool, (_existing(base / name[cut:]) for name in names)))
        if len(paths) == len(rows):
            return [path for path in paths if path]
        missing.append(len(paths))
    row = rows[max(missing)]
    raise ValueError(f"line {row.line}: {row.source} is not in {folder}, nor in the working folder.")


def _existing(path: Path) -> Path | None:
    """macOS and other systems spell accented names with different code points."""
    spellings = [str(path), *(unicodedata.normalize(form, str(path)) for form in ("NFC", "NFD"))]
    return next((Path(spelling) for spelling in spellings if os.path.isfile(spelling)), None)


def _examples(files: list[tuple[Path, list[Row]]]) -> Iterator[Example]:
    for path, rows in files:
        try:
            yield from itertools.starmap(_example, _with_pictures(path, rows))
        except (ValueError, OSError) as error:
            raise ValueError(f"{path}: {error}") from error


def _with_pictures(path: Path, rows: list[Row]) -> Iterator[tuple[Row, np.ndarray]]:
    if not is_video(path):
        yield from zip(rows, itertools.repeat(read_photo(path)))
        return
    with open_clip(path) as video:
        frames = iter(video)
        for number, group in itertools.groupby(
            sorted(rows, key=lambda row: row.frame), lambda row: row.frame
        ):
            frame = next((frame for frame in frames if frame.number == number), None)
            if frame is None:
                raise ValueError(f"it has no frame {number}.")
            yield from zip(group, itertools.repeat(frame.rgb()))


def _example(row: Row, picture: np.ndarray) -> Example:
    if np.isnan(row.box).any():
        (left, top), factor = (0, 0), int(np.ceil(max(picture.shape) / _MAX_PICTURE))
    else:
        left, top, right, bottom = _surroundings(row, np.array(picture.shape[1::-1]))
        picture, factor = picture[top:bottom, left:right], int(np.ceil(boxes.side(row.box) / _MAX_FACE))
    Image.fromarray(picture).reduce(factor).save(png := io.BytesIO(), "PNG", compress_level=1)
    box = (row.box - [left, top, left, top] + 0.5) / factor - 0.5
    example = face_example(
        f"{row.source}:{row.line}", png.getvalue(), rotations.from_angles(row.angles), box=box
    )
    return example | {"frame": row.frame, "source_box": row.box.astype(np.float32)}


def _surroundings(row: Row, size: np.ndarray) -> np.ndarray:
    side = boxes.side(row.box)
    if not ((row.box[2:] > 0).all() and (row.box[:2] < size).all() and side < 4 * size.max()):
        raise ValueError(f"the box on line {row.line} lies outside its {size[0]} × {size[1]} pixels.")
    return boxes.from_centre(boxes.centre(row.box), _SURROUNDINGS * side[None]).clip(0).astype(int)
