"""Tables of poses: CSV, JSON Lines and OpenFace's CSV. Each frame's rows are flushed as it is written."""

import csv
import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

import numpy as np

from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry.landmarks import COUNT


class Result(NamedTuple):
    """The faces of one photo or one frame."""

    source: str
    frame: int  # from 0
    time_s: float
    faces: Faces


class _Table:
    """What CSV and JSON Lines share: a row for each face and frame."""

    def __init__(self, file: TextIO, position: bool, landmarks: bool) -> None:
        self._file, self._position, self._landmarks = file, position, landmarks
        self._columns = ["source", "frame", "time_s", "face_id", "score", "x0", "y0", "x1", "y1"]
        self._columns += ["pitch_deg", "yaw_deg", "roll_deg", "error_deg"]
        self._columns += ["x_mm", "y_mm", "z_mm"] * position

    def _rows(self, result: Result) -> Iterator[tuple[list[Any], np.ndarray]]:
        """Each face's values for `_columns`, with None for NaN, and its landmarks."""
        faces = result.faces
        columns = [faces.score, faces.box, faces.pitch, faces.yaw, faces.roll, faces.error_deg]
        values = np.column_stack(columns + [faces.position_mm] * self._position).tolist()
        for face_id, row, points in zip(_ids(faces), values, faces.landmarks, strict=True):
            numbers = [cell(value, 3) for value in row]
            yield [result.source, result.frame, round(result.time_s, 6), face_id, *numbers], points


class CsvTable(_Table):
    def __init__(self, file: TextIO, position: bool, landmarks: bool) -> None:
        super().__init__(file, position, landmarks)
        points = [f"landmark_{i}_{axis}" for i in range(COUNT * landmarks) for axis in "xyz"]
        write_row(file, self._columns + points)

    def write(self, result: Result) -> None:
        for row, points in self._rows(result._replace(source=as_text(result.source, "./"))):
            extra = [cell(x, 2) for x in points.ravel().tolist()] if self._landmarks else []
            write_row(self._file, row + extra)
        self._file.flush()


class JsonLinesTable(_Table):
    def write(self, result: Result) -> None:
        for row, points in self._rows(result):
            record = dict(zip(self._columns, row, strict=True))
            if self._landmarks:
                record["landmarks"] = [[cell(x, 2) for x in point] for point in points.tolist()]
            self._file.write(json.dumps(record) + "\n")
        self._file.flush()


class OpenFaceTable:
    """The columns, units, separators and precision of OpenFace 2's RecorderCSV, for one source."""

    _COLUMNS = (
        *("frame", "face_id", "timestamp", "confidence", "success"),
        *(f"pose_{kind}{axis}" for kind in "TR" for axis in "xyz"),
        *(f"{axis}_{i}" for axis in "xy" for i in range(COUNT)),
    )
    _ROW = ", ".join(["%d", "%d", "%.3f", "%.2f", "%d"] + ["%.1f"] * 3 + ["%.3f"] * 3 + ["%.1f"] * 2 * COUNT)

    def __init__(self, file: TextIO) -> None:
        self._file = file
        file.write(", ".join(self._COLUMNS) + "\n")

    def write(self, result: Result) -> None:
        faces, frame = result.faces, result.frame + 1
        radians = np.radians(np.column_stack([-faces.pitch, faces.yaw, faces.roll]))
        values = np.c_[faces.position_mm, radians, faces.landmarks[..., 0], faces.landmarks[..., 1]]
        rows = [
            (frame, face_id, result.time_s, score, 1, *row)
            for face_id, score, row in zip(_ids(faces), faces.score.tolist(), values.tolist(), strict=True)
        ]
        for row in rows or [(frame, 0, result.time_s, *[0] * (len(self._COLUMNS) - 3))]:
            self._file.write(self._ROW % row + "\n")
        self._file.flush()


def write_row(file: TextIO, row: list[Any]) -> None:
    """A CSV row that begins with a name, which is quoted if any locale's spreadsheet would split it."""
    quoting: Any = csv.QUOTE_NONNUMERIC if any(mark in row[0] for mark in ";\t\r") else csv.QUOTE_MINIMAL
    csv.writer(file, lineterminator="\n", quoting=quoting).writerow(row)


def cell(value: float, digits: int) -> float | None:
    return None if math.isnan(value) else round(value, digits)


def as_text(text: str, guard: str = "'") -> str:
    """The text, behind a guard if a spreadsheet would run it as a formula."""
    return guard + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _ids(faces: Faces) -> list[int]:
    return list(range(len(faces))) if faces.id is None else faces.id.tolist()
