"""Writing an annotated video with its source's timing and sound."""

import contextlib
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from hpe_jax.media.video import Frame, Video, open_file

_TIME_BASE = Fraction(1, 120_000)  # holds the frames of every common rate exactly


class VideoWriter:
    """H.264. The sound is copied where the container can hold it, and otherwise becomes AAC."""

    def __init__(self, path: Path, video: Video) -> None:
        self._video, self._files = video, contextlib.ExitStack()
        self._output = self._files.enter_context(av.open(str(path.absolute()), "w"))
        self._stream = self._output.add_stream(
            "libx264", video.rate, {"preset": "veryfast", "crf": "20", "bf": "0"}
        )
        self._stream.time_base = self._stream.codec_context.time_base = _TIME_BASE
        self._stream.codec_context.pix_fmt = "yuv420p"
        self._durations: dict[int, int] = {}
        self._sound: Iterator[tuple[float, list[Any]]] = iter(())
        self._sound_s, self._started = -math.inf, False
        if isinstance(video.source, Path):
            source = self._files.enter_context(open_file(video.source))
            if targets := {stream.index: self._add_sound(stream) for stream in source.streams.audio}:
                self._sound = self._sound_packets(source, targets)

    def write(self, frame: Frame, image: np.ndarray) -> None:
        image = np.pad(image, ((0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)), "edge")
        if not self._started:
            encoder = self._stream.codec_context
            encoder.height, encoder.width, self._started = *image.shape[:2], True
        picture = av.VideoFrame.from_ndarray(image, format="rgb24")
        picture.pts, picture.time_base = round(frame.time_s / _TIME_BASE), _TIME_BASE
        shown = frame.picture.duration * (frame.picture.time_base or 0) or 1 / self._video.rate
        self._durations[picture.pts] = round(shown / _TIME_BASE)
        self._encode(picture)
        while self._sound_s < frame.time_s:
            self._sound_s, packets = next(self._sound, (math.inf, []))
            self._output.mux(packets)

    def finish_sound(self) -> None:
        """Adds whatever sound outlasts the last frame."""
        for _, packets in self._sound:
            self._output.mux(packets)

    def close(self) -> None:
        with self._files:
            if self._started:
                self._encode(None)

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts or 0, 0)
            self._output.mux(packet)

    def _add_sound(self, stream: av.AudioStream) -> tuple[Any, bool]:
        codec = stream.codec_context.codec.canonical_name
        if codec in self._output.supported_codecs and not codec.startswith("pcm"):
            return self._output.add_stream_from_template(stream), True
        return self._output.add_stream("aac", rate=48_000), False

    def _sound_packets(
        self, source: Any, targets: dict[int, tuple[Any, bool]]
    ) -> Iterator[tuple[float, list[Any]]]:
        """Batches of output packets, each with its time. Damage ends the sound; the reader reports it."""
        with contextlib.suppress(av.FFmpegError):
            for packet in source.demux(source.streams.audio):
                if packet.pts is None:
                    continue
                shift = round(self._video.start_s / packet.time_base)
                packet.pts, packet.dts = packet.pts - shift, packet.pts - shift
                time_s, (target, copied) = float(packet.pts * packet.time_base), targets[packet.stream_index]
                if copied:
                    packet.stream = target
                yield time_s, [packet] if copied else [p for f in packet.decode() for p in target.encode(f)]
        yield math.inf, [p for target, copied in targets.values() if not copied for p in target.encode(None)]
