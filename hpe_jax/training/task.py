"""What the training loop needs from a kind of model."""

from typing import Protocol

import grain
import jax
import jax.numpy as jnp

from hpe_jax.arrays import Array, PyTree
from hpe_jax.models.spec import PoseSpec


class Task(Protocol):
    file_name: str  # of the weights in the workdir
    spec: PoseSpec | None
    epoch_size: int
    examples: grain.MapDataset  # endless, and the same on every host and every run

    def init(self, key: Array) -> PyTree:
        """The net's variables."""

    def loss_terms(self, variables: PyTree, batch: PyTree, keys: Array) -> tuple[dict[str, Array], PyTree]:
        """The unreduced terms for one device's batch, and new statistics. Each example has a key."""

    def validate(self, variables: PyTree) -> dict[str, float]:
        """Metrics on held-out data, if there is any."""


def init_variables(net: PyTree, key: Array, *shapes: tuple[int, ...]) -> PyTree:
    """Initialises a net on one example of each input shape."""
    return jax.jit(net.init)(key, *(jnp.ones((1, *shape)) for shape in shapes))
