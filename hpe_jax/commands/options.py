"""The `estimate` command's options."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hpe_jax.estimation.checks import check_camera
from hpe_jax.geometry.camera import Camera
from hpe_jax.limits import MAX_FACES
from hpe_jax.media.calibration import Calibration, read_calibration
from hpe_jax.media.locations import Capture
from hpe_jax.media.tables import Layout


@dataclasses.dataclass(frozen=True)
class Options(Capture):
    """One field for each flag; catalogue.py describes them."""

    model: str = "default"
    output: str | None = None
    format: str | None = None
    landmarks: bool = False
    annotate: str | None = None
    plot: str | None = None
    udp: str | None = None
    smoothing: str = "forward"
    fov: float | None = None
    intrinsics: Sequence[str] | None = None
    zero: float | None = None
    overwrite: bool = False
    absent: bool = False
    rates: bool = False
    summary: str | None = None
    resume: bool = False
    show: bool = False
    calibration: str | None = None
    find: str | None = None
    people: int | None = None
    max_faces: int | None = None
    min_size: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(value is not None for value in (self.fov, self.intrinsics, self.calibration)) > 1:
            raise ValueError("Give only one of --fov, --intrinsics and --calibration.")
        for name in ("people", "max_faces", "min_size"):
            if (value := getattr(self, name)) is not None and not 0 < value <= MAX_FACES:
                raise ValueError(f"--{name} must be above 0, and at most {MAX_FACES:,}.")
        if self.table_format == "openface" and (self.absent or self.rates):
            raise ValueError("OpenFace's format has no place for --absent or --rates.")
        if self.zero is not None and not 0 <= self.zero < math.inf:
            raise ValueError("--zero must be a time in seconds from the start of the video.")
        if not self._calibration and (camera := self.camera(640, 480)):
            check_camera(camera)

    @property
    def table_format(self) -> str:
        return self.format or (
            "jsonl" if (self.output or "").lower().endswith((".jsonl", ".ndjson")) else "csv"
        )

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout(
            json_lines=self.table_format == "jsonl",
            position=bool(self._calibration or self.camera(640, 480)),
            landmarks=self.landmarks,
            rates=self.rates,
            absent=self.absent,
            people=self.people or 0,
        )

    @property
    def choice_of_faces(self) -> dict[str, Any]:
        """Those given of `Tracker`'s keywords. `estimate` takes all but `people`."""
        names = ("find", "people", "max_faces", "min_size")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @functools.cached_property
    def _calibration(self) -> Calibration | None:
        return None if self.calibration is None else read_calibration(Path(self.calibration))

    def camera(self, width: int, height: int) -> Camera | None:
        """The camera that the flags give for a picture of this size."""
        if self._calibration:
            return self._calibration.camera_for(width, height)
        if self.intrinsics is not None:
            try:
                fx, fy, cx, cy = map(float, self.intrinsics)
                return Camera(fx, fy, cx, cy)
            except (TypeError, ValueError):
                raise ValueError("Expected --intrinsics=FX,FY,CX,CY: four numbers, in pixels.") from None
        if self.fov is not None:
            return Camera.from_fov(self.fov, width, height)
        if self.udp or self.table_format == "openface":  # these need a position, so take OpenFace's guess
            focal = 250 * (width / 640 + height / 480)
            return Camera(focal, focal, width / 2, height / 2)
        return None
