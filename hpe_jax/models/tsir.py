"""TSIR, Li et al.'s task-simplification oriented image regulariser: the net that straightens a face."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.geometry import framing, rotations
from hpe_jax.models.backbones import Compact, backbone
from hpe_jax.models.layers import output_layer


class Tsir(nn.Module):
    """Predicts the sine and cosine of the clockwise turn that stands the head upright.

    If it `reframes`, the x, y and width of the framing follow.
    """

    backbone: str
    reframes: bool

    @nn.compact
    def __call__(self, crop: Float[Array, "b h w c"], train: bool) -> Float[Array, "b k"]:
        net = backbone(self.backbone, "backbone")
        features = net(crop, train)
        if not isinstance(net, Compact):  # which ends in a hidden layer already
            features = nn.relu(nn.Dense(256)(features))
        turn = output_layer(features, 2, "out_turn") + jnp.array([0.0, 1.0])
        return jnp.c_[turn, output_layer(features, 3, "out_place") / 4] if self.reframes else turn


def framing_of(outputs: Float[Array, "b k"], limit: float) -> Float[Array, "b 4"]:
    """TSIR's outputs as a framing, kept within the window."""
    turn = rotations.H(outputs[:, 0], outputs[:, 1])
    return (
        framing.of_turn(turn) if outputs.shape[1] == 2 else jnp.c_[turn, outputs[:, 2:].clip(-limit, limit)]
    )
