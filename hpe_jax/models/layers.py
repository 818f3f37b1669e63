"""Building blocks that the nets share."""

from collections.abc import Callable
from typing import TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.models.winograd import convolve

PATCH = 4  # the side of the patches that `Stages` takes
DEVICE_AXIS = "devices"  # the `pmap` axis over which batch statistics are synchronised


# Whether a net is training. A slice says so too, and picks the examples that give the batch statistics.
Train: TypeAlias = bool | slice
_MOMENTUM, _EPSILON = 0.9, 1e-5


class BatchNorm(nn.Module):
    """Flax's layer of this name, but able to take its statistics from a part of the batch."""

    @nn.compact
    def __call__(self, x: Array, train: Train) -> Array:
        shape = x.shape[-1:]
        scale, bias = (
            self.param("scale", nn.initializers.ones, shape),
            self.param("bias", nn.initializers.zeros, shape),
        )
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_variance = self.variable("batch_stats", "var", jnp.ones, shape)
        mean, variance = running_mean.value, running_variance.value
        if train:
            counted = (x if train is True else x[train]).astype(jnp.float32).reshape(-1, *shape)
            mean, square = jax.lax.pmean((counted.mean(0), (counted * counted).mean(0)), DEVICE_AXIS)
            variance = jnp.maximum(square - mean * mean, 0)
            running_mean.value += (1 - _MOMENTUM) * (mean - running_mean.value)
            running_variance.value += (1 - _MOMENTUM) * (variance - running_variance.value)
        gain = scale * (variance + _EPSILON) ** -0.5  # stored weights are NumPy's, so this is then a constant
        return (x * gain + (bias - mean * gain)).astype(x.dtype)


class Conv(nn.Module):
    """Flax's layer of this name, but with no bias, and able to use Winograd's algorithm."""

    features: int
    size: int
    stride: int

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"]) -> Float[Array, "b y x k"]:
        shape = (self.size, self.size, x.shape[-1], self.features)
        return convolve(x, self.param("kernel", nn.initializers.lecun_normal(), shape), self.stride)


class ConvNorm(nn.Module):
    """Convolution, batch norm and activation, computed in the input's precision."""

    features: int
    kernel: int = 3
    stride: int = 1
    activation: Callable[[Array], Array] | None = nn.relu

    @nn.compact
    def __call__(self, x: Array, train: Train) -> Array:
        x = Conv(self.features, self.kernel, self.stride, name="conv")(x)
        x = BatchNorm(name="norm")(x, train)
        return self.activation(x) if self.activation else x


class Stages(nn.Module):
    """Dense 3 × 3 convolutions, for an image cut into patches: the kind that XLA runs fastest on a CPU.

    Each stage is (channels, residual layers), and each after the first halves the resolution.
    """

    stages: tuple[tuple[int, int], ...]
    first_stride: int = 1

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], train: Train) -> Array:
        for index, (features, depth) in enumerate(self.stages):
            x = stage(x, features, depth, 2 if index else self.first_stride, train)
        return x


def stage(x: Array, features: int, depth: int, stride: int, train: Train) -> Array:
    """A convolution, then `depth` residual ones."""
    x = ConvNorm(features, stride=stride)(x, train)
    for _ in range(depth):
        x = x + ConvNorm(features)(x, train)
    return x


def output_layer(x: Array, features: int, name: str) -> Array:
    """A float32 linear layer that starts near zero."""
    return nn.Dense(features, kernel_init=nn.initializers.normal(1e-3), name=name)(x.astype(jnp.float32))
