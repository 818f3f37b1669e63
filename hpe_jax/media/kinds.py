"""Telling photos from videos by what a file holds, since names are often wrong."""

import contextlib
from pathlib import Path

from PIL import Image

from hpe_jax.media.photos import FORMATS


def photo_format(path: Path) -> str | None:
    """Pillow's name for the format whose signature the file begins with."""
    with path.open("rb") as file:
        start = file.read(16)
    Image.init()
    return next((name for name in FORMATS if (accept := Image.OPEN[name][1]) and accept(start)), None)


def is_video(path: Path) -> bool:
    """Also true for what is neither, or is too damaged to tell: the video reader then names the fault."""
    kind = photo_format(path)
    if kind == "GIF":
        with contextlib.suppress(Exception), Image.open(path) as image:
            return getattr(image, "is_animated", False)
    return kind in (None, "GIF") or path.suffix.lower() in (".mjpeg", ".mjpg")
