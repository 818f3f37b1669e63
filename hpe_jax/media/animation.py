"""Animated WebP, PNG and AVIF, and other photos, as videos."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from hpe_jax.media.frames import Frame
from hpe_jax.photos import read_pages


class Animation:
    """As `Video`, for what Pillow reads."""

    rate = Fraction(10)  # what browsers give frames that state no duration
    length = None
    start_s = 0.0
    is_live = False

    def __init__(self, path: Path) -> None:
        self._pages = read_pages(path)

    def close(self) -> None:
        self._pages.close()

    def __iter__(self) -> Iterator[Frame]:
        time_s = 0.0
        for number, page in enumerate(self._pages):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(page.image), format="rgb24")
            duration_s = page.duration_s or float(1 / self.rate)
            yield Frame(number, time_s, duration_s, picture)
            time_s += duration_s
