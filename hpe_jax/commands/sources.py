"""What the `estimate` command reads."""

import collections
import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpe_jax.media.kinds import is_video, photo_format
from hpe_jax.media.photos import read_photo

PHOTO_SUFFIXES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo",
    ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
})  # fmt: skip
VIDEO_SUFFIXES = frozenset({
    ".3gp", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts",
    ".mxf", ".ogv", ".ts", ".webm", ".wmv",
})  # fmt: skip
MEDIA_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES
MARK = ".pose"  # before the suffix of every file written into a folder
# These count under any name. TIFF's signature also begins raw files, and BMP's and PNM's begin words.
_UNMISTAKABLE = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF")
_THUMBNAIL_SUFFIXES = (".thm", ".tbn")
_READERS = min(4, os.cpu_count() or 1)


class Source(NamedTuple):
    name: str  # as the tables show it
    location: Path | str  # a file, or a webcam's name
    is_video: bool = False
    fault: str | None = None  # why it cannot be read, where that is known already


def find_sources(arguments: Sequence[str]) -> list[Source]:
    """Files as named, the photos and videos below folders, and webcams."""
    if not arguments:
        raise ValueError("Name at least one photo, video, folder or webcam.")
    sources = []
    for argument in arguments:
        if os.path.isdir(argument):
            empty = Source(argument, Path(argument), fault="it holds no photos or videos.")
            sources += list(_media_below(Path(argument))) or [empty]
        elif not os.path.lexists(argument) and argument.partition(":")[0] == "webcam":
            sources.append(Source(argument, argument.partition(":")[2] or "0", is_video=True))
        else:
            sources.append(_examined(argument))
    if len(sources) == 1 and sources[0].fault:
        raise ValueError(f"{sources[0].name}: {sources[0].fault}")
    return sources


def read_ahead(sources: Sequence[Source]) -> Generator[tuple[Source, Future[np.ndarray] | None], None, None]:
    """Each source, with its pixels if it is a photo. A few are decoded while the caller works on the last."""
    waiting: collections.deque[tuple[Source, Future[np.ndarray] | None]] = collections.deque()
    with ThreadPoolExecutor(_READERS, "hpe-jax-reader") as pool:
        for source in sources:
            is_photo = not (source.is_video or source.fault)
            waiting.append((source, pool.submit(read_photo, Path(source.location)) if is_photo else None))
            if len(waiting) > _READERS:
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()


def _examined(name: str) -> Source:
    """A file, told for a photo or a video by what it holds."""
    path = Path(name)
    try:
        if path.is_char_device():
            return Source(name, name, is_video=True)
        if path.is_fifo():  # looking at its start would use that up
            return Source(name, path, is_video=path.suffix.lower() not in PHOTO_SUFFIXES)
        if not path.stat().st_size:
            return Source(name, path, fault="it is empty.")
        return Source(name, path, is_video(path))
    except FileNotFoundError:
        return Source(name, path, fault="it does not exist.")
    except OSError as error:
        return Source(name, path, fault=f"{error.strerror}.")


def _media_below(folder: Path) -> Iterator[Source]:
    """In name order, without hidden files, linked folders or this command's own outputs."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield Source(str(folder), folder, fault=f"{error.strerror}.")
        return
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name in ("@eaDir", "$RECYCLE.BIN"):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _media_below(path)
        elif _is_media(path) and not _is_output(path):
            yield _examined(str(path))


def _is_media(path: Path) -> bool:
    if path.suffix.lower() in MEDIA_SUFFIXES:
        return os.path.isfile(path) or not os.path.exists(path)  # a broken link is worth a message
    with contextlib.suppress(OSError):
        return (
            path.suffix.lower() not in _THUMBNAIL_SUFFIXES
            and path.is_file()
            and photo_format(path) in _UNMISTAKABLE
        )
    return False


def _is_output(path: Path) -> bool:
    original = path.stem.removesuffix(MARK)
    named_as_media = original == "webcam" or Path(original).suffix.lower() in MEDIA_SUFFIXES
    return original != path.stem and (named_as_media or path.with_name(original).exists())
