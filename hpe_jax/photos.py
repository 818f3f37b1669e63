"""Reading photos, and the pages or frames of those that have several."""

import contextlib
import itertools
import os
import warnings
from collections.abc import Generator, Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pillow_heif
from jaxtyping import UInt8
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from hpe_jax.limits import MAX_PIXELS

pillow_heif.register_heif_opener()
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "GIF", "BMP", "JPEG2000", "PPM")
# The further pictures of other formats are previews, depth maps and gain maps.
PAGED_FORMATS = ("TIFF", "PNG", "WEBP", "AVIF", "GIF")
_TIFF_SUBFILE_TYPE, _TIFF_THUMBNAIL_OR_MASK = 254, 0b101

PhotoLike = str | os.PathLike[str] | BinaryIO | Image.Image


class Page(NamedTuple):
    image: UInt8[np.ndarray, "h w 3"]
    duration_s: float  # in an animation; otherwise 0
    icc_profile: bytes | None  # where it describes `image`


def read_photo(photo: PhotoLike) -> UInt8[np.ndarray, "h w 3"]:
    """Reads a photo as a viewer shows it.

    Args:
      photo: a path, an open file, or a Pillow image, which is left as it is.

    Returns:
      Its first or present page in RGB, turned as its EXIF tag says.

    Raises:
      ValueError: for any fault in the file.
    """
    with _explained(), _opened(photo) as opened:
        return _page(opened).image


def read_pages(path: os.PathLike[str]) -> Generator[Page, None, None]:
    """Each page of a TIFF, each frame of an animation, or else the one picture, as `read_photo` gives it."""
    with _explained(), _opened(path) as photo:
        for _ in turn_pages(photo):
            yield _page(photo)


def turn_pages(photo: Image.Image) -> Iterator[None]:
    """Seeks to each picture that a viewer shows."""
    first = int(photo.info.get("default_image", False))  # what a PNG shows where it cannot be animated
    for index in itertools.count(first) if photo.format in PAGED_FORMATS else [photo.tell()]:
        if index >= getattr(photo, "n_frames", 1):
            return
        photo.seek(index)
        kind = getattr(photo, "tag_v2", {}).get(_TIFF_SUBFILE_TYPE, 0)
        if not (index and kind & _TIFF_THUMBNAIL_OR_MASK):
            yield None


def lift_pillows_limit() -> None:
    """For a whole process: raises Pillow's limit, which the largest phone cameras pass, to `MAX_PIXELS`."""
    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # it warns there, and refuses at twice that
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def _opened(photo: PhotoLike) -> contextlib.AbstractContextManager[Image.Image]:
    if isinstance(photo, Image.Image):
        return contextlib.nullcontext(photo)
    return Image.open(photo, formats=FORMATS)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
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


def _page(photo: Image.Image) -> Page:
    if photo.width * photo.height > MAX_PIXELS:
        raise Image.DecompressionBombError(f"{photo.width} × {photo.height} is over the limit.")
    photo.load()
    is_turned = photo.getexif().get(ExifTags.Base.Orientation, 1) != 1
    image = _rgb(ImageOps.exif_transpose(photo) if is_turned else photo)
    profile = photo.info.get("icc_profile") or b""
    is_for_rgb = profile[16:20] == b"RGB "  # and not for grey or CMYK, which have been converted
    return Page(image, photo.info.get("duration", 0) / 1000, profile if is_for_rgb else None)


def _rgb(photo: Image.Image) -> np.ndarray:
    if photo.mode.startswith(("I", "F")):  # deep grey, which `convert` would clip to white
        grey = np.nan_to_num(np.asarray(photo, np.float32)).clip(0)
        white = 2.0 ** np.ceil(np.log2(max(float(grey.max()), 1) + 1)) - 1  # 10 and 12 bits are stored as 16
        return np.repeat((grey * np.float32(255 / white)).round().astype(np.uint8)[..., None], 3, -1)
    if photo.has_transparency_data:  # what a viewer does not show is black, like all beyond the edge
        photo = Image.alpha_composite(Image.new("RGBA", photo.size, "black"), photo.convert("RGBA"))
    return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))
