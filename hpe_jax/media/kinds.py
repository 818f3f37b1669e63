"""Telling photos from videos by what a file holds, since names are often wrong."""

import contextlib
import itertools
from pathlib import Path
from typing import Literal

from PIL import Image

from hpe_jax.photos import FORMATS, PAGED_FORMATS, turn_pages

# Pages are separate photos in one file. An animation is a video that Pillow reads.
Kind = Literal["photo", "pages", "animation", "video"]
_OF_SEVERAL: dict[str, Kind] = {"TIFF": "pages", "GIF": "video"}


def photo_format(path: Path) -> str | None:
    """Pillow's name for the format whose signature the file begins with."""
    with path.open("rb") as file:
        start = file.read(16)
    Image.preinit()
    for name in FORMATS:
        if name not in Image.OPEN:  # the rarer plug-ins take a while to load
            Image.init()
        if (accept := Image.OPEN[name][1]) and accept(start):
            return name
    return None


def kind_of(path: Path) -> Kind:
    """What is neither, or is too damaged to tell, goes to the reader that best names the fault."""
    name = photo_format(path)
    if name is None or path.suffix.lower() in (".mjpeg", ".mjpg"):
        return "video"
    if name not in PAGED_FORMATS:
        return "photo"
    with contextlib.suppress(Exception), Image.open(path, formats=FORMATS) as photo:
        several = len(list(itertools.islice(turn_pages(photo), 2))) > 1
        return _OF_SEVERAL.get(name, "animation") if several else "photo"
    return _OF_SEVERAL.get(name, "photo")


def is_video(path: Path) -> bool:
    """Whether the file's pictures have frame numbers, as `clips.open_clip` gives them."""
    return kind_of(path) != "photo"
