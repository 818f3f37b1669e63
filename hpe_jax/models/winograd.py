"""3 × 3 convolutions in half the products, by Winograd's F(4, 3) down the columns (Lavin and Gray, 2016).

Six rows of input give four of output, through six 1 × 3 convolutions in place of twelve. XLA's own
convolutions already run near a CPU's peak, so only fewer products can make them faster.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array

# The Toom-Cook matrices for the points 0, 1, -1, 2, -2 and infinity.
_POWERS = np.vander([0, 1, -1, 2, -2], 4, increasing=True)
_OF_KERNEL = np.vstack([_POWERS[:, :3] / np.c_[[4, -6, -6, 24, 24]], [0, 0, 1]]).astype(np.float32)
_TO_OUTPUT = np.vstack([_POWERS, [0, 0, 0, 1]]).astype(np.float32)
_OF_INPUT = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_AXES = ("NHWC", "HWIO", "NHWC")
_MIN_VALUES = 4096  # on a smaller input, the transforms cost what they save
_ENABLED = contextvars.ContextVar("winograd", default=False)


@contextlib.contextmanager
def enabled(on: bool = True) -> Iterator[None]:
    """For tracing a net. GPUs and other runtimes choose their own algorithms, so it is off by default."""
    token = _ENABLED.set(on)
    try:
        yield
    finally:
        _ENABLED.reset(token)


def convolve(
    x: Float[Array, "b h w c"], kernel: Float[Array, "n n c k"], stride: int
) -> Float[Array, "b y x k"]:
    """A convolution whose padding keeps the size, but for the stride."""
    if _ENABLED.get() and (len(kernel), stride, x.dtype) == (3, 1, np.float32) and x.size >= _MIN_VALUES:
        return _by_rows(x, (_OF_KERNEL[:, :, None, None, None] * kernel).sum(1))
    return _direct(x, kernel.astype(x.dtype), stride)


def _direct(x: Array, kernel: Array, stride: int = 1) -> Array:
    padding = [(size // 2, size // 2) for size in kernel.shape[:2]]
    return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=_AXES)


@jax.jit
def _by_rows(x: Float[Array, "b h w c"], kernels: Float[Array, "6 3 c k"]) -> Float[Array, "b h w k"]:
    count, height, width, _ = x.shape
    blocks = -(-height // 4)
    x = jnp.pad(x, ((0, 0), (1, 4 * blocks - height + 1), (0, 0), (0, 0)))
    rows = [jax.lax.slice_in_dim(x, first, first + 4 * blocks - 3, 4, axis=1) for first in range(6)]
    terms = []
    for weights, kernel, outputs in zip(_OF_INPUT, kernels, _TO_OUTPUT, strict=True):
        mixed = functools.reduce(jnp.add, [w * row for w, row in zip(weights, rows, strict=True) if w])
        terms.append(outputs[:, None, None] * _direct(mixed, kernel[None])[:, :, None])
    return functools.reduce(jnp.add, terms).reshape(count, -1, width, kernels.shape[-1])[:, :height]
