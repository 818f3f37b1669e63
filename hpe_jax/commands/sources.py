"""What the `estimate` command reads."""

import collections
import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from absl import logging

from hpe_jax.media.addresses import without_secrets
from hpe_jax.media.kinds import Kind, kind_of, photo_format
from hpe_jax.media.locations import Location, locate
from hpe_jax.photos import Page, read_pages

PHOTO_SUFFIXES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".mpo",
    ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp",
})  # fmt: skip
# A file with one of these suffixes is a fault if it cannot be read. Any other counts if it can.
VIDEO_SUFFIXES = frozenset({
    ".3g2", ".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4",
    ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".vob", ".webm", ".wmv", ".y4m",
})  # fmt: skip
MEDIA_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES
MARK = ".pose"  # before the suffix of every file written into a folder
# These count under any name. TIFF's signature also begins raw files, and BMP's and PNM's begin words.
_UNMISTAKABLE = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF")
_THUMBNAIL_SUFFIXES = (".thm", ".tbn")
_FEW_PHOTOS = 8
_READERS = min(4, os.cpu_count() or 1)


class Source(NamedTuple):
    name: str  # as tables and messages show it
    location: Location
    kind: Kind = "photo"
    fault: str | None = None  # why it cannot be read, where that is known already

    @property
    def is_video(self) -> bool:
        return self.kind in ("video", "animation")


def find_sources(arguments: Sequence[str]) -> list[Source]:
    """Files as named, the photos and videos below folders, webcams and streams."""
    if not arguments:
        raise ValueError("Name at least one photo, video, folder, webcam or stream.")
    sources = []
    for argument in arguments:
        sources += _in_folder(argument) if os.path.isdir(argument) else [_examined(argument)]
    if len(sources) == 1 and sources[0].fault:
        raise ValueError(f"{sources[0].name}: {sources[0].fault}")
    return sources


def are_few_photos(arguments: Sequence[str]) -> bool:
    if len(arguments) > _FEW_PHOTOS:
        return False
    return all(os.path.isfile(argument) and _examined(argument).kind == "photo" for argument in arguments)


def read_ahead(sources: Sequence[Source]) -> Generator[tuple[Source, Future[Page] | None], None, None]:
    """Each source, with its pixels if it is a photo. A few are decoded while the caller works on the last."""
    waiting: collections.deque[tuple[Source, Future[Page] | None]] = collections.deque()
    with ThreadPoolExecutor(_READERS, "hpe-jax-reader") as pool:
        for source in sources:
            is_photo = source.kind == "photo" and not source.fault
            waiting.append((source, pool.submit(_only_page, Path(source.location)) if is_photo else None))
            if len(waiting) > _READERS:
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()


def _only_page(path: Path) -> Page:
    page, *_ = read_pages(path)  # to the end, so that damage after the first page shows
    return page


def _examined(argument: str) -> Source:
    try:
        location = locate(argument)
    except (ValueError, OSError) as error:
        return Source(without_secrets(argument), argument, fault=getattr(error, "strerror", str(error)))
    if isinstance(location, str):
        return Source(without_secrets(argument), location, "video")
    return _examined_file(argument, location)


def _examined_file(name: str, path: Path) -> Source:
    """A file, told for a photo or a video by what it holds."""
    try:
        if path.is_fifo():  # looking at its start would use that up
            return Source(name, path, "photo" if path.suffix.lower() in PHOTO_SUFFIXES else "video")
        if not path.stat().st_size:
            return Source(name, path, fault="it is empty.")
        return Source(name, path, kind_of(path))
    except FileNotFoundError:
        return Source(name, path, fault="it does not exist.")
    except OSError as error:
        return Source(name, path, fault=f"{error.strerror}.")


def _in_folder(name: str) -> list[Source]:
    passed_over: collections.Counter[str] = collections.Counter()
    sources = list(_media_below(Path(name), passed_over))
    if passed_over:
        counts = ", ".join(f"{count} {reason}" for reason, count in passed_over.most_common())
        logging.warning("%s: passed over %s.", name, counts)
    return sources or [Source(name, Path(name), fault="it holds no photos or videos.")]


def _media_below(folder: Path, passed_over: collections.Counter[str]) -> Iterator[Source]:
    """In name order. It counts what it leaves out, by reason."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield Source(str(folder), folder, fault=f"{error.strerror}.")
        return
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name in ("@eaDir", "$RECYCLE.BIN"):
            passed_over["hidden"] += 1
        elif entry.is_dir(follow_symlinks=False):
            yield from _media_below(path, passed_over)
        elif os.path.isdir(path):
            passed_over["linked to a folder"] += 1
        elif _is_output(path):
            passed_over["written by this command"] += 1
        elif _is_media(path):
            yield _examined_file(str(path), path)
        else:
            passed_over["holding no photo or video"] += 1


def _is_media(path: Path) -> bool:
    if path.suffix.lower() in MEDIA_SUFFIXES:
        return os.path.isfile(path) or not os.path.exists(path)  # a broken link is worth a message
    if path.suffix.lower() in _THUMBNAIL_SUFFIXES or not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError):
        if photo_format(path) in _UNMISTAKABLE:
            return True
    from hpe_jax.media.video import holds_video  # FFmpeg takes a while to load

    return holds_video(path)


def _is_output(path: Path) -> bool:
    original = path.stem.removesuffix(MARK)
    is_live = original.partition("-")[0] in ("webcam", "stream")
    named_as_media = is_live or Path(original).suffix.lower() in MEDIA_SUFFIXES
    return original != path.stem and (named_as_media or os.path.exists(path.with_name(original)))
