"""Reading photos."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from jaxtyping import UInt8
from PIL import Image, ImageOps, UnidentifiedImageError

from hpe_jax.limits import MAX_PIXELS

pillow_heif.register_heif_opener()
Image.MAX_IMAGE_PIXELS = None  # `read_photo` has its own limit, set above the largest phone cameras
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM")


def read_photo(file: Path | BinaryIO) -> UInt8[np.ndarray, "h w 3"]:
    """A photo in RGB, the way up that a viewer shows it."""
    try:
        return _read(file)
    except UnidentifiedImageError as error:
        raise ValueError("it is not a photo in a known format, or it is damaged.") from error
    except (SyntaxError, EOFError, RuntimeError) as error:  # how some of Pillow's decoders report damage
        raise ValueError(f"it is damaged ({error}).") from error


def _read(file: Path | BinaryIO) -> np.ndarray:
    with Image.open(file, formats=_FORMATS) as photo:
        if photo.width * photo.height > MAX_PIXELS:
            raise ValueError(f"{photo.width} × {photo.height} is over the limit of {MAX_PIXELS:,} pixels.")
        ImageOps.exif_transpose(photo, in_place=True)
        if photo.mode.startswith(("I", "F")):  # deep grey, which `convert` would clip to white
            grey = np.asarray(photo, np.float32).clip(0)
            return np.repeat((grey * (255 / (grey.max() or 1))).round().astype(np.uint8)[..., None], 3, -1)
        return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))
