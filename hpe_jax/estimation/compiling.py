"""Compiling the nets that the host path calls."""

import functools
from collections.abc import Callable

import jax

from hpe_jax.arrays import Array

# XLA's older convolutions share small layers between cores better. The results are the same.
_CPU_OPTIONS = {"xla_cpu_experimental_ynn_fusion_type": ""}


def compiled(function: Callable[..., Array]) -> Callable[..., Array]:
    """`jax.jit`, for a function that is never called inside another trace."""
    return jax.jit(function, compiler_options=_options())


@functools.cache
def _options() -> dict[str, str] | None:
    if jax.default_backend() != "cpu":
        return None
    try:
        jax.jit(lambda: 0, compiler_options=_CPU_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:  # the option is experimental, and a later XLA may drop it
        return None
    return _CPU_OPTIONS
