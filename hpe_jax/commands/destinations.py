"""Where outputs go, and the checks that keep them from replacing what they should not."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from hpe_jax.commands.sources import MARK, Source
from hpe_jax.media.locations import is_webcam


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


def check_distinct(targets: Sequence[Path]) -> None:
    """Refuses two outputs that are one file, or a file where another output needs a folder."""
    real = functools.cache(os.path.realpath)
    folders = {
        real(folder)
        for parent in {target.parent for target in targets}
        for folder in (parent, *parent.parents)
    }
    taken = set()
    for target in targets:
        name = (
            os.path.realpath(target)
            if os.path.islink(target)
            else os.path.join(real(target.parent), target.name)
        )
        if os.path.exists(name) and not os.path.isfile(name):  # such as /dev/null
            continue
        key = _identity(target) if os.path.exists(name) else name if sys.platform == "linux" else name.lower()
        if key in taken or name in folders:
            raise ValueError(f"Two outputs have the name {target}.")
        taken.add(key)


class Destination:
    """A flag that names a file for a single source, or else a folder that mirrors the sources' tree."""

    def __init__(self, flag: str, value: str, sources: Sequence[Source], suffixes: Sequence[str]) -> None:
        self._path = Path(value)
        self.is_folder = self._path.is_dir() or not self._path.suffix or value.endswith(("/", os.sep))
        if self.is_folder and self._path.is_file():
            raise ValueError(f"--{flag} names {value} as a folder, but it is a file.")
        if not self.is_folder:
            if len(sources) > 1:
                raise ValueError(f"With several inputs, --{flag} must name a folder, not {value}.")
            if self._path.suffix.lower() not in suffixes:
                raise ValueError(f"--{flag} must name a folder, or a file ending in {', '.join(suffixes)}.")
        files = [os.path.abspath(s.location) for s in sources if isinstance(s.location, Path) and not s.fault]
        self._root = os.path.commonpath(list(map(os.path.dirname, files))) if files else ""

    def path_for(self, source: Source, suffix: str) -> Path:
        if not self.is_folder:
            return self._path
        if isinstance(source.location, Path):
            name = os.path.relpath(source.location, self._root)
        elif is_webcam(source.location):
            name = "webcam"
        else:
            name = "-".join(["stream", *re.findall(r"\w+", source.name.partition("://")[2])])
        return self._path / f"{name}{MARK}{suffix}"


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
