"""TSIR, Li et al.'s task-simplification oriented image regulariser: the net that straightens a face."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.models.backbones import Compact, backbone
from hpe_jax.models.layers import output_layer


class Tsir(nn.Module):
    """Predicts the sine and cosine of the clockwise turn that stands the head upright."""

    backbone: str

    @nn.compact
    def __call__(self, crop: Float[Array, "b h w c"], train: bool) -> Float[Array, "b 2"]:
        net = backbone(self.backbone, "backbone")
        features = net(crop, train)
        if not isinstance(net, Compact):  # which ends in a hidden layer already
            features = nn.relu(nn.Dense(256)(features))
        return output_layer(features, 2, "out_turn") + jnp.array([0.0, 1.0])
