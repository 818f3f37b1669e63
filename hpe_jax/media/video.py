"""Decoding whatever FFmpeg opens: every frame that a player shows, at the time that it shows it."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from hpe_jax.limits import MAX_PIXELS
from hpe_jax.media.addresses import scheme_of
from hpe_jax.media.clock import Clock
from hpe_jax.media.containers import open_container
from hpe_jax.media.damage import Damage, DamagedVideoError, logged_errors
from hpe_jax.media.frames import Frame
from hpe_jax.media.locations import Capture, Location, is_webcam

_DURATION_SLACK_S = 0.1
_RESET_S = 1.0  # a step back in time that is no rounding or repeat
_JOIN_PACKETS = 2  # from a join's broken counter to its first key frame, as the parser holds one back
_GIF_TRAILER = b"\0;"
_PICTURE_IN_EVERY_PACKET = ("h264", "hevc")
_PLAYLISTS = ("hls", "dash", "concat")
_NOT_MEDIA = "it is not a photo or a video, or it is damaged or cut short."


class Video:
    """An open video. Iterating decodes all that can be decoded, then raises if any of it was damaged.

    Attributes:
      rate: nominal frames a second.
      length: the number of frames to expect, if it is known.
      start_s: the first frame's own timestamp, once it is decoded.
      is_live: whether frames come as they are taken, and never end.
    """

    def __init__(self, location: Location, capture: Capture | None = None) -> None:
        self._damage = Damage()
        try:
            with logged_errors() as complainers:
                self._container = container = open_container(location, capture or Capture())
        except (av.FFmpegError, OSError) as error:
            raise ValueError(_why_not_opened(error)) from None  # FFmpeg's own text may hold a password
        try:
            self.stream = self._choose_stream()
        except ValueError:
            container.close()
            raise
        self._format = container.format.name
        # Opening reads ahead. Other demuxers' errors at this stage are mostly about tags and chapters.
        self._damaged_early = self._format in complainers and self._format.startswith("matroska")
        is_endless = not container.duration and (container.size or 0) <= 0 and self._format not in _PLAYLISTS
        self.is_live = is_webcam(location) or bool(scheme_of(str(location)) and is_endless)
        self.rate = _fraction(self.stream.guessed_rate or self.stream.average_rate or 30)
        self._duration_s = (container.duration or 0) / av.time_base
        self.length = self.stream.frames or round(self._duration_s * self.rate) or None
        self.start_s = 0.0
        self._clock, self._slack_s = Clock(container), 1.5 / float(self.rate)
        self._stamp_s = 0.0  # of the last frame

        decoder = self.stream.codec_context
        # The size can change on the way. Errors show on the frames, so its threads need not log them.
        decoder.options = {"max_pixels": str(MAX_PIXELS), "log_level_offset": "64"}
        decoder.thread_type = "SLICE" if self.is_live else "AUTO"  # frame threads add delay

    def close(self) -> None:
        if self.stream.codec_context.is_open:  # a thread that is still at work might need the GIL to log
            with contextlib.suppress(av.FFmpegError):
                self.stream.decode(None)
        self._container.close()

    def __iter__(self) -> Iterator[Frame]:
        aspect, frame, offset = _fraction(self.stream.sample_aspect_ratio or 1), None, 0.0
        for number, picture in enumerate(self._pictures()):
            expected_s = frame.time_s + frame.duration_s if frame else 0.0
            stamp = self._stamp(picture)
            if stamp is None:
                stamp = expected_s + offset
            if not frame:
                self.start_s = offset = stamp
            elif stamp - offset < frame.time_s - _RESET_S:
                offset = stamp - expected_s
            self._stamp_s = stamp
            if picture.is_corrupt:
                self._spoil(stamp)
            duration_s = float(picture.duration * self.stream.time_base or 1 / self.rate)
            frame = Frame(
                number, max(stamp - offset, frame.time_s if frame else 0), duration_s, picture, aspect
            )
            yield frame
        if not frame:
            raise DamagedVideoError("it is damaged or cut short: no frame can be decoded.")
        self._damage.check(self.start_s, frame.number + 1)

    def _stamp(self, picture: av.VideoFrame) -> float | None:
        if self.is_live and self._format == "mpjpeg":  # it has no clock, and FFmpeg assumes 25 a second
            return time.monotonic()
        ticks = picture.best_effort_timestamp
        return None if ticks is None else float(ticks * self.stream.time_base)

    def _spoil(self, stamp_s: float) -> None:
        if not self.is_live:  # there, lost packets are as normal as dropped frames
            self._damage.note(stamp_s)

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

    def _pictures(self) -> Iterator[av.VideoFrame]:
        begun, due_s = False, -math.inf
        for packet in itertools.chain(self._judged(self._video_packets()), [None]):
            if packet is not None:
                begun = begun or packet.is_keyframe  # a broadcast is joined between key frames
                if packet.pts is not None and not packet.is_discard:
                    due_s = self._packet_time(packet)
            try:
                yield from self.stream.decode(packet)
            except av.FFmpegError:
                if begun:
                    self._spoil(self._stamp_s)
        # An error among the frames that the decoder's threads still hold just ends them early.
        if (
            self.stream.codec_context.name in _PICTURE_IN_EVERY_PACKET
            and self._stamp_s < due_s - self._slack_s
        ):
            self._spoil(self._stamp_s)

    def _judged(self, packets: Iterator[Any]) -> Iterator[Any]:
        """Notes the packets that are marked corrupt, and drops a last one, which is cut short.

        Joining two transport streams breaks their counters too, just before a key frame.
        """
        held: list[Any] = []  # from a corrupt packet on
        for packet in packets:
            if held and packet.is_keyframe and self._clock.may_reset:
                yield from held
                held = []
            elif len(held) >= _JOIN_PACKETS:
                self._spoil(self._packet_time(held[0]))
                yield from held
                held = []
            if held or (packet.is_corrupt and not self.is_live):
                held.append(packet)
            else:
                yield packet
        if held:
            self._spoil(self._packet_time(held[0]))
            yield from held[:-1] if held[-1].is_corrupt else held

    def _packet_time(self, packet: Any) -> float:
        ticks = packet.dts if packet.pts is None else packet.pts
        return self._stamp_s if ticks is None else float(ticks * packet.time_base)

    def _video_packets(self) -> Iterator[Any]:
        """The video's packets. It notes where any are missing."""
        count, last, end_s, sound_broke_at = 0, None, 0.0, -math.inf
        for packet, complained in self._demux():
            if complained:
                self._damage.note(0 if last is None else self._packet_time(last))
            if packet is None or not packet.size:
                continue
            self._clock.correct(packet)
            end_s = max(end_s, self._packet_time(packet) + float((packet.duration or 0) * packet.time_base))
            if packet.stream_index == self.stream.index:
                count, last = count + 1, packet
                yield packet
            elif packet.is_corrupt:
                sound_broke_at = count
        ends_in_sound = count - sound_broke_at <= _JOIN_PACKETS
        if last is not None and (self._damaged_early or ends_in_sound or self._is_cut(count, end_s, last)):
            self._spoil(self._packet_time(last))

    def _demux(self) -> Iterator[tuple[Any, bool]]:
        """Each packet, and whether the demuxer met damage on the way to it. The last packet is None."""
        packets = self._container.demux()
        listening: Any = (lambda: contextlib.nullcontext([])) if self.is_live else logged_errors
        while True:
            try:
                with listening() as complainers:
                    packet = next(packets, None)
            except BlockingIOError:  # a device that has no frame yet
                time.sleep(0.001)
                packets = self._container.demux()
                continue
            except (av.FFmpegError, OSError):
                packet, complainers = None, [self._format]
            yield packet, self._format in complainers
            if packet is None:
                return

    def _is_cut(self, count: int, end_s: float, last: Any) -> bool:
        """Whether the packets stopped before the file says that they should."""
        if self._format == "gif":  # it declares no length, but has a closing mark
            return _GIF_TRAILER not in bytes(last)[-64:]
        declared = self.stream.frames
        if declared and count >= declared:
            return False
        is_stated = self._container.duration_estimation_method == "stream"  # and not measured or guessed
        declared_s = max(
            self._duration_s * is_stated, declared / float(self.stream.average_rate or self.rate)
        )
        return 0 < end_s < declared_s - max(_DURATION_SLACK_S, self._slack_s)


def holds_video(path: Path) -> bool:
    """Whether a file has moving pictures of its own: not a playlist, a song's cover or a still."""
    try:
        with contextlib.closing(Video(path)) as video:
            is_cover = video.stream.disposition & av.stream.Disposition.attached_pic
            if is_cover or video._format in _PLAYLISTS or video._format.endswith("_pipe"):
                return False
            return next(iter(video), None) is not None
    except ValueError:
        return False


def _fraction(ratio: Any) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)


def _why_not_opened(error: Exception) -> str:
    if isinstance(error, av.InvalidDataError | av.EOFError):
        return _NOT_MEDIA
    if isinstance(error, av.ExitError):
        return "it did not answer in time."
    return f"it cannot be opened ({getattr(error, 'strerror', '')})."
