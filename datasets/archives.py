"""Reading files by name from a folder, a zip file or a tar file. Nothing is unpacked under its own name."""

import contextlib
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from hpe_jax.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_RATIO, MAX_FILE_BYTES

# What the standard library raises for damage. RuntimeError also covers passwords and unknown compression.
_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    RuntimeError,
    UnicodeError,
)
_HIDDEN = re.compile(r"/(\.[^/.]|__MACOSX/)")


class Files(NamedTuple):
    names: list[str]  # sorted, with forward slashes; each begins with the source's own name
    read: Callable[[str], bytes]


@contextlib.contextmanager
def open_files(source: Path, wanted: str) -> Iterator[Files]:
    """The files whose names the regular expression finds, less hidden ones and macOS's sidecars."""
    pattern, prefix = re.compile(wanted), source.resolve().name

    def kept_name(member: str) -> str | None:
        path = "/" + member.replace("\\", "/")
        return prefix + path if pattern.search(prefix + path) and not _HIDDEN.search(path) else None

    try:
        if source.is_dir():
            paths = {
                name: path
                for path in walk(source)
                if (name := kept_name(path.relative_to(source).as_posix()))
            }
            yield Files(sorted(paths), lambda name: paths[name].read_bytes())
        else:
            with (_zipped if zipfile.is_zipfile(source) else _spooled)(source, kept_name) as files:
                yield files
    except _DAMAGE as error:
        raise ValueError(f"{source} is damaged, incomplete, encrypted, or not a zip or tar file.") from error


def walk(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file below a folder, in a fixed order, without hidden ones, broken links or links in a circle."""
    if (real := folder.resolve()) in above:
        return
    for path in visible(folder, "*"):
        if path.is_dir():
            yield from walk(path, above | {real})
        elif path.is_file():
            yield path


def visible(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


@contextlib.contextmanager
def _zipped(source: Path, kept_name: Callable[[str], str | None]) -> Iterator[Files]:
    with zipfile.ZipFile(source) as archive:
        members = {name: member for member in archive.infolist() if (name := kept_name(member.filename))}
        sizes = [member.file_size for member in members.values()]
        _check_size(source, max(sizes, default=0), sum(sizes))

        def read(name: str) -> bytes:
            try:
                with archive.open(members[name]) as file:  # with a length, it unpacks no more than that
                    return file.read(members[name].file_size + 1)
            except OSError as error:  # as from a seek to a damaged offset
                raise zipfile.BadZipFile from error

        yield Files(sorted(members), read)


@contextlib.contextmanager
def _spooled(source: Path, kept_name: Callable[[str], str | None]) -> Iterator[Files]:
    """A compressed tar file can only be read in order, so the wanted members go to one scratch file."""
    with tempfile.TemporaryFile() as scratch:
        spans, total = {}, 0
        try:
            with tarfile.open(source) as archive:
                for member in archive:
                    name = kept_name(member.name) if member.isfile() else None
                    total += member.size + tarfile.BLOCKSIZE
                    _check_size(source, member.size if name else 0, total)
                    if name and (file := archive.extractfile(member)):
                        spans[name] = (scratch.tell(), member.size)
                        shutil.copyfileobj(file, scratch)
        except OSError as error:
            if error.errno:  # the system's own, such as a full disk
                raise
            raise tarfile.ReadError from error  # gzip's and bzip2's way to report damage

        def read(name: str) -> bytes:
            scratch.seek(spans[name][0])
            return scratch.read(spans[name][1])

        yield Files(sorted(spans), read)


def _check_size(source: Path, largest: int, total: int) -> None:
    if largest > MAX_FILE_BYTES:
        raise ValueError(f"{source} holds a file that is over the limit of {MAX_FILE_BYTES >> 20} MB.")
    if total > min(MAX_ARCHIVE_BYTES, MAX_FILE_BYTES + MAX_ARCHIVE_RATIO * source.stat().st_size):
        raise ValueError(
            f"{source} unpacks to over the limit of {MAX_ARCHIVE_BYTES >> 30} GB, "
            f"or {MAX_ARCHIVE_RATIO} times its size."
        )
