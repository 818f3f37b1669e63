"""What a pose model is made of, and what it returns."""

import dataclasses
import typing
from typing import Literal, NamedTuple

from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.geometry.rotations import Order
from hpe_jax.geometry.warp import WINDOW_MARGIN


@dataclasses.dataclass(frozen=True)
class PoseSpec:
    """The `model` section of a config. It is stored with the weights."""

    method: Literal["agpe", "chain"] = "agpe"  # Li et al.'s net, or Yang et al.'s two
    backbone: str = "compact"
    crop_size: int = 64
    colour: bool = False
    straighten: Literal["none", "tsir", "svd"] = "tsir"
    tsir_backbone: str = "tiny"
    tsir_halves_input: bool = True
    tsir_reframes: bool = False  # whether TSIR also centres and scales the face
    end_to_end: bool = False  # whether the pose losses reach TSIR through the warp
    order: Order = "reordered"  # of the binned angles
    head_units: int = 0  # hidden units in each angle's head; 0 makes it linear
    readout: Literal["bins", "continuous"] = "continuous"  # "bins" has no continuous head
    landmarks: bool = True
    confidence: bool = True  # heads for "is this a face?" and for the expected error
    refine_share: float = 0.0  # how far the answer moves towards the refined pose, from 0 to 1
    refine_steps: int = 20  # the refinement's step limit

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            choices, value = typing.get_args(field.type), getattr(self, field.name)
            if choices and value not in choices:
                raise ValueError(f"model.{field.name} is {value!r}; it must be one of {choices}.")
        if not 16 <= self.crop_size <= 2048 or self.crop_size % 8:
            raise ValueError("model.crop_size must be a multiple of 8, from 16 to 2048.")
        if self.order == "benchmark" and self.straighten != "none":
            raise ValueError("Straightening needs model.order='reordered', where a turn changes roll alone.")
        if not self.landmarks and (self.refine_share or self.straighten == "svd" or self.method == "chain"):
            raise ValueError("The refinement, the SVD fit and the chain all need model.landmarks=True.")

    @property
    def window_shape(self) -> tuple[int, int, int]:
        return (WINDOW_MARGIN * self.crop_size, WINDOW_MARGIN * self.crop_size, 3 if self.colour else 1)


class Heads(NamedTuple):
    """A net's outputs, in the frame of the crop that it saw. Heads that it lacks are None."""

    rotation: Float[Array, "b 3 3"]
    logits: Float[Array, "b 3 bins"] | None = None
    angles: Float[Array, "b 3"] | None = None
    landmarks: Float[Array, "b 68 3"] | None = None
    face_logit: Float[Array, "b"] | None = None
    log_error: Float[Array, "b"] | None = None


class Outputs(NamedTuple):
    """One pass through a pose model."""

    heads: Heads  # of the crop under `framing`
    framing: Float[Array, "b 4"]  # its turn is δ̂
    tsir: Float[Array, "b 2"] | Float[Array, "b 5"] | None = None  # see `Tsir`
    anchor: Heads | None = None  # the twin branch, in training
    anchor_framing: Float[Array, "a 4"] | None = None
