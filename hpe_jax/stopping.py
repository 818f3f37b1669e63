"""Ending a long job cleanly on Ctrl-C, SIGTERM or a closed terminal."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Stopped(Exception):
    """A signal ended the job, after it saved its work."""


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turns the first such signal into an event, so that the step in hand can finish and be saved."""
    stop, main = threading.Event(), threading.current_thread() is threading.main_thread()

    def request(number: int, _frame: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        stop.set()

    numbers = [signal.SIGTERM, signal.SIGINT]
    for name in ("SIGHUP", "SIGBREAK"):  # Unix has one, and Windows the other
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:  # nohup
            numbers.append(number)
    previous = {number: signal.signal(number, request) for number in numbers if main}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
