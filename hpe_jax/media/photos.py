"""Reading photos."""

import warnings
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from jaxtyping import UInt8
from PIL import Image, ImageOps, UnidentifiedImageError

from hpe_jax.limits import MAX_PIXELS

pillow_heif.register_heif_opener()
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM")


def read_photo(file: Path | BinaryIO) -> UInt8[np.ndarray, "h w 3"]:
    """A photo in RGB, the way up that a viewer shows it. Any fault in the file is a ValueError."""
    try:
        with Image.open(file, formats=FORMATS) as photo:
            if photo.width * photo.height > MAX_PIXELS:
                raise Image.DecompressionBombError(f"{photo.width} × {photo.height} is over the limit.")
            ImageOps.exif_transpose(photo, in_place=True)
            return _rgb(photo)
    except Image.DecompressionBombError as error:
        limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))
        raise ValueError(f"it is over the limit of {limit:,} pixels.") from error
    except UnidentifiedImageError as error:
        raise ValueError("it is not a photo in a known format, or it is damaged.") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders report damage with errors of many kinds
        raise ValueError(
            getattr(error, "strerror", None) or f"it is damaged or cut short ({error})."
        ) from error


def lift_pillows_limit() -> None:
    """For a whole process: raises Pillow's limit, which the largest phone cameras pass, to `MAX_PIXELS`."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # it warns there, and refuses at twice that
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def _rgb(photo: Image.Image) -> np.ndarray:
    if photo.mode.startswith(("I", "F")):  # deep grey, which `convert` would clip to white
        grey = np.nan_to_num(np.asarray(photo, np.float32)).clip(0)
        white = 2.0 ** np.ceil(np.log2(max(float(grey.max()), 1) + 1)) - 1  # 10 and 12 bits are stored as 16
        return np.repeat((grey * np.float32(255 / white)).round().astype(np.uint8)[..., None], 3, -1)
    if photo.has_transparency_data:  # what a viewer does not show is black, like all beyond the edge
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "black"), photo.convert("RGBA"))
    return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))
