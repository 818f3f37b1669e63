"""The translator from jaxprs to ONNX, against JAX itself."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from jax import lax

from hpe_jax.exporting.translate import to_onnx

RNG = np.random.default_rng(0)
X = RNG.normal(0, 1, (3, 6, 8, 2)).astype(np.float32)
KERNEL, WEIGHTS = (RNG.normal(0, 1, shape).astype(np.float32) for shape in ((3, 3, 2, 4), (8, 5)))


def check(function, x):
    """For one example, and for a batch whose size is free."""

    def named(x):
        return {f"y{index}": leaf for index, leaf in enumerate(jax.tree.leaves(function(x)))}

    expected = jax.jit(jax.vmap(named))(x)
    free = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *x.shape[1:]), x.dtype)
    for traced, example, rows in ((named, x[0], 0), (jax.vmap(named), free, slice(None))):
        model = to_onnx(traced, "x", example)
        onnx.checker.check_model(model, full_check=True)
        found = onnxruntime.InferenceSession(model.SerializeToString()).run(list(expected), {"x": x[rows]})
        for ours, theirs in zip(found, expected.values(), strict=True):
            np.testing.assert_allclose(ours, np.asarray(theirs)[rows], rtol=1e-4, atol=1e-4, strict=True)


def convolved(x):
    y = lax.conv_general_dilated(x[None], KERNEL, (2, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    z = jax.nn.relu((y - KERNEL[0, 0, 0]) * KERNEL[1, 1, 1] + 2)
    pooled = lax.reduce_window(z, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    return y * WEIGHTS[:, :1], z.mean(-1), pooled


def whole(x):
    return (3 * x).astype(np.int32)


def svd(x):
    u, s, vt = jnp.linalg.svd(x[:, :2])
    return s, u @ vt, u * s[:, None] @ vt


CASES = {
    "layers": convolved,
    "products": lambda x: (
        x[0, :, 0] @ WEIGHTS + WEIGHTS[0],
        jnp.einsum("abc,adc->cdb", x, x),
        x.mT @ WEIGHTS,
    ),
    "angles": lambda x: (jnp.arctan2(x, x[::-1]), jnp.arctan2(x.clip(0), x.clip(None, 0)), x * 99 % 7),
    "powers": lambda x: (
        x**3,
        (1 + abs(x)) ** -2,
        lax.rsqrt(abs(x)),
        jax.nn.softmax(x, 0),
        1 << abs(whole(x)),
    ),
    "logic": lambda x: (
        jnp.where(x > 0, x > 1, x != x[0]),
        jnp.isfinite(jnp.log(x)),
        (x > 1).any(1),
        whole(x) // 4,
    ),
    "extremes": lambda x: (
        x.argmax(1),
        x.min((0, 2)),
        lax.top_k(whole(x).mT, 3),
        (x > 0).argsort(0),
        x.cumsum(1),
    ),
    "gathers": lambda x: (
        x.at[whole(x[0])].get(mode="clip"),
        x.at[:, 2 * whole(x[1, :, 0]), 1].get(mode="fill", fill_value=7),
        jnp.take_along_axis(x, x.argsort(1), 1),
        lax.dynamic_slice(x, (abs(whole(x[0, 0, 0])), 1, 0), (2, 3, 2)),
    ),
    "loops": lambda x: (
        lax.while_loop(lambda y: abs(y).sum() < 900, lambda y: y * (1.1 + abs(x[0, 0, 0])), x),
        lax.scan(lambda total, row: (total + row, total * x[0]), x[1], x),
        lax.map(lambda row: lax.cond(row[0, 0] > 0, jnp.sin, lambda row: row + x[0], row), x),
    ),
    "svd": svd,
}


@pytest.mark.parametrize("function", CASES.values(), ids=CASES)
def test_it_computes_what_jax_does(function):
    check(function, X)


def shuffled(seed, x):
    """A random chain of the operations that change or depend on a tensor's layout."""
    rng = np.random.default_rng(seed)
    for _ in range(14):
        axis, x = int(rng.integers(max(x.ndim, 1))), jnp.atleast_1d(x)
        before, size = (slice(None),) * axis, x.shape[axis]
        x = rng.choice(
            [
                lambda x, **_: x.transpose(rng.permutation(x.ndim)),
                lambda x, axis, **_: jnp.expand_dims(x, axis).repeat(int(rng.integers(1, 3)), axis),
                lambda x, axis, **_: x.reshape(*x.shape[:axis], -1),
                lambda x, axis, **_: x.mean(axis, keepdims=bool(rng.integers(2))),
                lambda x, axis, **_: x - x.max(axis, keepdims=True) * x[..., :1],
                lambda x, axis, **_: jnp.concatenate([x, jnp.ones_like(x), jnp.flip(x, axis)], axis),
                lambda x, before, size, **_: x[*before, size // 3 :: 2],
                lambda x, before, size, **_: x[*before, rng.integers(size, size=2)],
                lambda x, size, **_: jnp.tanh(x + rng.normal(size=x.shape[-1:]).astype(np.float32)),
                lambda x, axis, **_: jnp.pad(x, [(1, 0) if a == axis else (0, 0) for a in range(x.ndim)]),
            ]
        )(x, axis=axis, before=before, size=size)
    return x


@pytest.mark.parametrize("seed", range(20))
def test_layouts_survive_any_chain_of_operations(seed):
    check(lambda x: shuffled(seed, x), X)


def test_what_it_cannot_translate_is_named():
    with pytest.raises(ValueError, match=r"`fft`.*\.jax"):
        to_onnx(lambda x: {"y": lax.fft(x, "RFFT", (2,))}, "x", X)
