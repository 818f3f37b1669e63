"""Reading a CSV file of angles and boxes, as programs write it and as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from bs4 import UnicodeDammit

from hpe_jax.limits import MAX_FILE_BYTES

_BOX, _ANGLES = ("x0", "y0", "x1", "y1"), ("pitch", "yaw", "roll")
_ALIASES = dict.fromkeys(("image", "file", "filename", "file_name", "path"), "source") | {
    f"{axis}{gap}{end}": f"{axis}{corner}"
    for axis in "xy"
    for gap in ("", "_")
    for corner, end in enumerate(("min", "max"))
}
_DEGREES_IN = {"": 1.0, "_deg": 1.0, "_rad": 180 / np.pi}
_TITLE_LINES = 30  # the most that may stand above the header
_MIN_BOX = 4
# How spreadsheets title a row that sums up the others.
_SUMMARY = re.compile(
    r"(?i)((grand|sub)\W?)?(totals?|sum|average|mean|median|summe|gesamt|ergebnis|mittelwert|moyenne)\W*"
)


class Row(NamedTuple):
    line: int
    source: str
    frame: int
    box: np.ndarray  # NaN if the table has no boxes
    angles: np.ndarray  # pitch, yaw and roll in degrees


def read_file(path: Path, any_frame: bool = False) -> list[Row]:
    """`read_table`, for a file."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILE_BYTES >> 20} MB.")
        return read_table(path.read_bytes(), any_frame)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def read_table(content: bytes, any_frame: bool = False) -> list[Row]:
    """The table's faces. A fault, or a form that can be read in two ways, is a ValueError that names it.

    Args:
      content: the file's bytes.
      any_frame: whether to accept angles in a camera's frame.
    """
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise ValueError("it is not text. In a spreadsheet, save it as “CSV UTF-8”.")
    try:
        delimiter, header, lines = _split(text)
    except csv.Error as error:
        raise ValueError(f"it is not a CSV file ({error}).") from error
    if "x_mm" in header and not any_frame:
        raise ValueError(
            "its x_mm column shows that its angles are in a camera's frame, and training needs them "
            "relative to the line of sight. Run `estimate` again without a camera."
        )
    angles = [_angle_column(header, angle) for angle in _ANGLES]
    wanted = [
        "source",
        *angles,
        *_BOX * any(name in header for name in _BOX),
        *["frame"] * ("frame" in header),
    ]
    for name in wanted:
        if header.count(name) != 1:
            raise ValueError(f"it needs one column named {name}, and has {header.count(name)}.")
    cells = {line: _picked(line, row, header, wanted) for line, row in lines.items()}
    cells = {line: row for line, row in cells.items() if any(row[1:4])}  # no angles, no face
    if not cells:
        raise ValueError("it has no rows with angles.")

    values = _numbers({line: row[1:] for line, row in cells.items()}, wanted[1:], delimiter)
    if abs(values[:, :3]).max() <= np.pi and values[:, :3].any() and (bare := set(angles) & set(_ANGLES)):
        name = min(bare)
        raise ValueError(
            f"its angles could be degrees or radians: rename {name} to {name}_deg or {name}_rad."
        )
    degrees = values[:, :3] * [
        _DEGREES_IN[name.removeprefix(a)] for name, a in zip(angles, _ANGLES, strict=True)
    ]
    corners = values[:, 3:7] if _BOX[0] in header else np.full((len(values), 4), np.nan)
    frames = values[:, -1] if "frame" in header else np.zeros(len(values))
    rows = zip(cells.items(), frames, corners, degrees, strict=True)
    return [_checked(Row(line, row[0], int(frame), box, pose)) for (line, row), frame, box, pose in rows]


def _split(text: str) -> tuple[str, list[str], dict[int, list[str]]]:
    """The delimiter, the column names, and the rows below them by line number."""
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter)
        for line, row in rows:
            if line > _TITLE_LINES:
                break
            if header := _header(row):
                # Tables that were joined repeat their header.
                body = ((line, row) for line, row in rows if _header(row) != header)
                return delimiter, header, {line: row for line, row in body if not _is_summary(row, header)}
    raise ValueError("it has no header with the columns source, pitch_deg, yaw_deg and roll_deg.")


