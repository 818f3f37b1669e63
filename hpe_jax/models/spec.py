"""What the nets are made of, and what a pose net returns.

A spec is stored with its weights. A field's default is what files from before that field were made with.
"""

import dataclasses
import typing
from typing import Literal, NamedTuple

from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.geometry.roi import Roi
from hpe_jax.geometry.rotations import Order
from hpe_jax.geometry.windows import WINDOW_MARGIN, Placement, place_window

STRIDE = 8  # input pixels between the detector's output cells
FACE_SIZES = (10, 52)  # the faces that it answers to, in input pixels: two octaves, so each is seen twice


@dataclasses.dataclass(frozen=True)
class PoseSpec:
    """The `model` section of a config. It is stored with the weights."""

    method: Literal["agpe", "chain"] = "agpe"  # Li et al.'s net, or Yang et al.'s two
    backbone: str = "compact"
    crop_size: int = 64
    crop_margin: float = 1.25  # a crop's side over the longer side of the face's box
    back_zoom: float = 1.0  # how much wider the crop is from behind, where only the outline shows the pose
    back_shift: float = 0.0  # how far its centre then moves to the skull's, over the face's size
    colour: bool = False
    local_contrast: bool = False  # whether the nets also see the crop with its contrast evened out
    straighten: Literal["none", "tsir", "svd", "anchor"] = "tsir"  # the last two train on the labels' angles
    tsir_backbone: str = "tiny"
    tsir_halves_input: bool = True
    tsir_reframes: bool = False  # whether TSIR also centres and scales the face
    tsir_limit: float = 0.6  # the largest shift, and logarithm of the zoom, that TSIR may ask for
    end_to_end: bool = False  # whether the pose losses reach TSIR through the warp
    bins: bool = True  # whether there is a binned head for each angle
    order: Order = "reordered"  # of the binned angles
    head_units: int = 0  # hidden units in each angle's head; 0 makes it linear
    readout: Literal["bins", "continuous"] = "continuous"  # "bins" has no continuous head
    landmarks: bool = True
    confidence: bool = True  # heads for "is this a head?" and for the expected error
    # The score's logit: a constant, and weights of the head logit, the log error and the detector's logit.
    calibration: tuple[float, ...] = (5.05, 0.6, -2.0, 1.0)
    refine_share: float = 0.0  # how far the answer moves towards the refined pose, from 0 to 1
    refine_steps: int = 20  # the refinement's step limit

    def __post_init__(self) -> None:
        object.__setattr__(self, "calibration", tuple(self.calibration))
        _check_choices(self, "model")
        if not 16 <= self.crop_size <= 2048 or self.crop_size % 8:
            raise ValueError("model.crop_size must be a multiple of 8, from 16 to 2048.")
        if self.order == "benchmark" and self.straighten != "none":
            raise ValueError("Straightening needs model.order='reordered', where a turn changes roll alone.")
        if self.readout == "bins" and not self.bins:
            raise ValueError("model.readout='bins' needs model.bins=True.")
        if not self.landmarks and (self.refine_share or self.straighten == "svd" or self.method == "chain"):
            raise ValueError("The refinement, the SVD fit and the chain all need model.landmarks=True.")

    @property
    def window_shape(self) -> tuple[int, int, int]:
        return (WINDOW_MARGIN * self.crop_size, WINDOW_MARGIN * self.crop_size, 3 if self.colour else 1)

    def head_roi(self, face: Roi, rotation: Float[Array, "... 3 3"]) -> Roi:
        """The ROI in which the net expects a head, given that of its face."""
        return face.to_head(rotation, self.back_zoom, self.back_shift)

    def place_window(self, roi: Roi) -> Placement:
        return place_window(roi, self.crop_size, self.crop_margin)


@dataclasses.dataclass(frozen=True)
class DetectorSpec:
    """The `detector` section of a config. A stage is (channels, residual layers)."""

    fine: tuple[tuple[int, int], ...] = ((16, 0), (32, 1))  # one stage or two, down to the cells' resolution
    coarse: tuple[int, int] = (96, 3)  # a stage at half of that
    last_kernel: int = 3
    # How it is made indifferent to gain and offset. With "none", values must run from 0 to 255.
    contrast: Literal["none", "stretched", "local"] = "none"
    heads: bool = False  # whether it has a second logit, for heads from any side

    def __post_init__(self) -> None:
        object.__setattr__(self, "fine", tuple(map(tuple, self.fine)))
        object.__setattr__(self, "coarse", tuple(self.coarse))
        _check_choices(self, "detector")
        if len(self.fine) not in (1, 2):
            raise ValueError("detector.fine must have one stage or two.")


def _check_choices(spec: PoseSpec | DetectorSpec, section: str) -> None:
    for field in dataclasses.fields(spec):
        choices, value = typing.get_args(field.type), getattr(spec, field.name)
        if typing.get_origin(field.type) is Literal and value not in choices:
            raise ValueError(f"{section}.{field.name} is {value!r}; it must be one of {choices}.")


class Heads(NamedTuple):
    """A net's outputs, in the frame of the crop that it saw. Heads that it lacks are None."""

    rotation: Float[Array, "b 3 3"]
    logits: Float[Array, "b 3 bins"] | None = None
    angles: Float[Array, "b 3"] | None = None
    landmarks: Float[Array, "b 68 3"] | None = None
    head_logit: Float[Array, "b"] | None = None
    log_error: Float[Array, "b"] | None = None


class Outputs(NamedTuple):
    """One pass through a pose model."""

    heads: Heads  # of the crop under `framing`
    framing: Float[Array, "b 4"]  # its turn is δ̂
    tsir: Float[Array, "b 2"] | Float[Array, "b 5"] | None = None  # see `Tsir`
    anchor: Heads | None = None  # the twin branch, in training
    anchor_framing: Float[Array, "a 4"] | None = None
