"""Rules for elementwise operations and reductions."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hpe_jax.exporting import layout
from hpe_jax.exporting.graph import Graph
from hpe_jax.exporting.layers import fold_into_layer
from hpe_jax.exporting.layout import Value
from hpe_jax.exporting.translate import RULES, call, cast, rule, unsupported
from hpe_jax.geometry.rotations import about_axis

_OPERATORS = {
    "add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "neg": "Neg", "pow": "Pow",
    "max": "Max", "min": "Min", "abs": "Abs", "sign": "Sign", "floor": "Floor", "ceil": "Ceil",
    "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "logistic": "Sigmoid", "tanh": "Tanh",
    "sin": "Sin", "cos": "Cos", "atan": "Atan",
    "eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual",
    "and": "And", "or": "Or", "xor": "Xor", "not": "Not",
}  # fmt: skip
_REDUCTIONS = {
    "reduce_sum": "ReduceSum", "reduce_prod": "ReduceProd",
    "reduce_max": "ReduceMax", "reduce_min": "ReduceMin", "reduce_or": "ReduceMax", "reduce_and": "ReduceMin",
    "argmax": "ArgMax", "argmin": "ArgMin",
}  # fmt: skip


def _atan2(y: Any, x: Any) -> Any:
    angle = jax.lax.atan(y / jnp.where(x == 0, 1e-30, x))
    return jnp.where(x < 0, angle + jnp.where(y < 0, -np.pi, np.pi), angle)


_IN_JAX = {
    "ne": lambda a, b: ~(a == b),
    "square": lambda x: x * x,
    "log1p": lambda x: jnp.log(1 + x),
    "atan2": _atan2,
    "is_finite": lambda x: abs(x) < np.inf,
    "clamp": lambda low, x, high: jnp.minimum(jnp.maximum(x, low), high),
    "shift_left": lambda x, bits: x * jnp.floor(2.0 ** bits.astype(float) + 0.5).astype(x.dtype),
}


def elementwise(op: str, graph: Graph, out: Any, *operands: Value, **attributes: Any) -> Value:
    if op in ("Add", "Mul", "Max", "Min") and operands[0].tensor in graph.constants:
        operands = operands[::-1]
    if [value.tensor in graph.constants for value in operands] == [False, True] and (
        cheaper := _with_constant(graph, op, *operands)
    ):
        return Value.of(cheaper, out, operands[0].layout)
    tensors, shared = layout.broadcast(graph, operands)
    return Value.of(graph.op(op, *tensors, **attributes), out, shared)


def _with_constant(graph: Graph, op: str, x: Value, constant: Value) -> str | None:
    """A cheaper form of an operation with a constant, laid out as `x`, if there is one."""
    values = graph.constants[constant.tensor]
    if not constant.axes and values.item() == {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}.get(op):
        return x.tensor
    if not constant.axes and op in ("Max", "Min") and values.dtype == np.float32:
        bound = graph.constant(values.item(), np.float32)
        if op == "Min":
            return graph.op("Clip", x.tensor, "", bound)
        return graph.op("Clip", x.tensor, bound) if values.item() else graph.op("Relu", x.tensor)
    if set(constant.axes) <= set(x.layout[1:2]):  # a layer's result has its channels there
        return fold_into_layer(graph, op, x.tensor, values.ravel())
    return None


def _operator(op: str, graph: Graph, out: Any, *operands: Value, **_: Any) -> Value:
    if op in ("And", "Or", "Xor", "Not") and out.dtype != bool:
        op = f"Bitwise{op}"
    return elementwise(op, graph, out, *operands)


def _in_jax(function: Any, graph: Graph, out: Any, *operands: Value, **_: Any) -> Value:
    return call(graph, function, *operands)


def _reduce(op: str, graph: Graph, out: Any, x: Value, *, axes: tuple[int, ...], **_: Any) -> Value:
    reduced = [axis for axis in axes if x.shape[axis] != 1]
    shared = layout.shared_layout([x], reduced)
    tensor, positions = layout.dense(graph, x, shared), [shared.index(axis) for axis in reduced]
    if x.dtype == bool:
        tensor = cast(graph, tensor, np.int32)
    if op.startswith("Arg"):
        if not reduced:
            return Value.of(graph.constant(0, out.dtype), out, ())
        tensor = cast(graph, graph.op(op, tensor, axis=positions[0]), out.dtype)
    elif reduced:
        tensor = graph.op(op, tensor, graph.integers(positions))
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    tensor = cast(graph, tensor, bool) if out.dtype == bool else tensor
    return Value.of(tensor, out, (kept.index(axis) if axis in kept else None for axis in shared))


RULES.update({name: functools.partial(_operator, op) for name, op in _OPERATORS.items()})
RULES.update({name: functools.partial(_in_jax, function) for name, function in _IN_JAX.items()})
RULES.update({name: functools.partial(_reduce, op) for name, op in _REDUCTIONS.items()})


@rule("rsqrt")
def _rsqrt(graph: Graph, out: Any, x: Value, **_: Any) -> Value:
    return elementwise("Reciprocal", graph, out, elementwise("Sqrt", graph, out, x))


@rule("rem")
def _rem(graph: Graph, out: Any, a: Value, b: Value) -> Value:
    return elementwise("Mod", graph, out, a, b, fmod=1)


@rule("integer_pow")
def _integer_pow(graph: Graph, out: Any, x: Value, *, y: int) -> Value:
    def power(x: Any) -> Any:
        product = functools.reduce(jnp.multiply, [x] * abs(y), jnp.ones_like(x))
        return product if y >= 0 else 1 / product

    return call(graph, power, x)


@rule("select_n")
def _select(graph: Graph, out: Any, which: Value, *cases: Value) -> Value:
    if which.dtype != bool:
        return call(graph, _numbered_case, which, *cases)
    if (known := graph.constants.get(which.tensor)) is not None and known.all() == known.any():
        return cases[int(known.all())]
    if out.dtype == bool:  # which runtimes' Where does not take
        return call(graph, lambda which, no, yes: which & yes | ~which & no, which, *cases)
    return elementwise("Where", graph, out, which, *cases[::-1])


def _numbered_case(which: Any, *cases: Any) -> Any:
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = jnp.where(which == number, case, chosen)
    return chosen


@rule("convert_element_type")
def _convert(graph: Graph, out: Any, x: Value, **_: Any) -> Value:
    same = layout.stored(x.dtype) == layout.stored(out.dtype)
    return Value.of(x.tensor if same else cast(graph, x.tensor, out.dtype), out, x.layout)


@rule("svd")
def _svd(graph: Graph, outs: Any, matrix: Value, *, compute_uv: bool, **_: Any) -> list[Value]:
    if matrix.shape[-2:] != (2, 2) or not compute_uv:
        raise unsupported("svd of this shape")

    def closed_form(m: Any) -> list[Any]:
        """The matrix is a scaled rotation plus a scaled reflection."""
        a, b, c, d = m[..., 0, 0], m[..., 0, 1], m[..., 1, 0], m[..., 1, 1]
        turning, reflecting = jnp.hypot(a + d, c - b) / 2, jnp.hypot(a - d, c + b) / 2
        turn, reflection = jnp.arctan2(c - b, a + d), jnp.arctan2(c + b, a - d)
        u, vt = (about_axis(2, jnp.degrees(turn + sign * reflection) / 2)[..., :2, :2] for sign in (1, -1))
        values = jnp.stack([turning + reflecting, turning - reflecting], -1)
        return [abs(values), u, jnp.where(values[..., None] < 0, -vt, vt)]

    return call(graph, closed_form, matrix)


@rule("cumsum")
def _cumsum(graph: Graph, out: Any, x: Value, *, axis: int, reverse: bool) -> Value:
    along = graph.constant(axis, np.int64)
    return Value.of(graph.op("CumSum", layout.dense(graph, x), along, reverse=int(reverse)), out)
