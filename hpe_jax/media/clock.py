"""Timestamps that run on where recordings are joined, by the rule of FFmpeg's own command."""

from typing import Any

import av

_MAX_BACK_S, _MAX_AHEAD_S = 0.1, 10.0


class Clock:
    """Moves a container's packets onto one timeline, if its format allows the clock to be reset."""

    def __init__(self, container: av.container.InputContainer) -> None:
        self.may_reset = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self._streams: dict[int, tuple[float, float, float]] = {}  # offset, and the last packet's span
        self._newest_offset = 0.0

    def correct(self, packet: Any) -> None:
        """Shifts the packet's timestamps in place."""
        if not self.may_reset or packet.dts is None or packet.stream.type not in ("video", "audio"):
            return
        tick = float(packet.time_base)
        stamp = packet.dts * tick
        first = (self._newest_offset, *[stamp + self._newest_offset] * 2)
        offset, start, end = self._streams.get(packet.stream_index, first)

        def follows(shift: float) -> bool:
            return start - _MAX_BACK_S <= stamp + shift <= end + _MAX_AHEAD_S

        if not follows(offset):  # the first stream to reach a join sets the offset, so that all stay in step
            offset = self._newest_offset = (
                self._newest_offset if follows(self._newest_offset) else end - stamp
            )
        duration_s = (packet.duration or 0) * tick or max(0, stamp + offset - start)
        self._streams[packet.stream_index] = offset, stamp + offset, stamp + offset + duration_s
        packet.dts += round(offset / tick)
        if packet.pts is not None:
            packet.pts += round(offset / tick)
