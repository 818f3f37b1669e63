"""Compiling in the way that suits the device."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Literal

import jax

from hpe_jax.arrays import Array, PyTree
from hpe_jax.models import winograd

Aim = Literal["training", "speed", "start"]

# XLA's older convolutions give the same results, sooner on small layers and twice as soon for gradients.
_ALWAYS = {"xla_cpu_experimental_ynn_fusion_type": ""}
_CPU_OPTIONS: dict[Aim, dict[str, Any]] = {
    "training": _ALWAYS,
    "speed": _ALWAYS | {"xla_cpu_enable_fast_min_max": True},  # which may drop a NaN, as labels have
    # This compiles in a quarter of the time, and runs at half the speed.
    "start": _ALWAYS | {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False},
}
_LARGE = 80_000  # input values, from which Winograd's convolutions repay their extra steps


def compiled(function: Callable[..., Array], aim: Aim) -> jax.stages.Wrapped:
    """`jax.jit`, for a function that is never called inside another trace."""

    @functools.wraps(function)
    def traced(*arguments: Array) -> Array:
        is_long = aim == "speed" and on_cpu() and arguments[0].size >= _LARGE
        # Each of `jax.numpy`'s functions is jitted too, which only doubles the time that tracing takes.
        with jax.disable_jit(aim == "start"), winograd.enabled(is_long):
            return function(*arguments)

    return jax.jit(traced, compiler_options=compiler_options(aim))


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
def compiler_options(aim: Aim) -> dict[str, Any] | None:
    if not on_cpu():
        return None
    try:
        jax.jit(lambda: 0, compiler_options=_CPU_OPTIONS[aim]).lower().compile()
    except jax.errors.JaxRuntimeError:  # some options are experimental, and a later XLA may drop them
        return None
    return _CPU_OPTIONS[aim]
