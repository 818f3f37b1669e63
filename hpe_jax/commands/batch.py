"""The files that all sources share, and the record of progress from which `--resume` goes on.

The record is JSON Lines: the run's settings, then a line for each finished source with the length and
checksum that each file then had.
"""

import io
import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hpe_jax.commands.sources import Source

_VERSION = 1
_START_AGAIN = "To start again, pass --overwrite without --resume."


class Mark(NamedTuple):
    size: int = 0
    crc: int = 0

    def after(self, data: bytes) -> "Mark":
        return Mark(self.size + len(data), zlib.crc32(data, self.crc))


class DeferredFile(io.TextIOBase):
    """Text that waits in memory until `begin`, which keeps the file up to `kept` and replaces the rest."""

    def __init__(self, path: Path, kept: Mark) -> None:
        self.path, self.mark, self._kept = path, kept, kept.size
        self._file: BinaryIO = io.BytesIO()

    def begin(self) -> None:
        if isinstance(waiting := self._file, io.BytesIO):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if self._kept:
                os.truncate(self.path, self._kept)
            self._file = self.path.open("ab" if self._kept else "wb")
            self._file.write(waiting.getvalue())
            self._file.flush()

    def write(self, text: str) -> int:
        data = text.encode("utf-8", "surrogateescape")
        self.mark = self.mark.after(data)
        self._file.write(data)
        return len(text)

    def flush(self) -> None:
        if not self._file.closed:
            self._file.flush()

    def close(self) -> None:
        self._file.close()


class Progress(NamedTuple):
    """What an earlier run finished."""

    faults: Sequence[str | None] = ()  # for each source from the first, why it failed
    marks: dict[str, Mark] = {}  # noqa: RUF012
    record: Mark = Mark()


def record_path(output: str, is_folder: bool) -> Path | None:
    """Where the record for `--output` lies. A device or a pipe has none."""
    path = Path(os.path.realpath(output))
    if is_folder:
        return path / ".progress"
    return None if os.path.exists(output) and not path.is_file() else path.with_name(f".{path.name}.progress")


def read_progress(
    record: Path, settings: dict[str, Any], sources: Sequence[Source], paths: dict[str, Path]
) -> Progress | None:
    """What the record says is finished, if there is one. It refuses to mix two different runs."""
    if not record.is_file():
        return None
    content = record.read_bytes()
    content = content[: content.rfind(b"\n") + 1]  # a last line may be torn
    try:
        first, *entries = map(json.loads, content.splitlines() or [_line(_heading(settings)).encode()])
        names, faults = [entry["source"] for entry in entries], [entry["fault"] for entry in entries]
        marks = {name: Mark(*mark) for name, mark in entries[-1]["marks"].items()} if entries else {}
        version, earlier = first["version"], dict(first["settings"])
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError(f"--resume: {record} is damaged. {_START_AGAIN}") from None
    if version != _VERSION:
        raise ValueError(f"--resume: {record} is of a newer version. {_START_AGAIN}")
    if changed := [name for name, value in json.loads(_line(settings)).items() if earlier.get(name) != value]:
        raise ValueError(f"--resume: the interrupted run had another {changed[0]}. {_START_AGAIN}")
    if names != [_identity(source) for source in sources[: len(names)]]:
        raise ValueError(f"--resume: the inputs are not those of the interrupted run. {_START_AGAIN}")
    for name, path in paths.items():
        if name in marks and _mark_of(path, marks[name].size) != marks[name]:
            raise ValueError(f"--resume: {path} has changed since the interrupted run. {_START_AGAIN}")
    return Progress(faults, marks, Mark().after(content))


class Batch:
    """Old files stay as they are until `begin`, which is for the first result.

    Args:
      paths: the shared files, by any names.
      record: where to record progress, if anywhere.
      settings: whatever changes the outputs.
      progress: that of an earlier run to go on from.
    """

    def __init__(
        self, paths: dict[str, Path], record: Path | None, settings: dict[str, Any], progress: Progress
    ) -> None:
        self.files = {
            name: DeferredFile(path, progress.marks.get(name, Mark())) for name, path in paths.items()
        }
        self._record = DeferredFile(record, progress.record) if record else None
        self._is_new, self.has_begun = not progress.record.size, False
        if self._record and self._is_new:
            self._record.write(_line(_heading(settings)))

    def begin(self) -> None:
        if self.has_begun:
            return
        self.has_begun = True
        if self._record and self._is_new:
            self._record.path.unlink(missing_ok=True)  # an old record must never describe new files
        for file in filter(None, [*self.files.values(), self._record]):
            file.begin()

    def note_finished(self, source: Source, fault: str | None) -> None:
        for file in self.files.values():
            file.flush()
        if self._record:
            marks = {name: file.mark for name, file in self.files.items()}
            self._record.write(_line({"source": _identity(source), "fault": fault, "marks": marks}))
            self._record.flush()

    def forget(self) -> None:
        """Removes the record, as nothing is left to resume."""
        if self._record and self.has_begun:
            self._record.close()
            self._record.path.unlink(missing_ok=True)

    def close(self) -> None:
        for file in filter(None, [self._record, *self.files.values()]):
            file.close()


def _heading(settings: dict[str, Any]) -> dict[str, Any]:
    return {"version": _VERSION, "settings": settings}


def _line(value: Any) -> str:
    return json.dumps(value) + "\n"


def _identity(source: Source) -> list[Any]:
    is_file = isinstance(source.location, Path) and os.path.isfile(source.location)
    return [source.name, os.path.getsize(source.location) if is_file else None]


def _mark_of(path: Path, size: int) -> Mark:
    mark = Mark()
    if path.is_file():
        with path.open("rb") as file:
            while data := file.read(min(2**20, size - mark.size)):
                mark = mark.after(data)
    return mark
