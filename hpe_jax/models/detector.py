"""The face detector: one small convolutional net, run on every level of an image pyramid."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.geometry import boxes
from hpe_jax.geometry.warp import to_patches
from hpe_jax.models import contrast
from hpe_jax.models.layers import PATCH, ConvNorm, Stages, output_layer, stage
from hpe_jax.models.spec import STRIDE, DetectorSpec

_TYPICAL_SIZE = 24


class Detector(nn.Module):
    """From a grey image, with sides divisible by 16, to logits and a box for each cell.

    The first logit is for a face, and the last for a head from any side. The box is the face's, also where
    the head hides it.
    """

    spec: DetectorSpec
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, image: Float[Array, "b h w 1"], train: bool = False
    ) -> tuple[Float[Array, "b y x classes"], Float[Array, "b y x 4"]]:
        spec, x = self.spec, to_patches(image, PATCH)
        if spec.contrast == "local":
            x = contrast.normalise_locally(contrast.standardise(x))
        else:
            x = 255 * contrast.stretch(x) if spec.contrast == "stretched" else jnp.maximum(x, 0)
            x = jnp.sqrt(x + 4) / 4 - 2.5  # the root lifts faces in shadow
        fine = Stages(spec.fine, first_stride=2 // len(spec.fine))(x.astype(self.dtype), train)
        # Most of the weights work at half the cells' resolution, where they cost a quarter as much.
        coarse = ConvNorm(4 * fine.shape[-1], kernel=1)(stage(fine, *spec.coarse, 2, train), train)
        coarse = coarse.reshape(*coarse.shape[:3], 2, -1).swapaxes(2, 3).reshape(fine.shape)
        x = ConvNorm(fine.shape[-1], spec.last_kernel)(fine + coarse, train)
        logits, shift, zoom = jnp.split(
            output_layer(x, 5 + spec.heads, "out_cells"), [1 + spec.heads, 3 + spec.heads], -1
        )
        middle = cell_centres(*x.shape[1:3]) + STRIDE * shift
        return logits - 3, boxes.from_centre(middle, _TYPICAL_SIZE * jnp.exp(zoom.clip(-3, 3)))


def cell_centres(rows: int, columns: int) -> Float[np.ndarray, "y x 2"]:
    """The (x, y) on which each cell's receptive field is centred."""
    return np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).astype(np.float32) * STRIDE + 1.5
