"""Reading files by name from a folder, a zip file or a tar file."""

import contextlib
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple


class Files(NamedTuple):
    names: list[str]  # sorted, with forward slashes; each begins with the source's own name
    read: Callable[[str], bytes]


@contextlib.contextmanager
def open_files(source: Path, wanted: str) -> Iterator[Files]:
    """The files whose names the regular expression finds, less hidden ones and macOS's sidecars."""
    pattern = re.compile(wanted)

    def keep(name: str) -> bool:
        return bool(pattern.search(name)) and not name.rpartition("/")[2].startswith(".")

    prefix = f"{source.resolve().name}/"
    try:
        if source.is_dir():
            names = (prefix + path.relative_to(source).as_posix() for path in walk(source))
            yield Files(sorted(filter(keep, names)), lambda name: (source / name[len(prefix) :]).read_bytes())
        elif zipfile.is_zipfile(source):
            with zipfile.ZipFile(source) as archive:
                names = (prefix + name for name in archive.namelist())
                yield Files(sorted(filter(keep, names)), lambda name: archive.read(name[len(prefix) :]))
        else:
            with _spooled(source, prefix, keep) as files:
                yield files
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error) as error:
        raise ValueError(f"{source} is damaged, incomplete, or not a zip or tar file.") from error


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in a fixed order, without hidden ones."""
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            yield from walk(path) if path.is_dir() else [path]


@contextlib.contextmanager
def _spooled(source: Path, prefix: str, keep: Callable[[str], bool]) -> Iterator[Files]:
    """A compressed tar file can only be read in order, so the wanted members go to one scratch file."""
    with tarfile.open(source) as archive, tempfile.TemporaryFile() as scratch:
        spans = {}
        for member in archive:
            if member.isfile() and keep(prefix + member.name) and (file := archive.extractfile(member)):
                spans[prefix + member.name] = (scratch.tell(), member.size)
                shutil.copyfileobj(file, scratch)

        def read(name: str) -> bytes:
            scratch.seek(spans[name][0])
            return scratch.read(spans[name][1])

        yield Files(sorted(spans), read)
