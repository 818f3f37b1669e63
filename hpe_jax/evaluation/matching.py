"""Pairing the rows of another method's table with a data set's faces."""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpe_jax import Faces
from hpe_jax.evaluation.predict import Labels, label_of, labelled_one, stacked
from hpe_jax.geometry import rotations

Row = Any  # with `line`, `source`, `frame`, `box` and `angles`, as `faces_csv` reads them
Key = tuple[str, ...]
# What a file's name may have after the data set's name for it. BIWI's pictures end in `_rgb.png`.
_ENDING = re.compile(r"(_rgb)?\.[a-zA-Z]\w{1,4}$")


def matched(rows: Sequence[Row], examples: Sequence[Any]) -> tuple[Labels, Faces]:
    """One prediction for each example. `valid` is false where the table has no row for the face."""
    if "boxes" in examples[0]:
        raise ValueError("--predictions scores poses, and this data set has none.")
    index, labels = _Index(rows), []
    angles, box = np.full((len(examples), 3), np.nan), np.zeros((len(examples), 4))
    for number, example in enumerate(examples):
        labels.append(label_of(example))
        if row := index.row_for(example):
            whole = [0, 0, *example["image"].shape[1::-1]]
            angles[number], box[number] = (
                row.angles,
                np.where(np.isnan(example["box"]), whole, example["box"]),
            )
    valid = ~np.isnan(angles).any(-1)
    if not valid.any():
        raise ValueError(
            f"No row of the predictions, such as {rows[0].source!r}, "
            f"shows a face of the data set, such as {labels[0][0]!r}."
        )
    # The angles stay as they were given: a matrix cannot give back a yaw past 90°.
    pitch, yaw, roll = np.nan_to_num(angles).T
    padding = Faces.padding(len(valid)).with_rotation(rotations.from_angles(np.nan_to_num(angles)))
    unknown = {"landmarks": padding.landmarks * np.nan, "error_deg": padding.error_deg * np.nan}
    faces = dataclasses.replace(padding, valid=valid, box=box, pitch=pitch, yaw=yaw, roll=roll, **unknown)
    return stacked(labels), faces


class _Index:
    """Rows by their pictures. Two names agree if one is the other with more folders before it."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._by_name, self._by_tail = collections.defaultdict(list), collections.defaultdict(list)
        self._picture_of: dict[int, Key] = {}
        for row in rows:
            key = _key(row.source.removeprefix("'"), row.frame)  # less a spreadsheet's guard
            self._by_name[key].append(row)
            for tail in _tails(key):
                self._by_tail[tail].append(row)

    def row_for(self, example: dict[str, Any]) -> Row | None:
        name = example["name"].decode()
        picture = name.rpartition(":")[0] if "source_box" in example else name
        key = _key(picture, int(example.get("frame", 0)))
        rows = self._by_name.get(_key(name, 0)) or self._by_name.get(key) or self._by_tail.get(key)
        rows = rows or next((self._by_name[tail] for tail in _tails(key) if tail in self._by_name), [])
        for row in rows:
            if self._picture_of.setdefault(row.line, key) != key or row.source != rows[0].source:
                raise ValueError(
                    f"Line {row.line} of the predictions, {row.source!r}, may or may not be the data set's "
                    f"{picture!r}. Name the pictures as the data set does."
                )
        if rows and np.isnan(rows[0].box).any():
            if len(rows) > 1:
                raise ValueError(
                    f"Lines {rows[0].line} and {rows[1].line} of the predictions are both for {picture!r}. "
                    "Add the columns x0, y0, x1 and y1 to tell the faces apart."
                )
            return rows[0]
        chosen = labelled_one(np.array([row.box for row in rows]), example.get("source_box", example["box"]))
        return None if chosen is None else rows[chosen]


def _key(name: str, frame: int) -> Key:
    parts = re.split(r"[/\\]+", _ENDING.sub("", unicodedata.normalize("NFC", name)))
    return (*(part for part in parts if part != "."), str(frame))


def _tails(key: Key) -> list[Key]:
    """The key with ever fewer of its folders."""
    return [key[start:] for start in range(len(key) - 1)]
