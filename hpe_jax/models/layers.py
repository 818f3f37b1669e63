"""Building blocks that the nets share."""

from collections.abc import Callable
from typing import TypeAlias

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array

PATCH = 4  # the side of the patches that `Stages` takes
DEVICE_AXIS = "devices"  # the `pmap` axis over which batch statistics are synchronised


# Whether a net is training. An array says so too, and picks the examples that give the batch statistics.
Train: TypeAlias = bool | Bool[np.ndarray, "b"]


def batch_norm(x: Array, train: Train, name: str | None = None) -> Array:
    norm = nn.BatchNorm(train is False, momentum=0.9, dtype=x.dtype, axis_name=DEVICE_AXIS, name=name)
    return norm(x, mask=None if isinstance(train, bool) else train.reshape(-1, *[1] * (x.ndim - 1)))


class ConvNorm(nn.Module):
    """Convolution, batch norm and activation, computed in the input's precision."""

    features: int
    kernel: int = 3
    stride: int = 1
    activation: Callable[[Array], Array] | None = nn.relu

    @nn.compact
    def __call__(self, x: Array, train: Train) -> Array:
        shape, padding = (self.kernel, self.kernel), self.kernel // 2
        x = nn.Conv(self.features, shape, self.stride, padding, use_bias=False, dtype=x.dtype, name="conv")(x)
        x = batch_norm(x, train, "norm")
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
