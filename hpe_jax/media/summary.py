"""A row for each source and person, from running sums."""

import dataclasses
import math
from typing import Any, TextIO

import numpy as np

from hpe_jax.geometry import rotations
from hpe_jax.media import rates
from hpe_jax.media.results import Result, ids_of
from hpe_jax.media.tables import as_text, cell, write_row

_SPREADS = [f"{angle}_{what}_deg" for angle in ("azimuth", "elevation", "tilt") for what in ("mean", "sd")]
COLUMNS = (
    *("source", "status", "frames", "duration_s", "face_id", "frames_in_view", "in_view_s"),
    *_SPREADS,
    *("rms_speed_deg_s", "message"),
)


@dataclasses.dataclass
class _Person:
    frames: int = 0
    seconds: float = 0.0
    phasors: Any = 0j  # the sum of each angle as a point on the unit circle
    speeds: int = 0
    squared_speed: float = 0.0

    def cells(self) -> list[Any]:
        mean = self.phasors / self.frames
        spread = np.sqrt(abs(2 * np.log(abs(mean).clip(1e-12))))  # the circular standard deviation
        angles = np.degrees(np.c_[np.angle(mean), spread]).ravel().tolist()
        speed = math.sqrt(self.squared_speed / self.speeds) if self.speeds else math.nan
        return [self.frames, *(cell(value, 3) for value in (self.seconds, *angles, speed))]


class Summary:
    """One source's statistics. A frame lasts until the next."""

    def __init__(self, source: str) -> None:
        self._source, self._frames = source, 0
        self._people: dict[int, _Person] = {}
        self._previous: Result | None = None

    def write(self, result: Result) -> None:
        if self._previous:
            self._credit(self._previous, result.time_s - self._previous.time_s)
        phasors = np.exp(1j * np.radians(rotations.to_direction(result.faces.rotation.astype(float))))
        speeds = rates.between(self._previous, result)[:, -1].tolist()
        for face_id, phasor, speed in zip(ids_of(result.faces), phasors, speeds, strict=True):
            person = self._people.setdefault(face_id, _Person())
            person.frames += 1
            person.phasors += phasor
            if not math.isnan(speed):
                person.speeds += 1
                person.squared_speed += speed**2
        self._frames, self._previous = self._frames + 1, result

    def finish(self, file: TextIO, status: str, message: str) -> None:
        """Writes the rows, or one with no person."""
        duration_s = 0.0
        if last := self._previous:
            self._credit(last, last.duration_s)
            duration_s = last.time_s + last.duration_s
        start = [as_text(self._source, "./"), status, self._frames, round(duration_s, 3)]
        people = [[face_id, *person.cells()] for face_id, person in sorted(self._people.items())]
        for person in people or [[None] * (len(COLUMNS) - len(start) - 1)]:
            write_row(file, [*start, *person, as_text(message)])
        file.flush()

    def _credit(self, result: Result, seconds: float) -> None:
        for face_id in ids_of(result.faces):
            self._people[face_id].seconds += seconds
