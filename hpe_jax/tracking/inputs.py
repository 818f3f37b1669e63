"""What a step of the tracker is given: its settings, and one frame."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np
from jaxtyping import Shaped

from hpe_jax.estimation import checks, detect
from hpe_jax.geometry.camera import Camera
from hpe_jax.geometry.pyramid import Pyramid
from hpe_jax.models.model import Model, load_model

Preview = Callable[[tuple[int, int]], np.ndarray]  # from a (width, height) to the frame in RGB at that size
_PREVIEW_SIDE = 640


@dataclasses.dataclass(frozen=True)
class Settings:
    """`Tracker` describes these."""

    model: Model
    smooth: bool = True
    motion_regions: bool = True
    find: detect.Find = "faces"
    people: int | None = None
    max_faces: int | None = None
    min_size: float | None = None
    camera: Camera | None = None  # with it, crops undo what the lens does off its axis

    def __post_init__(self) -> None:
        checks.check_options(False, None, self.find, self.min_size, self.camera)
        for name, count in (("people", self.people), ("max_faces", self.max_faces)):
            if count is not None and not (isinstance(count, int | np.integer) and count > 0):
                raise ValueError(f"Expected {name} to be a whole number from 1, got {count!r}.")

    @functools.cached_property
    def guide(self) -> Model:
        """Following needs landmarks and a confidence. A model without them gives only the rotation."""
        return self.model if self.model.spec.landmarks and self.model.spec.confidence else load_model()

    @functools.cached_property
    def first_level(self) -> int:
        """The finest level of the pyramid that is searched."""
        return detect.first_level(self.model, self.min_size)


@dataclasses.dataclass(frozen=True)
class Scene:
    pixels: Shaped[np.ndarray, "h w c"]
    time_s: float
    preview: Preview | None = None

    @functools.cached_property
    def black(self) -> float:
        """The darkest value in `colour`, which stands for the pixels' offset."""
        stride = max(1, min(self.colour.shape[:2]) // 48)
        return float(self.colour[::stride, ::stride].min())

    @functools.cached_property
    def pyramid(self) -> Pyramid:
        return Pyramid(self.pixels)

    @functools.cached_property
    def colour(self) -> Shaped[np.ndarray, "y x k"]:
        """The frame in colour if there is any, and perhaps smaller."""
        height, width, channels = self.pixels.shape
        if channels == 3 or self.preview is None:
            return self.pixels
        scale = max(1, max(height, width) / _PREVIEW_SIDE)
        return np.ascontiguousarray(self.preview((math.ceil(width / scale), math.ceil(height / scale))))
