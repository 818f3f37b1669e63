"""The `estimate` command's options."""

import dataclasses
import math
from collections.abc import Sequence

from hpe_jax.estimation.checks import check_camera
from hpe_jax.geometry.camera import Camera


@dataclasses.dataclass(frozen=True)
class Options:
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

    def __post_init__(self) -> None:
        if self.fov is not None and self.intrinsics is not None:
            raise ValueError("Give --fov or --intrinsics, not both.")
        if self.zero is not None and not 0 <= self.zero < math.inf:
            raise ValueError("--zero must be a time in seconds from the start of the video.")
        if camera := self.camera(640, 480):
            check_camera(camera)

    @property
    def table_format(self) -> str:
        return self.format or (
            "jsonl" if (self.output or "").lower().endswith((".jsonl", ".ndjson")) else "csv"
        )

    @property
    def has_camera(self) -> bool:
        return self.camera(640, 480) is not None

    def camera(self, width: int, height: int) -> Camera | None:
        """The camera that the flags give for a picture of this size."""
        if self.intrinsics is not None:
            try:
                return Camera(*map(float, self.intrinsics))
            except (TypeError, ValueError):
                raise ValueError("Expected --intrinsics=FX,FY,CX,CY: four numbers, in pixels.") from None
        if self.fov is not None:
            return Camera.from_fov(self.fov, width, height)
        if self.udp or self.table_format == "openface":  # these need a position, so take OpenFace's guess
            focal = 250 * (width / 640 + height / 480)
            return Camera(focal, focal, width / 2, height / 2)
        return None
