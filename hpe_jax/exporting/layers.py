"""Rules for convolutions, matrix products and pooling."""

import math
from typing import Any

import numpy as np

from hpe_jax.exporting import layout
from hpe_jax.exporting.graph import Graph
from hpe_jax.exporting.layout import Value
from hpe_jax.exporting.translate import rule, unsupported


def fold_into_layer(graph: Graph, op: str, tensor: str, values: np.ndarray) -> str | None:
    """The layer that made the tensor, with new weights that also add, or multiply by, a value a channel.

    That takes in batch norms and biases. It gives None if no layer made the tensor.
    """
    layer = graph.producers.get(tensor)
    if op not in ("Add", "Sub", "Mul") or not layer or layer.op not in ("Conv", "Gemm"):
        return None
    source, weights, bias = layer.inputs[0], *map(graph.constants.get, layer.inputs[1:])
    if weights is None or bias is None:
        return None
    if op == "Mul":
        weights, bias = (weights.T * values).T, bias * values
    else:
        bias = bias + values if op == "Add" else bias - values
    return graph.op(layer.op, source, graph.constant(weights), graph.constant(bias), **layer.attributes)


@rule("conv_general_dilated")
def _convolution(graph: Graph, out: Any, x: Value, kernel: Value, **params: Any) -> Value:
    if max(*params["lhs_dilation"], params["batch_group_count"]) > 1:
        raise unsupported("transposed convolution")
    inputs, weights, outputs = params["dimension_numbers"]  # each with the channels before the pixels
    tensor = graph.op(
        "Conv",
        layout.dense(graph, x, inputs),
        layout.dense(graph, kernel, weights),
        graph.constant(np.zeros(out.shape[outputs[1]], out.dtype)),
        strides=list(params["window_strides"]),
        pads=_pads(params["padding"]),
        dilations=list(params["rhs_dilation"]),
        group=params["feature_group_count"],
    )
    return Value.of(tensor, out, outputs)


@rule("dot_general")
def _dot(graph: Graph, out: Any, a: Value, b: Value, *, dimension_numbers: Any, **_: Any) -> Value:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    a_free = [axis for axis in range(len(a.shape)) if axis not in (*a_summed, *a_batch)]
    b_free = [axis for axis in range(len(b.shape)) if axis not in (*b_summed, *b_batch)]

    def grouped(value: Value, *groups: Any) -> str:
        tensor = layout.dense(graph, value, [axis for group in groups for axis in group])
        return layout.reshaped(graph, tensor, [math.prod(value.shape[axis] for axis in g) for g in groups])

    if b.tensor in graph.constants and not a_batch:
        bias = graph.constant(np.zeros(math.prod(b.shape[axis] for axis in b_free), out.dtype))
        tensor = graph.op("Gemm", grouped(a, a_free, a_summed), grouped(b, b_free, b_summed), bias, transB=1)
        rows, columns = (
            [axis for axis in layout.long_axes(out.shape) if (axis < len(a_free)) == first]
            for first in (True, False)
        )
        if len(rows) <= 1 and len(columns) <= 1:  # as it is, so that a bias can be folded in
            return Value.of(tensor, out, [next(iter(rows), None), next(iter(columns), None)])
    else:
        operands = grouped(a, a_batch, a_free, a_summed), grouped(b, b_batch, b_summed, b_free)
        tensor = graph.op("MatMul", *operands)
    return Value.of(layout.reshaped(graph, tensor, out.shape), out)


@rule("reduce_window_max")
def _max_pool(graph: Graph, out: Any, x: Value, **params: Any) -> Value:
    window, strides, padding = (params[name] for name in ("window_dimensions", "window_strides", "padding"))
    pooled = [
        axis for axis, size in enumerate(window) if (size, strides[axis], *padding[axis]) != (1, 1, 0, 0)
    ]
    others = [axis for axis in layout.long_axes(x.shape) if axis not in pooled]
    if len(others) > 2 or max(*params["base_dilation"], *params["window_dilation"]) > 1:
        raise unsupported("reduce_window of this shape")
    order = [*[None] * (2 - len(others)), *others, *pooled]
    tensor = graph.op(
        "MaxPool",
        layout.dense(graph, x, order),
        kernel_shape=[window[axis] for axis in pooled],
        strides=[strides[axis] for axis in pooled],
        pads=_pads([padding[axis] for axis in pooled]),
    )
    return Value.of(tensor, out, order)


def _pads(pairs: Any) -> list[int]:
    return [int(pair[side]) for side in (0, 1) for pair in pairs]
