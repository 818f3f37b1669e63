"""Noticing and describing damage in a video."""

import contextlib
import threading
from collections.abc import Iterator

import av.logging

_PLACES_NAMED, _PLACE_S = 3, 1.0
_lock = threading.Lock()
_listeners = 0
_users_settings: tuple[int | None, bool] = (None, True)


class DamagedVideoError(ValueError):
    pass


class Damage:
    """The places where a video is damaged. Faults that follow within a second make one place."""

    def __init__(self) -> None:
        self._places: list[float] = []
        self._count, self._last_s = 0, -float("inf")

    def note(self, time_s: float) -> None:
        if time_s > self._last_s + _PLACE_S:
            self._places = [*self._places, time_s][:_PLACES_NAMED]
            self._count += 1
        self._last_s = max(self._last_s, time_s)

    def check(self, start_s: float, frames: int) -> None:
        """Raises DamagedVideoError if there was any, with times from `start_s`."""
        if self._count:
            places = ", ".join(f"{max(0, time_s - start_s):.2f} s" for time_s in self._places)
            more = f" and {self._count - _PLACES_NAMED} more places" * (self._count > _PLACES_NAMED)
            raise DamagedVideoError(
                f"it is damaged or cut short at {places}{more}. {frames} frames were read."
            )


@contextlib.contextmanager
def logged_errors() -> Iterator[list[str]]:
    """On leaving, names the parts of FFmpeg that logged an error in this thread.

    Some demuxers skip damage, or stop at a cut, with no other sign. FFmpeg has one log for the whole
    process, so it is on only meanwhile.
    """
    global _listeners, _users_settings
    with _lock:
        if not _listeners:
            _users_settings = av.logging.get_level(), av.logging.get_skip_repeated()
            av.logging.set_level(av.logging.ERROR)
            av.logging.set_skip_repeated(False)
        _listeners += 1
    names: list[str] = []
    try:
        with av.logging.Capture() as logs:
            yield names
        names += [name for level, name, _ in logs if level <= av.logging.ERROR]
    finally:
        with _lock:
            _listeners -= 1
            if not _listeners:
                av.logging.set_level(_users_settings[0])
                av.logging.set_skip_repeated(_users_settings[1])
