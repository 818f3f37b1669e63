"""Tables of poses: CSV, JSON Lines and OpenFace's CSV. Each frame's rows are flushed as it is written."""

import csv
import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TextIO

import numpy as np

from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry.landmarks import COUNT
from hpe_jax.media import rates
from hpe_jax.media.results import Result, ids_of

_LANDMARK_COLUMNS = [f"landmark_{i}_{axis}" for i in range(COUNT) for axis in "xyz"]


class Layout(NamedTuple):
    """Which columns and rows a CSV or JSON Lines table has."""

    json_lines: bool = False
    position: bool = False
    landmarks: bool = False
    rates: bool = False
    absent: bool = False
    people: int = 0  # known from the first frame of a video

    def columns(self) -> list[str]:
        names = ["source", "frame", "time_s", *Faces.padding(0).to_dict(self.position)]
        if self.landmarks:
            place = names.index("azimuth_deg")
            names[place:place] = ["landmarks"] if self.json_lines else _LANDMARK_COLUMNS
        return names + list(rates.COLUMNS) * self.rates


class Table:
    """One source's rows in a file that several may share: one for each face and frame."""

    def __init__(self, file: TextIO, layout: Layout) -> None:
        self._file, self._layout, self._columns = file, layout, layout.columns()
        self._known = set(range(layout.people))
        self._previous: Result | None = None

    def write(self, result: Result) -> None:
        records = self._records(result)
        if self._layout.absent:
            records = self._with_absent(records, is_tracked=result.faces.id is not None)
        source = result.source if self._layout.json_lines else as_text(result.source, "./")
        for record in records:
            record |= {"source": source, "frame": result.frame, "time_s": round(result.time_s, 6)}
            row = [record.get(name) for name in self._columns]
            if self._layout.json_lines:
                self._file.write(json.dumps(dict(zip(self._columns, row, strict=True))) + "\n")
            else:
                write_row(self._file, row)
        self._file.flush()
        self._previous = result

    def _records(self, result: Result) -> list[dict[str, Any]]:
        columns = result.faces.to_dict(self._layout.position)
        if self._layout.rates:
            columns |= zip(rates.COLUMNS, rates.between(self._previous, result).T, strict=True)
        cells = {"face_id": columns.pop("face_id").tolist()}
        cells |= zip(columns, _cells(np.array(list(columns.values())), 3), strict=True)
        if self._layout.landmarks and self._layout.json_lines:
            cells["landmarks"] = _cells(result.faces.landmarks, 2)
        elif self._layout.landmarks:
            points = result.faces.landmarks.reshape(-1, len(_LANDMARK_COLUMNS))
            cells |= zip(_LANDMARK_COLUMNS, _cells(points.T, 2), strict=True)
        return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]

    def _with_absent(self, records: list[dict[str, Any]], is_tracked: bool) -> list[dict[str, Any]]:
        if is_tracked:
            present = {record["face_id"]: record for record in records}
            self._known.update(present)
            records = [present.get(face_id, {"face_id": face_id}) for face_id in sorted(self._known)]
        return records or [{}]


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
        success = abs(faces.azimuth) <= 90  # past profile, OpenFace has no face to fit
        rows = [
            (frame, face_id, result.time_s, *row)
            for face_id, row in zip(ids_of(faces), np.c_[faces.score, success, values].tolist(), strict=True)
        ]
        for row in rows or [(frame, 0, result.time_s, *[0] * (len(self._COLUMNS) - 3))]:
            self._file.write(self._ROW % row + "\n")
        self._file.flush()


def write_row(file: TextIO, row: Sequence[Any]) -> None:
    """A CSV row that begins with a name, which is quoted if any locale's spreadsheet would split it."""
    quoting: Any = csv.QUOTE_NONNUMERIC if any(mark in row[0] for mark in ";\t\r") else csv.QUOTE_MINIMAL
    csv.writer(file, lineterminator="\n", quoting=quoting).writerow(row)


def cell(value: float, digits: int) -> float | None:
    return None if math.isnan(value) else round(value, digits)


def _cells(values: np.ndarray, digits: int) -> list[Any]:
    """As `cell`, for an array, as nested lists."""
    return np.where(np.isnan(values), None, values.astype(float).round(digits)).tolist()  # type: ignore[call-overload]


def as_text(text: str, guard: str = "'") -> str:
    """The text, behind a guard if a spreadsheet would run it as a formula."""
    return guard + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
