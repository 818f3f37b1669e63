"""Reading video files, animated GIFs and webcams."""

import sys
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from hpe_jax.limits import MAX_PIXELS

_DURATION_SLACK_S = 0.1
_GIF_TRAILER = b"\0;"
_NOT_MEDIA = "it is not a photo or a video, or it is damaged or cut short."


class DamagedVideoError(ValueError):
    pass


class Frame(NamedTuple):
    """A decoded frame. Its pixels are converted on demand: upright, and with square pixels."""

    number: int
    time_s: float  # from the first frame
    picture: av.VideoFrame
    video: "Video"

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as displayed."""
        size = (round(self.picture.width * self.video.pixel_aspect), self.picture.height)
        return (size[1], size[0]) if self._quarter_turns % 2 else size

    def rgb(self, size: tuple[int, int] | None = None) -> np.ndarray:
        return self._convert("rgb24", size or self.size, "FAST_BILINEAR" if size else "BILINEAR")

    def luma(self) -> np.ndarray:
        """The brightness, (H, W, 1), in the range that it is coded in: for most video, one plane as it is."""
        return self._convert("gray", self.size, "BILINEAR", src_color_range="JPEG", dst_color_range="JPEG")[
            ..., None
        ]

    @property
    def _quarter_turns(self) -> int:
        return round(self.picture.rotation / 90)

    def _convert(
        self, pixel_format: str, size: tuple[int, int], interpolation: str, **ranges: Any
    ) -> np.ndarray:
        width, height = size[::-1] if self._quarter_turns % 2 else size
        converter = self.video.converters.setdefault((pixel_format, interpolation), VideoReformatter())
        picture = converter.reformat(
            self.picture, width, height, pixel_format, interpolation=interpolation, threads=1, **ranges
        )
        return np.rot90(picture.to_ndarray(), self._quarter_turns)


class Video:
    """A file, or the webcam that a string names. Iterating decodes it, up to any damage."""

    def __init__(self, source: Path | str) -> None:
        self.source = source
        self.converters: dict[tuple[str, str], VideoReformatter] = {}
        try:
            self._container = open_file(source) if isinstance(source, Path) else _open_webcam(source)
        except (av.InvalidDataError, av.EOFError) as error:
            raise DamagedVideoError(_NOT_MEDIA) from error
        except (av.FFmpegError, OSError) as error:
            raise ValueError(f"it cannot be opened ({error.strerror}).") from error
        try:
            self.stream = self._choose_stream()
        except ValueError:
            self.close()
            raise
        decoder = self.stream.codec_context
        decoder.options = {"max_pixels": str(MAX_PIXELS)}  # the size can change on the way
        decoder.thread_type = "AUTO" if isinstance(source, Path) else "SLICE"  # frame threads add delay
        self.pixel_aspect = self.stream.sample_aspect_ratio or Fraction(1)
        self.rate = self.stream.guessed_rate or self.stream.average_rate or Fraction(30)
        self.duration_s = (self._container.duration or 0) / av.time_base
        self.start_s = 0.0  # the first frame's own timestamp

    def close(self) -> None:
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        number, time_s, offset = -1, 0.0, 0.0
        try:
            for number, picture in enumerate(self._decode()):
                stamp = picture.time if picture.pts is not None else None
                if not number:
                    self.start_s = offset = stamp or 0.0
                elif stamp is not None and stamp - offset > time_s:
                    time_s = stamp - offset
                else:  # no timestamp, or a clock that was reset
                    time_s += float(1 / self.rate)
                    offset = offset if stamp is None else stamp - time_s
                yield Frame(number, time_s, picture, self)
        except (av.FFmpegError, OSError, DamagedVideoError) as error:
            cause = getattr(error, "strerror", None) or error
            raise DamagedVideoError(f"damaged or cut short after {number + 1} frames ({cause}).") from error

    def _choose_stream(self) -> av.VideoStream:
        if self._container.format.name in ("tty", "image2"):  # FFmpeg's guesses from a suffix alone
            raise DamagedVideoError(_NOT_MEDIA)
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise ValueError("it holds no video that can be decoded.")
        pixels = stream.codec_context.width * stream.codec_context.height
        if pixels * max(1, stream.sample_aspect_ratio or 1) > MAX_PIXELS:
            raise ValueError(f"its frames are over the limit of {MAX_PIXELS:,} pixels.")
        return stream

    def _decode(self) -> Iterator[av.VideoFrame]:
        count, live = 0, not isinstance(self.source, Path)
        try:
            for packet in self._packets():
                for picture in self.stream.decode(packet):
                    if picture.is_corrupt and not live:
                        raise DamagedVideoError("a frame is corrupt")
                    count += 1
                    yield picture
        except EOFError as error:  # the frames that the decoder still holds are whole
            yield from self.stream.decode(None)
            raise DamagedVideoError(str(error)) from error
        yield from (held := self.stream.decode(None))  # with many threads, all of a short clip
        if not count and not held:
            raise DamagedVideoError("no frame can be decoded")

    def _packets(self) -> Iterator[Any]:
        """The video's packets. Raises EOFError if they stop before the file says that they should."""
        end_s, count, last = 0.0, 0, None
        for packet in self._container.demux():
            if packet.pts is not None and packet.time_base:
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index == self.stream.index and packet.size:
                if packet.is_corrupt and isinstance(self.source, Path):
                    raise EOFError("a packet is incomplete")
                count, last = count + 1, packet
                yield packet
        # A GIF declares no length, but it has a closing mark.
        if (
            self._container.format.name == "gif"
            and last is not None
            and _GIF_TRAILER not in bytes(last)[-64:]
        ):
            raise EOFError("its closing mark is missing")
        slack = max(_DURATION_SLACK_S, 1.5 / float(self.rate))
        short = count < self.stream.frames if self.stream.frames else True
        declared_s = max(self.duration_s, float(self.stream.frames / (self.stream.average_rate or self.rate)))
        if short and 0 < end_s < declared_s - slack:
            raise EOFError(f"it ends at {end_s:.2f} s of {declared_s:.2f} s")


def open_file(path: Path) -> av.container.InputContainer:
    """Opens a local file only: a playlist that names an address is not followed."""
    options = {"protocol_whitelist": "file", "pattern_type": "none"}
    return av.open(str(path.absolute()), options=options)


def _open_webcam(name: str) -> av.container.InputContainer:
    if sys.platform == "darwin":
        return av.open(f"{name}:none", format="avfoundation", options={"framerate": "30"})
    if sys.platform == "win32":
        return av.open(f"video={name}", format="dshow")
    return av.open(f"/dev/video{name}" if name.isdecimal() else name, format="v4l2")
