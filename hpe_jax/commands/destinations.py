"""Where outputs go, and the checks that keep them from replacing what they should not."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from hpe_jax.commands.sources import MARK, Source


def check_writable(targets: Iterable[Path], overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuses a target that is an input under any name, or that exists and may not be replaced."""
    existing = {_identity(target): target for target in targets if os.path.isfile(target)}
    if not existing:
        return
    for path in filter(os.path.isfile, inputs):
        if target := existing.get(_identity(path)):
            raise ValueError(f"{target} is one of the inputs, and would be overwritten.")
    if not overwrite:
        first, *others = existing.values()
        named = f"{first} and {len(others)} other outputs exist" if others else f"{first} exists"
        raise ValueError(f"{named} already. Choose another name, or pass --overwrite.")


class Destination:
    """A flag that names a file for a single source, or else a folder that mirrors the sources' tree."""

    def __init__(self, flag: str, value: str, sources: Sequence[Source], suffixes: Sequence[str]) -> None:
        self._path = Path(value)
        self._is_folder = self._path.is_dir() or not self._path.suffix or value.endswith(("/", os.sep))
        if self._is_folder and self._path.is_file():
            raise ValueError(f"--{flag} names {value} as a folder, but it is a file.")
        if not self._is_folder:
            if len(sources) > 1:
                raise ValueError(f"With several inputs, --{flag} must name a folder, not {value}.")
            if self._path.suffix.lower() not in suffixes:
                raise ValueError(f"--{flag} must name a folder, or a file ending in {', '.join(suffixes)}.")
        files = [os.path.abspath(s.location) for s in sources if isinstance(s.location, Path) and not s.fault]
        self._root = os.path.commonpath(list(map(os.path.dirname, files))) if files else ""

    def path_for(self, source: Source, suffix: str) -> Path:
        if not self._is_folder:
            return self._path
        name = os.path.relpath(source.location, self._root) if isinstance(source.location, Path) else "webcam"
        return self._path / f"{name}{MARK}{suffix}"


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
