"""From a JAX function to an ONNX model: trace it, and apply a rule to each equation of its jaxpr."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import Literal

from hpe_jax.exporting import layout
from hpe_jax.exporting.graph import Graph, Port, as_model, is_static
from hpe_jax.exporting.layout import Value

# A rule takes the graph, the result's shape and dtype, the operands, and the equation's parameters.
# For a primitive with several results, it takes a list of those and returns a list.
Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}


def rule(*primitives: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


def to_onnx(function: Callable[[Any], dict[str, Any]], name: str, example: Any) -> onnx.ModelProto:
    """Translates a function.

    Args:
      function: from one array to named arrays.
      name: the input's.
      example: has the input's shape and dtype. Its first size may be symbolic.
    """
    from hpe_jax.exporting import arithmetic, control, indexing, layers  # noqa: F401  They register the rules.

    graph, given = Graph(), Value.of(name, example)
    if not is_static(example.shape[0]):
        graph.batch = example.shape[0], graph.op("Shape", name, end=1)
    jaxpr, outputs = jax.make_jaxpr(function, return_shape=True)(example)
    results = dict(zip(sorted(outputs), interpret(graph, jaxpr, [given]), strict=True))
    ports = [(layout.dense(graph, value), port(key, value)) for key, value in results.items()]
    return as_model(graph.to_proto([port(name, given)], ports))


def interpret(graph: Graph, closed: Any, operands: Sequence[Value]) -> list[Value]:
    """Adds a closed jaxpr's equations to the graph, and returns its results."""
    jaxpr = closed.jaxpr
    known = dict(zip(jaxpr.invars, operands, strict=True))
    for variable, values in zip(jaxpr.constvars, closed.consts, strict=True):
        known[variable] = layout.constant(graph, values, variable.aval)

    def read(atom: Any) -> Value:
        return layout.constant(graph, atom.val, atom.aval) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        primitive, shapes = equation.primitive, [variable.aval for variable in equation.outvars]
        if primitive.name not in RULES:
            raise unsupported(primitive.name)
        apply, inputs = RULES[primitive.name], map(read, equation.invars)
        if primitive.multiple_results:
            results = apply(graph, shapes, *inputs, **equation.params)
        else:
            results = [apply(graph, shapes[0], *inputs, **equation.params)]
        known.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def call(graph: Graph, function: Callable[..., Any], *operands: Value) -> Any:
    """Adds a JAX function of the operands to the graph. With it a rule can be written in JAX."""
    shapes = [jax.ShapeDtypeStruct(value.shape, value.dtype) for value in operands]
    jaxpr, outputs = jax.make_jaxpr(function, return_shape=True)(*shapes)
    return jax.tree.unflatten(jax.tree.structure(outputs), interpret(graph, jaxpr, operands))


def cast(graph: Graph, tensor: str, dtype: Any) -> str:
    return graph.op("Cast", tensor, to=onnx.helper.np_dtype_to_tensor_dtype(layout.stored(np.dtype(dtype))))


def port(name: str, array: Any) -> Port:
    return Port(name, layout.stored(array.dtype), array.shape)


def unsupported(what: str) -> ValueError:
    return ValueError(
        f"This model needs JAX's `{what}`, which has no translation to ONNX. Export it as .jax."
    )
