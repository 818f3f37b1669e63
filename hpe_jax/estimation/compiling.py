"""Compiling and batching in the way that suits the device."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager

import jax

from hpe_jax.arrays import Array

# XLA's older convolutions share small layers between cores better. The results are the same.
_CPU_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": ""}


def compiled(function: Callable[..., Array]) -> Callable[..., Array]:
    """`jax.jit`, for a function that is never called inside another trace."""
    return jax.jit(function, compiler_options=_options())


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def full_precision() -> AbstractContextManager[None]:
    """For tracing a net. GPUs would otherwise round its products to ten bits, and disagree with the CPU."""
    return jax.default_matmul_precision("highest")


def each(function: Callable[..., Array], *arrays: Array) -> Array:
    """Maps over the first axis: one at a time on a CPU, to stay in its cache, and else all at once."""
    return jax.lax.map(lambda one: function(*one), arrays) if on_cpu() else jax.vmap(function)(*arrays)


@functools.cache
def _options() -> dict[str, str] | None:
    if not on_cpu():
        return None
    try:
        jax.jit(lambda: 0, compiler_options=_CPU_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:  # the option is experimental, and a later XLA may drop it
        return None
    return _CPU_OPTIONS
