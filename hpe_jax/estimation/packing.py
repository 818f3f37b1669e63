"""A pytree of small arrays as one. Each array that enters or leaves a compiled call costs microseconds."""

import itertools
import math
from typing import Generic, TypeVar

import jax
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace

T = TypeVar("T")


class Packing(Generic[T]):
    """Lays the leaves of trees like `example`, which share their first axis, side by side in float32 rows."""

    def __init__(self, example: T) -> None:
        leaves, self._structure = jax.tree.flatten(example)
        self._widths = [math.prod(leaf.shape[1:]) for leaf in leaves]
        edges = itertools.pairwise(itertools.accumulate(self._widths, initial=0))
        self._columns = [
            (
                slice(start, stop) if leaf.ndim > 1 else start,
                leaf.shape[1:] * (leaf.ndim > 2),
                leaf.dtype == bool,
            )
            for leaf, (start, stop) in zip(leaves, edges, strict=True)
        ]
        self.width = sum(self._widths)

    def pack(self, tree: T) -> Float[Array, "n width"]:
        leaves = jax.tree.leaves(tree)
        parts = [leaf.reshape(-1, width) for leaf, width in zip(leaves, self._widths, strict=True)]
        return namespace(*parts).concatenate(parts, -1, dtype=np.float32)

    def unpack(self, rows: Float[Array, "n width"]) -> T:
        leaves = []
        for columns, matrix_shape, is_bool in self._columns:
            leaf = rows[:, columns].reshape(-1, *matrix_shape) if matrix_shape else rows[:, columns]
            leaves.append(leaf > 0 if is_bool else leaf)
        return jax.tree.unflatten(self._structure, leaves)
