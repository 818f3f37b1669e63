"""Nets from a crop to a feature vector."""

import itertools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.geometry.warp import warp
from hpe_jax.models import contrast
from hpe_jax.models.layers import PATCH, BatchNorm, ConvNorm, Stages, Train

# Stages, squeeze and features. Stored models name their size, so a size never changes.
_COMPACT_SIZES = {
    "tiny": (((24, 0), (32, 1), (48, 0)), 0, 64),
    "small": (((32, 0), (64, 2), (96, 0)), 0, 128),
    "slim": (((32, 0), (48, 2), (96, 1)), 0, 192),
    "compact": (((32, 1), (64, 3), (128, 2)), 64, 256),
}


class Compact(nn.Module):
    """The shipped models' backbone. It flattens instead of pooling, as pose lies in where things are."""

    stages: tuple[tuple[int, int], ...]
    squeeze: int
    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], train: Train) -> Float[Array, "b f"]:
        x = Stages(self.stages)(x, train)
        if self.squeeze:
            x = ConvNorm(self.squeeze, kernel=1)(x, train)
        x = nn.Dense(self.features, use_bias=False, dtype=x.dtype)(x.reshape(x.shape[0], -1))
        return nn.relu(BatchNorm()(x, train))


class ResNet(nn.Module):
    """He et al.'s net. Its layers are named as in timm, whose ImageNet weights it can load."""

    depths: tuple[int, ...]
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], train: Train) -> Float[Array, "b f"]:
        x = _max_pool(ConvNorm(64, 7, 2, name="1")(x, train))
        for stage, depth in enumerate(self.depths):
            for block in range(depth):
                stride = 2 if stage and not block else 1
                x = self._block(x, 64 << stage, stride, f"layer{stage + 1}.{block}.", train)
        return x.mean((1, 2))

    @nn.nowrap
    def _block(self, x: Array, width: int, stride: int, prefix: str, train: Train) -> Array:
        layers = [(width, 3, stride), (width, 3, 1)]
        if self.bottleneck:
            layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        y = x
        for number, layer in enumerate(layers, 1):
            activation = nn.relu if number < len(layers) else None
            y = ConvNorm(*layer, activation, name=f"{prefix}{number}")(y, train)
        if x.shape[-1] != y.shape[-1] or stride > 1:
            x = ConvNorm(y.shape[-1], 1, stride, None, name=f"{prefix}downsample")(x, train)
        return nn.relu(x + y)


class ShuffleNetV2(nn.Module):
    """Ma et al.'s net, at width 1.0."""

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], train: Train) -> Float[Array, "b f"]:
        x = _max_pool(ConvNorm(24, 3, 2)(x, train))
        for features, depth in ((116, 4), (232, 8), (464, 4)):
            half = features // 2
            for block in range(depth):
                if block:
                    kept, x = jnp.split(x, 2, -1)
                else:
                    kept = ConvNorm(half, 1)(Depthwise(2)(x, train), train)
                x = Depthwise(1 if block else 2)(ConvNorm(half, 1)(x, train), train)
                x = jnp.stack([kept, ConvNorm(half, 1)(x, train)], -1)  # interleaving is the shuffle
                x = x.reshape(*x.shape[:3], features)
        return ConvNorm(1024, 1)(x, train).mean((1, 2))


class Depthwise(nn.Module):
    """A 3 × 3 depthwise convolution as nine shifted products, which XLA runs far faster on a CPU."""

    stride: int

    @nn.compact
    def __call__(self, x: Array, train: Train) -> Array:
        _, height, width, channels = x.shape
        taps = self.param("taps", nn.initializers.normal(1 / 3), (3, 3, channels)).astype(x.dtype)
        x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        shifted = (
            x[:, i : i + height : self.stride, j : j + width : self.stride] * taps[i, j]
            for i, j in itertools.product(range(3), repeat=2)
        )
        return BatchNorm()(sum(shifted), train)


def backbone(kind: str, name: str) -> nn.Module:
    if kind in _COMPACT_SIZES:
        return Compact(*_COMPACT_SIZES[kind], name=name)
    match kind:
        case "resnet18":
            return ResNet((2, 2, 2, 2), bottleneck=False, name=name)
        case "resnet50":
            return ResNet((3, 4, 6, 3), bottleneck=True, name=name)
        case "shufflenet_v2":
            return ShuffleNetV2(name=name)
    choices = ", ".join([*_COMPACT_SIZES, "resnet18", "resnet50", "shufflenet_v2"])
    raise ValueError(f"Unknown backbone {kind!r}: choose from {choices}.")


def patch_of(kind: str) -> int:
    """The side of the patches that a backbone wants its input cut into."""
    return PATCH if kind in _COMPACT_SIZES else 1


def net_input(window: Array, affine: Array, size: int, kind: str, local_contrast: bool, dtype: Any) -> Array:
    """A crop as a backbone takes it, whatever the gain and offset of its values."""
    crop = contrast.standardise(warp(window, affine, size, patch_of(kind)))
    if local_contrast:
        crop = jnp.concatenate([crop, contrast.normalise_locally(crop)], -1)
    return crop.astype(dtype)


def _max_pool(x: Array) -> Array:
    return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
