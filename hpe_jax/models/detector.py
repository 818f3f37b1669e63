"""The face detector: one small convolutional net, run on every level of an image pyramid."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, PyTree
from hpe_jax.geometry import boxes
from hpe_jax.geometry.warp import to_patches
from hpe_jax.models.layers import PATCH, ConvNorm, Stages, output_layer, stage

STRIDE = 8  # input pixels between output cells
FACE_SIZES = (10, 52)  # the faces that it answers to, in input pixels: two octaves, so each is seen twice
_TYPICAL_SIZE = 24


class Detector(nn.Module):
    """From a grey image (0 to 255, with sides divisible by 16) to a face logit and a box for each cell."""

    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, image: Float[Array, "b h w 1"], train: bool = False
    ) -> tuple[Float[Array, "b y x"], Float[Array, "b y x 4"]]:
        x = jnp.sqrt(jnp.maximum(image, 0) + 4) / 4 - 2.5  # the root lifts faces in shadow
        fine = Stages(((16, 0), (32, 1)))(to_patches(x, PATCH).astype(self.dtype), train)
        # Most of the weights work at half the cells' resolution, where they cost a quarter as much.
        coarse = ConvNorm(4 * fine.shape[-1], kernel=1)(stage(fine, 96, 3, 2, train), train)
        coarse = coarse.reshape(*coarse.shape[:3], 2, -1).swapaxes(2, 3).reshape(fine.shape)
        x = output_layer(ConvNorm(fine.shape[-1])(fine + coarse, train), 5, "out_cells")
        middle = cell_centres(*x.shape[1:3]) + STRIDE * x[..., 1:3]
        return x[..., 0] - 3, boxes.from_centre(middle, _TYPICAL_SIZE * jnp.exp(x[..., 3:].clip(-3, 3)))


def cell_centres(rows: int, columns: int) -> Float[np.ndarray, "y x 2"]:
    """The (x, y) on which each cell's receptive field is centred."""
    return np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).astype(np.float32) * STRIDE + 1.5


def detect_cells(
    variables: PyTree, image: Float[Array, "h w 1"]
) -> tuple[Float[Array, "y x"], Float[Array, "y x 4"]]:
    """A trained detector's logits and boxes for one image."""
    return jax.tree.map(lambda batch: batch[0], Detector().apply(variables, image[None]))
