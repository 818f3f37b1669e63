"""Building blocks that the nets share."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Float

from hpe_jax.arrays import Array

DEVICE_AXIS = "devices"  # the `pmap` axis over which batch statistics are synchronised


def batch_norm(x: Array, train: bool, name: str | None = None) -> Array:
    norm = nn.BatchNorm(not train, momentum=0.9, dtype=x.dtype, axis_name=DEVICE_AXIS, name=name)
    return norm(x)


class ConvNorm(nn.Module):
    """Convolution, batch norm and activation, computed in the input's precision."""

    features: int
    kernel: int = 3
    stride: int = 1
    activation: Callable[[Array], Array] | None = nn.relu

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        shape, padding = (self.kernel, self.kernel), self.kernel // 2
        x = nn.Conv(self.features, shape, self.stride, padding, use_bias=False, dtype=x.dtype, name="conv")(x)
        x = batch_norm(x, train, "norm")
        return self.activation(x) if self.activation else x


class Stages(nn.Module):
    """Dense 3 × 3 convolutions on 4 × 4 patches: the kind that XLA runs fastest on a CPU.

    Each stage is (channels, residual layers), and each after the first halves the resolution.
    """

    stages: tuple[tuple[int, int], ...]

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], train: bool) -> Array:
        batch, height, width, _ = x.shape
        x = x.reshape(batch, height // 4, 4, width // 4, -1).swapaxes(2, 3)
        x = x.reshape(batch, height // 4, width // 4, -1)
        for index, (features, depth) in enumerate(self.stages):
            x = ConvNorm(features, stride=2 if index else 1)(x, train)
            for _ in range(depth):
                x = x + ConvNorm(features)(x, train)
        return x


def output_layer(x: Array, features: int, name: str) -> Array:
    """A float32 linear layer that starts near zero."""
    return nn.Dense(features, kernel_init=nn.initializers.normal(1e-3), name=name)(x.astype(jnp.float32))


def standardise(crop: Float[Array, "b h w c"]) -> Float[Array, "b h w c"]:
    """Mean 0 and deviation 1, so that exposure and contrast do not matter."""
    crop = crop - crop.mean((1, 2, 3), keepdims=True)
    return crop * jax.lax.rsqrt((crop * crop).mean((1, 2, 3), keepdims=True) + 1.0)
