"""What the `estimate` command reads, and where each source's outputs go."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

import hpe_jax.media.photos  # noqa: F401 (registers HEIF with Pillow)

PHOTO_SUFFIXES = frozenset({
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg", ".mpo", ".pgm", ".png",
    ".ppm", ".tif", ".tiff", ".webp",
})  # fmt: skip
VIDEO_SUFFIXES = frozenset({
    ".3gp", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts",
    ".mxf", ".ogv", ".ts", ".webm", ".wmv",
})  # fmt: skip
MEDIA_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES
MARK = ".pose"  # before the suffix of every file written into a folder


class Source(NamedTuple):
    name: str  # as the tables show it
    location: Path | str  # a file, or a webcam's name

    def is_video(self) -> bool:
        if isinstance(self.location, str) or self.location.suffix.lower() not in PHOTO_SUFFIXES:
            return True
        if self.location.suffix.lower() != ".gif":
            return False
        with Image.open(self.location) as image:
            return getattr(image, "is_animated", False)


def find_sources(arguments: Sequence[str]) -> list[Source]:
    """Files as named, the photos and videos below folders, and webcams."""
    if not arguments:
        raise ValueError("Name at least one photo, video, folder or webcam.")
    sources = []
    for argument in arguments:
        path = Path(argument)
        if path.is_dir():
            if not (found := list(_media_below(path))):
                raise ValueError(f"{argument} holds no photos or videos.")
            sources += [Source(str(file), file) for file in found]
        elif path.is_char_device():
            sources.append(Source(argument, argument))
        elif path.exists():
            sources.append(Source(argument, path))
        elif argument == "webcam" or argument.startswith("webcam:"):
            sources.append(Source(argument, argument.partition(":")[2] or "0"))
        else:
            raise FileNotFoundError(f"{argument} does not exist.")
    return sources


def check_not_an_input(target: Path, sources: Sequence[Source]) -> None:
    if target.exists() and any(
        isinstance(s.location, Path) and s.location.exists() and target.samefile(s.location) for s in sources
    ):
        raise ValueError(f"{target} is one of the inputs, and would be overwritten.")


class Destination:
    """A flag that names a file for a single source, or else a folder that mirrors the sources' tree."""

    def __init__(self, flag: str, value: str, sources: Sequence[Source], suffixes: frozenset[str]) -> None:
        self._path = Path(value)
        self._is_folder = self._path.is_dir() or not self._path.suffix or value.endswith(("/", os.sep))
        if not self._is_folder:
            if len(sources) > 1:
                raise ValueError(f"With several inputs, --{flag} must name a folder, not {value}.")
            if self._path.suffix.lower() not in suffixes:
                raise ValueError(
                    f"--{flag} must name a folder, or a file ending in {', '.join(sorted(suffixes))}."
                )
            check_not_an_input(self._path, sources)
        folders = [Path(os.path.abspath(s.location)).parent for s in sources if isinstance(s.location, Path)]
        self._root = Path(os.path.commonpath(folders)) if folders else Path()
        self._inputs = {s.location.resolve() for s in sources if isinstance(s.location, Path)}

    def path_for(self, source: Source, suffix: str) -> Path:
        path = self._path
        if self._is_folder:
            name = Path("webcam")
            if isinstance(source.location, Path):
                name = Path(os.path.abspath(source.location)).relative_to(self._root)
            path = path / f"{name}{MARK}{suffix}"
            if path.resolve() in self._inputs:
                raise ValueError(f"{path} is one of the inputs, and would be overwritten.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


def _media_below(folder: Path) -> Iterator[Path]:
    """In name order, without hidden files, linked folders or this command's own outputs."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from () if path.is_symlink() else _media_below(path)
        elif path.suffix.lower() in MEDIA_SUFFIXES and not _is_output(path):
            yield path


def _is_output(path: Path) -> bool:
    original = path.stem.removesuffix(MARK)
    return original != path.stem and (original == "webcam" or Path(original).suffix.lower() in MEDIA_SUFFIXES)
