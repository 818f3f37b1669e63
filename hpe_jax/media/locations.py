"""Where a video comes from: a file, a webcam, a network address or standard input."""

import dataclasses
import math
import os
from pathlib import Path

from hpe_jax.media.addresses import SCHEMES, scheme_of

STANDARD_INPUT = "-"
Location = Path | str  # a file or a pipe; or `STANDARD_INPUT`, an address, "webcam[:NAME]" or a device


@dataclasses.dataclass(frozen=True)
class Capture:
    """How webcams and addresses are opened. None leaves the choice to the camera."""

    webcam_size: tuple[int, int] | None = None
    webcam_rate: float | None = None
    webcam_mjpeg: bool = False
    timeout: float = 10.0  # seconds for an address to answer
    reconnect: float = 60.0  # seconds for a live stream to come back

    def __post_init__(self) -> None:
        if self.webcam_rate is not None and not 0 < self.webcam_rate < math.inf:
            raise ValueError(f"Expected webcam_rate in frames a second, got {self.webcam_rate}.")
        if not (0 < self.timeout < math.inf and self.reconnect >= 0):
            raise ValueError("Expected timeout and reconnect in seconds, and a timeout above 0.")


def locate(name: str) -> Location:
    """What a user means by the name. A file wins over a webcam of the same name."""
    if scheme := scheme_of(name):
        if scheme not in SCHEMES:
            raise ValueError(f"an address must begin with {', '.join(f'{known}://' for known in SCHEMES)}.")
        return scheme + name[len(scheme) :]
    is_webcam = name.partition(":")[0] == "webcam" and not os.path.lexists(name)
    return name if name == STANDARD_INPUT or is_webcam or Path(name).is_char_device() else Path(name)


def is_webcam(location: Location) -> bool:
    return isinstance(location, str) and location != STANDARD_INPUT and not scheme_of(location)
