"""Live sources: always the newest frame, and reconnection."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from hpe_jax.media.addresses import without_secrets
from hpe_jax.media.frames import Frame
from hpe_jax.media.locations import Capture, Location, is_webcam
from hpe_jax.media.video import Video

_PAUSE_S = 0.5  # between attempts to reconnect
_POLL_S = 0.1  # how soon a wait for a frame notices `stop`


class Live:
    """As `Video`. A thread decodes every frame, and iterating takes the newest, so numbers may skip."""

    length = None
    start_s = 0.0
    is_live = True

    def __init__(self, video: Video, location: Location, capture: Capture, stop: threading.Event) -> None:
        self.rate = video.rate
        self._video, self._location, self._capture, self._stop = video, location, capture, stop
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._newest: Frame | None = None
        self._ended, self._error = False, None
        self._reader = threading.Thread(target=self._read, name="hpe-jax-live", daemon=True)

    def close(self) -> None:
        self._closed.set()
        if self._reader.ident is None:
            self._video.close()
        else:
            self._reader.join(1)  # one that waits for a silent source closes it at the time-out

    def __iter__(self) -> Iterator[Frame]:
        self._reader.start()
        while not self._stop.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._ended, _POLL_S)
                frame, self._newest, ended = self._newest, None, self._ended
            if frame:
                yield frame
            elif ended and self._error:
                raise self._error
            elif ended:
                return

    def _read(self) -> None:
        try:
            for frame in self._frames():
                with self._changed:
                    self._newest = frame
                    self._changed.notify()
        except Exception as error:  # the consumer raises it
            self._error = error  # type: ignore[assignment]
        with self._changed:
            self._ended = True
            self._changed.notify()

    def _frames(self) -> Iterator[Frame]:
        """Every frame of every connection, with numbers and times that run on through the gaps."""
        video: Video | None = self._video
        count, time_s, seen = 0, 0.0, time.monotonic()
        faults = () if is_webcam(self._location) else (ValueError,)
        while video:
            with contextlib.closing(video), contextlib.suppress(*faults):
                for frame in video:
                    if self._closed.is_set():
                        return
                    if not frame.number:
                        start_s = time_s + time.monotonic() - seen if count else 0.0
                    time_s, seen = start_s + frame.time_s, time.monotonic()
                    yield frame._replace(number=count, time_s=time_s)
                    count += 1
            video = self._reconnect(seen) if faults else None

    def _reconnect(self, seen: float) -> Video | None:
        name, patience_s = without_secrets(str(self._location)), self._capture.reconnect
        reason = "it ended."
        if patience_s:
            logging.getLogger(__name__).warning("%s: the stream was lost. Reconnecting.", name)
        while time.monotonic() < seen + patience_s:
            if self._closed.wait(_PAUSE_S):
                return None
            try:
                return Video(self._location, self._capture)
            except ValueError as error:
                reason = str(error)
        raise ValueError(f"the stream was lost, and did not come back within {patience_s:g} s: {reason}")