def _header(row: list[str]) -> list[str] | None:
    names = [_column_name(cell) for cell in row]
    if "source" not in names and any(name.startswith("yaw") for name in names):
        names = ["source" if name == "name" else name for name in names]
    return names if "source" in names and len(names) > 1 else None


def _is_summary(row: list[str], header: list[str]) -> bool:
    """Whether a word such as "Total" stands in place of the picture's name, or opens a row without one."""
    column = header.index("source")
    title = next(filter(None, map(str.strip, row[column : column + 1] + row)))
    return bool(_SUMMARY.fullmatch(title))


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader if "".join(row).strip())


def _column_name(cell: str) -> str:
    name = re.sub(r"\W+", "_", cell.lower().replace("°", " deg")).strip("_")
    return _ALIASES.get(name, name)


def _angle_column(header: list[str], angle: str) -> str:
    present = [angle + unit for unit in _DEGREES_IN if angle + unit in header]
    return min(present, key=lambda name: name == angle, default=f"{angle}_deg")


def _picked(line: int, row: list[str], header: list[str], wanted: list[str]) -> list[str]:
    named = max(index for index, name in enumerate(header) if name) + 1
    if len(row) < named and not set(wanted) <= set(header[: len(row)]):
        raise ValueError(f"line {line} has {len(row)} cells, and the header has {named}.")
    if "".join(row[len(header) :]).strip():
        raise ValueError(
            f"line {line} has more cells than the header. Is a name or a decimal comma unquoted?"
        )
    return [row[header.index(name)].strip() for name in wanted]


def _numbers(cells: dict[int, list[str]], names: list[str], delimiter: str) -> np.ndarray:
    """The numbers, under the one decimal mark that suits all of them."""
    readings = [
        np.array([[_number(cell, *marks) for cell in row] for row in cells.values()])
        for marks in (".,", ",.")
    ]
    whole = [reading for reading in readings if np.isfinite(reading).all()]
    if len(whole) == 2 and (differing := np.argwhere(whole[0] != whole[1])).size:
        whole = [reading for reading in whole if abs(reading[:, :3]).max() <= 360] or whole[:1]
        if len(whole) == 2 and not (delimiter == "," and "," not in "".join(map("".join, cells.values()))):
            raise ValueError(
                f"{_cell(cells, names, differing[0])} could hold a decimal mark or a thousands mark."
            )
    if not whole:
        nearest = min(readings, key=lambda reading: np.isnan(reading).sum())
        place = _cell(cells, names, np.argwhere(~np.isfinite(nearest))[0])
        raise ValueError(f"{place} is not a number, or is not written as the others are.")
    return whole[0]


def _number(cell: str, decimal: str, thousands: str) -> float:
    text = re.sub(r"[\s'’°]", "", cell).replace("−", "-").replace("–", "-")
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+|\d*"
    if not re.fullmatch(rf"[+-]?(?=[{decimal}]?\d)(?:{whole})(?:[{decimal}]\d*)?(?:[eE][+-]?\d+)?", text):
        return np.nan
    return float(text.replace(thousands, "").replace(decimal, "."))


def _cell(cells: dict[int, list[str]], names: list[str], place: np.ndarray) -> str:
    line, row = list(cells.items())[place[0]]
    return f"line {line}: {names[place[1]]} {row[place[1]]!r}"


def _checked(row: Row) -> Row:
    if not row.source:
        raise ValueError(f"line {row.line} names no image.")
    if (row.box[2:] - row.box[:2] < _MIN_BOX).any():
        raise ValueError(
            f"line {row.line}: the box {row.box.tolist()} is inverted or tiny. "
            "It must be two corners in pixels, not a width and height, nor shares of the image."
        )
    if abs(row.angles).max() > 360:
        raise ValueError(
            f"line {row.line}: the angles {row.angles.tolist()} pass 360°. "
            "A spreadsheet may have dropped their decimal marks."
        )
    return row
