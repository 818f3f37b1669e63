"""Writing an annotated video with its source's timing, colours and sound."""

import contextlib
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from hpe_jax.media.clips import Clip
from hpe_jax.media.clock import Clock
from hpe_jax.media.containers import open_file
from hpe_jax.media.frames import Frame

_TIME_BASE = Fraction(1, 120_000)  # holds the frames of every common rate exactly
_BT601 = 6  # FFmpeg's number for the matrix of SMPTE 170M
# The file is playable after every second, whatever kills the process. Closing makes an ordinary MP4 of it.
_DURABLE_MP4 = {"movflags": "hybrid_fragmented+delay_moov", "frag_duration": "1000000", "flush_packets": "1"}
_DURABLE_MKV = {"cluster_time_limit": "1000", "flush_packets": "1"}


class VideoWriter:
    """H.264. The sound is copied where the container can hold it, and otherwise becomes AAC.

    Args:
      path: an .mp4, .mov or .mkv file, which is not touched before the first frame.
      clip: the source of the frames.
      sound: a file to take the sound from.
    """

    def __init__(self, path: Path, clip: Clip, sound: Path | None) -> None:
        self._clip, self._files = clip, contextlib.ExitStack()
        options = _DURABLE_MKV if path.suffix.lower() == ".mkv" else _DURABLE_MP4
        self._output = self._files.enter_context(
            av.open(str(path.absolute()), "w", container_options=options)
        )
        self._stream = self._output.add_stream(
            "libx264", clip.rate, {"preset": "veryfast", "crf": "20", "bf": "0"}
        )
        self._stream.time_base = self._stream.codec_context.time_base = _TIME_BASE
        self._converter = VideoReformatter()
        self._durations: dict[int, int] = {}
        self._sound: Iterator[tuple[float, list[Any]]] = iter(())
        self._sound_s, self._pts = -math.inf, -1
        if sound:
            source = self._files.enter_context(open_file(sound))
            known = [s for s in source.streams.audio if s.codec_context and s.codec_context.sample_rate]
            if targets := {stream.index: self._add_sound(stream) for stream in known}:
                self._sound = self._sound_packets(source, targets)

    def write(self, frame: Frame, image: np.ndarray) -> None:
        image = np.pad(image, ((0, image.shape[0] % 2), (0, image.shape[1] % 2), (0, 0)), "edge")
        encoder = self._stream.codec_context
        if self._pts < 0:
            self._describe(frame.picture, *image.shape[:2])
        picture = self._converter.reformat(
            av.VideoFrame.from_ndarray(image, format="rgb24"),
            encoder.width,
            encoder.height,
            encoder.pix_fmt,
            dst_colorspace=encoder.colorspace,
            dst_color_range=encoder.color_range,
        )
        self._pts = max(round(frame.time_s / _TIME_BASE), self._pts + 1)  # no two frames may share one
        picture.pts, picture.time_base = self._pts, _TIME_BASE
        self._durations[self._pts] = round(frame.duration_s / _TIME_BASE)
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
            if self._pts >= 0:
                self._encode(None)

    def _describe(self, source: av.VideoFrame, height: int, width: int) -> None:
        """Gives the encoder the source's colour tags. Nothing is tone-mapped, so they still hold."""
        encoder = self._stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = height, width, "yuv420p"
        encoder.color_primaries, encoder.color_trc = source.color_primaries, source.color_trc
        is_rgb = source.format.is_rgb or source.format.has_palette
        encoder.colorspace = _BT601 if is_rgb else source.colorspace
        is_full = source.color_range == ColorRange.JPEG and not is_rgb
        encoder.color_range = ColorRange.JPEG if is_full else ColorRange.MPEG

    def _encode(self, picture: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(picture):
            packet.duration = self._durations.pop(packet.pts or 0, 0)
            self._output.mux(packet)

    def _add_sound(self, stream: av.AudioStream) -> tuple[Any, bool]:
        codec = stream.codec_context.codec.canonical_name
        is_bare = codec.startswith("pcm") or (codec == "aac" and not stream.codec_context.extradata)
        if codec in self._output.supported_codecs and not is_bare:
            return self._output.add_stream_from_template(stream), True
        return self._output.add_stream("aac", rate=48_000), False

    def _sound_packets(
        self, source: Any, targets: dict[int, tuple[Any, bool]]
    ) -> Iterator[tuple[float, list[Any]]]:
        """Batches of output packets, each with its time. Spoilt sound is left out."""
        clock, last = Clock(source), dict.fromkeys(targets, -math.inf)
        with contextlib.suppress(av.FFmpegError):
            for packet in source.demux():
                clock.correct(packet)
                if packet.pts is None or packet.pts <= last.get(packet.stream_index, math.inf):
                    continue
                last[packet.stream_index] = packet.pts
                packet.pts = packet.dts = packet.pts - round(self._clip.start_s / packet.time_base)
                time_s, (target, copied) = float(packet.pts * packet.time_base), targets[packet.stream_index]
                if copied:
                    packet.stream = target
                yield time_s, [packet] if copied else _transcoded(packet, target)
        yield math.inf, [p for target, copied in targets.values() if not copied for p in target.encode(None)]


def _transcoded(packet: Any, target: Any) -> list[Any]:
    with contextlib.suppress(av.FFmpegError):
        return [encoded for samples in packet.decode() for encoded in target.encode(samples)]
    return []
