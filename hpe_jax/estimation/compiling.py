"""Compiling in the way that suits the device."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager

import jax

from hpe_jax.arrays import Array, PyTree

# XLA's older convolutions give the same results, sooner on small layers and twice as soon for gradients.
_CPU_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": ""}


def compiled(function: Callable[..., Array]) -> Callable[..., Array]:
    """`jax.jit`, for a function that is never called inside another trace."""
    return jax.jit(function, compiler_options=compiler_options())


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def each(function: Callable[..., PyTree], *trees: PyTree, unrolled: bool | None = None) -> PyTree:
    """Maps over the first axis: all at once if `unrolled`, as by default off a CPU, and else one at a time.

    One at a time, the work stays in the CPU's cache, and a branch that is not taken costs nothing.
    """
    if unrolled or (unrolled is None and not on_cpu()):
        return jax.vmap(function)(*trees)
    return jax.lax.map(lambda one: function(*one), trees)


def full_precision() -> AbstractContextManager[None]:
    """For tracing a net. GPUs would otherwise round its products to ten bits, and disagree with the CPU."""
    return jax.default_matmul_precision("highest")


@functools.cache
def compiler_options() -> dict[str, str] | None:
    if not on_cpu():
        return None
    try:
        jax.jit(lambda: 0, compiler_options=_CPU_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:  # the option is experimental, and a later XLA may drop it
        return None
    return _CPU_OPTIONS
