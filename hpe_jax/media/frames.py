"""A decoded frame, and its pixels as a player shows them."""

import struct
import threading
from fractions import Fraction
from typing import Any, NamedTuple, Self

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from jaxtyping import UInt8

_converters = threading.local()  # each keeps its tables between frames, and serves one thread


class Orientation(NamedTuple):
    """One of the eight ways to show a stored picture: transposed or not, then flipped."""

    transposed: bool = False
    x_step: int = 1
    y_step: int = 1

    @classmethod
    def of(cls, picture: av.VideoFrame) -> Self:
        """The nearest to the display matrix, which shows the point (x, y) at (ax + cy, bx + dy)."""
        matrix = picture.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        transposed = abs(b) + abs(c) > abs(a) + abs(d)
        x, y = (c, b) if transposed else (a, d)
        return cls(transposed, -1 if x < 0 else 1, -1 if y < 0 else 1)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        return (pixels.swapaxes(0, 1) if self.transposed else pixels)[:: self.y_step, :: self.x_step]


class Frame(NamedTuple):
    """A decoded frame. Its pixels are converted on demand: upright, and with square pixels."""

    number: int
    time_s: float  # from the first frame
    duration_s: float
    picture: av.VideoFrame
    pixel_aspect: Fraction = Fraction(1)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as displayed."""
        width, height = max(1, round(self.picture.width * self.pixel_aspect)), self.picture.height
        return (height, width) if Orientation.of(self.picture).transposed else (width, height)

    def rgb(self, size: tuple[int, int] | None = None) -> UInt8[np.ndarray, "h w 3"]:
        return self._convert("rgb24", size or self.size, "FAST_BILINEAR" if size else "BILINEAR")

    def luma(self) -> UInt8[np.ndarray, "h w 1"]:
        """The brightness, in the range that it is coded in: for most video, one plane as it is."""
        grey = self._convert("gray", self.size, "BILINEAR", src_color_range="JPEG", dst_color_range="JPEG")
        return grey[..., None]

    def _convert(self, layout: str, size: tuple[int, int], interpolation: str, **ranges: Any) -> np.ndarray:
        orientation = Orientation.of(self.picture)
        width, height = size[::-1] if orientation.transposed else size
        converter = vars(_converters).setdefault(f"{layout} {interpolation}", VideoReformatter())
        picture = converter.reformat(
            self.picture, width, height, layout, interpolation=interpolation, threads=1, **ranges
        )
        return orientation.apply(picture.to_ndarray())
