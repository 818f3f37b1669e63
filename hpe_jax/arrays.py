"""Names for arrays, and for code that runs on NumPy and JAX alike."""

from typing import TYPE_CHECKING, Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

# Shapes are given with jaxtyping, as in `Float[Array, "... 3"]`, and the tests check them at every call.
if TYPE_CHECKING:  # which kind comes out depends on which went in, and a union cannot say that
    Array: TypeAlias = Any
else:
    Array: TypeAlias = np.ndarray | np.generic | jax.Array | float
PyTree: TypeAlias = Any


def namespace(*arrays: Array) -> Any:
    """`jax.numpy` if any argument is a JAX array, else `numpy`, which needs no compilation."""
    for array in arrays:
        if type(array) is not np.ndarray and isinstance(array, jax.Array):  # the second test is slow
            return jnp
    return np


def is_traced(*trees: PyTree) -> bool:
    """Whether any leaf is being traced by `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def select(chosen: Array, a: PyTree, b: PyTree) -> PyTree:
    """`a` where `chosen` and `b` elsewhere, for trees whose leaves begin with the axes of `chosen`."""

    def where(x: Array, y: Array) -> Array:
        return namespace(chosen, x, y).where(
            chosen.reshape(chosen.shape + (1,) * (x.ndim - chosen.ndim)), x, y
        )

    return jax.tree.map(where, a, b)


def small_matmul(a: Array, b: Array) -> Array:
    """`a @ b` for tiny matrices. XLA fuses this form, and GPUs keep it in full precision."""
    return (a[..., :, :, None] * b[..., None, :, :]).sum(-2)


def smooth_norm(x: Array, softness: float = 1e-6) -> Array:
    """The length of the last axis, rounded off so that its gradient exists at zero."""
    return namespace(x).sqrt((x * x).sum(-1) + softness**2)
