"""Rules for calls, conditions and loops."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax.extend.core import ClosedJaxpr

from hpe_jax.exporting import layout
from hpe_jax.exporting.graph import Graph
from hpe_jax.exporting.layout import Value
from hpe_jax.exporting.translate import call, cast, interpret, port, rule, unsupported

_COUNTER, _FLAG = jax.ShapeDtypeStruct((), np.int64), jax.ShapeDtypeStruct((), bool)


@rule("jit", "closed_call", "custom_jvp_call", "custom_vjp_call")
def _inline(graph: Graph, outs: Any, *operands: Value, **params: Any) -> list[Value]:
    return interpret(graph, params.get("jaxpr") or params["call_jaxpr"], operands)


@rule("remat2")
def _checkpoint(graph: Graph, outs: Any, *operands: Value, jaxpr: Any, **_: Any) -> list[Value]:
    return interpret(graph, ClosedJaxpr(jaxpr, ()), operands)


@rule("cond")
def _cond(graph: Graph, outs: Any, index: Value, *operands: Value, branches: Any, **_: Any) -> list[Value]:
    if index.tensor in graph.constants:
        return interpret(graph, branches[graph.constants[index.tensor].item()], operands)
    if len(branches) != 2:
        raise unsupported("switch")
    no, yes = (_subgraph(graph, [], lambda inner, b=b: interpret(inner, b, operands)) for b in branches)
    tensors = graph.ops("If", len(outs), cast(graph, index.tensor, bool), then_branch=yes, else_branch=no)
    return list(map(Value.of, tensors, outs))


@rule("while")
def _while(graph: Graph, outs: Any, *operands: Value, **params: Any) -> list[Value]:
    tests, steps = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

    def going(graph: Graph, state: Sequence[Value]) -> Value:
        """Under `vmap` this is one flag for each example."""
        return interpret(graph, params["cond_jaxpr"], [*operands[:tests], *state])[0]

    def body(inner: Graph, _count: Value, _flag: Value, *state: Value) -> list[Value]:
        new = interpret(inner, params["body_jaxpr"], [*operands[tests:steps], *state])
        if (active := going(inner, state)).shape:
            new = [call(inner, _where_active, active, *pair) for pair in zip(new, state, strict=True)]
        return [call(inner, jnp.any, going(inner, new)), *new]

    start = [call(graph, jnp.any, going(graph, operands[steps:])), *operands[steps:]]
    step = _subgraph(graph, [_COUNTER, _FLAG, *outs], body)
    tensors = graph.ops("Loop", len(outs), "", *(layout.dense(graph, value) for value in start), body=step)
    return list(map(Value.of, tensors, outs))


@rule("scan")
def _scan(graph: Graph, outs: Any, *operands: Value, jaxpr: Any, length: int, **params: Any) -> list[Value]:
    if params["reverse"]:
        raise unsupported("scan in reverse")
    if "ft_in" in params:  # as in the JAX that Python 3.12 and newer get
        fixed, carried, _ = map(len, params["ft_in"].unpack())
    else:
        fixed, carried = params["num_consts"], params["num_carry"]
    start, lists = operands[fixed : fixed + carried], operands[fixed + carried :]
    stacks = [layout.dense(graph, value) for value in lists]

    def body(inner: Graph, count: Value, flag: Value, *state: Value) -> list[Value]:
        items = [inner.op("Gather", stack, count.tensor) for stack in stacks]
        inputs = [*operands[:fixed], *state, *map(Value.of, items, jaxpr.in_avals[fixed + carried :])]
        return [flag, *interpret(inner, jaxpr, inputs)]

    step = _subgraph(graph, [_COUNTER, _FLAG, *start], body)
    limits = layout.reshaped(graph, graph.integers([length]), []), graph.constant(True)
    tensors = graph.ops(
        "Loop", len(outs), *limits, *(layout.dense(graph, value) for value in start), body=step
    )
    return list(map(Value.of, tensors, outs))


def _subgraph(parent: Graph, inputs: Sequence[Any], build: Callable[..., list[Value]]) -> onnx.GraphProto:
    graph = Graph(parent)
    given = [Value.of(graph.new_name(), array) for array in inputs]
    results = [(layout.dense(graph, value), port(graph.new_name(), value)) for value in build(graph, *given)]
    return graph.to_proto([port(value.tensor, value) for value in given], results)


def _where_active(active: Any, new: Any, old: Any) -> Any:
    return jnp.where(active.reshape(*active.shape, *[1] * (new.ndim - active.ndim)), new, old)
