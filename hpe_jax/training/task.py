"""What the training loop needs from a kind of model."""

from typing import Protocol

import grain
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from hpe_jax.arrays import Array, PyTree
from hpe_jax.models.spec import DetectorSpec, PoseSpec


class Task(Protocol):
    file_name: str  # of the weights in the workdir
    epoch_size: int
    examples: grain.MapDataset  # endless, and the same on every host and every run

    @property
    def spec(self) -> PoseSpec | DetectorSpec:
        """Stored with the weights."""

    def init(self, key: Array) -> PyTree:
        """The net's variables."""

    def loss_terms(self, variables: PyTree, batch: PyTree, keys: Array) -> tuple[dict[str, Array], PyTree]:
        """The unreduced terms for one device's batch, and new statistics. Each example has a key."""

    def validate(self, variables: PyTree) -> dict[str, float]:
        """Metrics on held-out data, if there is any."""


def init_variables(net: PyTree, key: Array, *shapes: tuple[int, ...]) -> PyTree:
    """Initialises a net on one example of each input shape."""
    return jax.jit(net.init)(key, *(jnp.ones((1, *shape)) for shape in shapes))


def warm_started(variables: PyTree, trained: PyTree) -> PyTree:
    """The variables, with trained ones in place of those that have the same name and shape.

    A convolution that has gained input channels starts with no weight on them.
    """
    ours, fitting = traverse_util.flatten_dict(variables), {}
    for name, value in traverse_util.flatten_dict(trained).items():
        if name in ours and value.ndim == ours[name].ndim == 4:
            value = np.pad(value, ((0, 0), (0, 0), (0, max(0, ours[name].shape[2] - value.shape[2])), (0, 0)))
        if name in ours and value.shape == ours[name].shape:
            fitting[name] = value
    if not fitting:
        raise ValueError("No weights of the model in start_from fit this config's net.")
    return traverse_util.unflatten_dict(ours | fitting)
