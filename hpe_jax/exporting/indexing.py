"""Rules that move values about: reshaping, slicing, joining, gathering and sorting."""

import itertools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from hpe_jax.exporting import layout
from hpe_jax.exporting.graph import Graph
from hpe_jax.exporting.layout import Value
from hpe_jax.exporting.translate import call, cast, rule, unsupported

_TO_THE_END = 2**62


@rule("stop_gradient", "copy", "name")
def _identity(graph: Graph, out: Any, x: Value, **_: Any) -> Value:
    return x


@rule("optimization_barrier", "device_put")
def _identities(graph: Graph, outs: Any, *values: Value, **_: Any) -> list[Value]:
    return list(values)


@rule("broadcast_in_dim")
def _broadcast(graph: Graph, out: Any, x: Value, *, broadcast_dimensions: Any, **_: Any) -> Value:
    return x.renumbered(broadcast_dimensions, out)


@rule("transpose")
def _transpose(graph: Graph, out: Any, x: Value, *, permutation: Any) -> Value:
    return x.renumbered(np.argsort(permutation).tolist(), out)


@rule("reshape", "squeeze")
def _reshape(graph: Graph, out: Any, x: Value, **params: Any) -> Value:
    if "new_sizes" in params and params["dimensions"] is not None:
        x = call(graph, lambda x: x.transpose(params["dimensions"]), x)
    before, after = layout.long_axes(x.shape), layout.long_axes(out.shape)
    if not x.axes or [x.shape[axis] for axis in before] == [out.shape[axis] for axis in after]:
        return x.renumbered(dict(zip(before, after, strict=False)), out)
    return Value.of(layout.reshaped(graph, layout.dense(graph, x, before), out.shape), out)


@rule("iota")
def _iota(graph: Graph, out: Any, *, dimension: int, **_: Any) -> Value:
    start, step = (graph.constant(number, np.int64) for number in (0, 1))
    stop = layout.reshaped(graph, graph.integers([out.shape[dimension]]), [])
    return Value.of(cast(graph, graph.op("Range", start, stop, step), out.dtype), out, [dimension])


@rule("dim_as_value")
def _size(graph: Graph, out: Any, *, dim: Any) -> Value:
    return Value.of(cast(graph, graph.integers([dim]), out.dtype), out, [None])


@rule("slice")
def _slice(
    graph: Graph, out: Any, x: Value, *, start_indices: Any, limit_indices: Any, strides: Any
) -> Value:
    cut = [axis for axis in x.axes if out.shape[axis] != x.shape[axis]]
    if not cut:
        return Value.of(x.tensor, out, x.layout)
    columns = [
        (start_indices[a], limit_indices[a], x.layout.index(a), strides[a] if strides else 1) for a in cut
    ]
    return Value.of(
        graph.op("Slice", x.tensor, *map(graph.integers, zip(*columns, strict=True))), out, x.layout
    )


@rule("split")
def _split(graph: Graph, outs: Any, x: Value, *, sizes: Any, axis: int) -> list[Value]:
    spans = list(itertools.pairwise([0, *itertools.accumulate(sizes)]))
    return call(graph, lambda x: [lax.slice_in_dim(x, *span, axis=axis) for span in spans], x)


@rule("unstack")
def _unstack(graph: Graph, outs: Any, x: Value, *, axis: int) -> list[Value]:
    return call(graph, lambda x: [lax.index_in_dim(x, index, axis, False) for index in range(len(outs))], x)


@rule("concatenate")
def _concatenate(graph: Graph, out: Any, *parts: Value, dimension: int) -> Value:
    filled = [part for part in parts if part.shape[dimension] != 0]
    if len(filled) < 2:
        return (filled or parts)[0]
    shared = layout.shared_layout(filled, [dimension])
    tensors = [layout.dense(graph, part, shared) for part in filled]
    return Value.of(graph.op("Concat", *tensors, axis=shared.index(dimension)), out, shared)


@rule("stack")
def _stack(graph: Graph, out: Any, *parts: Value, axis: int) -> Value:
    return call(
        graph, lambda *parts: lax.concatenate([lax.expand_dims(p, [axis]) for p in parts], axis), *parts
    )


@rule("tile")
def _tile(graph: Graph, out: Any, x: Value, *, reps: Any) -> Value:
    return Value.of(graph.op("Tile", layout.dense(graph, x), graph.integers(reps)), out)


@rule("pad")
def _pad(graph: Graph, out: Any, x: Value, fill: Value, *, padding_config: Any) -> Value:
    if any(between for _, _, between in padding_config):
        raise unsupported("interior padding")
    padded = [axis for axis, widths in enumerate(padding_config) if any(widths)]
    if not padded:
        return x
    shared = layout.shared_layout([x], padded)
    pads = [0 if axis is None else padding_config[axis][side] for side in (0, 1) for axis in shared]
    tensors = layout.dense(graph, x, shared), graph.integers(pads), layout.dense(graph, fill)
    return Value.of(graph.op("Pad", *tensors), out, shared)


@rule("rev")
def _reverse(graph: Graph, out: Any, x: Value, *, dimensions: Any) -> Value:
    tensor = x.tensor
    for axis in set(dimensions).intersection(x.axes):
        backwards = [-1], [-_TO_THE_END], [x.layout.index(axis)], [-1]
        tensor = graph.op("Slice", tensor, *map(graph.integers, backwards))
    return x._replace(tensor=tensor)


@rule("dynamic_slice")
def _dynamic_slice(graph: Graph, out: Any, x: Value, *starts: Value, slice_sizes: Any) -> Value:
    moving = tuple(axis for axis, size in enumerate(slice_sizes) if size != x.shape[axis])
    numbers = lax.GatherDimensionNumbers(tuple(range(len(x.shape))), (), moving)

    def as_gather(x: Any, *starts: Any) -> Any:
        return lax.gather(x, jnp.stack([starts[axis] for axis in moving]), numbers, slice_sizes, mode="clip")

    return call(graph, as_gather, x, *starts) if moving else x


@rule("dynamic_update_slice")
def _update_slice(graph: Graph, out: Any, x: Value, update: Value, *starts: Value) -> Value:
    if not all(start.tensor in graph.constants for start in starts):
        raise unsupported("dynamic_update_slice at a computed place")

    def spliced(x: Any, update: Any, axis: int = 0) -> Any:
        if axis == x.ndim:
            return update
        start = min(max(graph.constants[starts[axis].tensor].item(), 0), x.shape[axis] - update.shape[axis])
        before, middle, after = jnp.split(x, [start, start + update.shape[axis]], axis)
        return lax.concatenate([before, spliced(middle, update, axis + 1), after], axis)

    return call(graph, spliced, x, update)


@rule("gather")
def _gather(graph: Graph, out: Any, x: Value, starts: Value, **params: Any) -> Value:
    """Any gather, as one that picks rows by a flat index. A row holds the axes that are taken whole."""
    numbers, lengths = params["dimension_numbers"], params["slice_sizes"]
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    sliced = [axis for axis in range(len(x.shape)) if axis not in dropped]
    listed = [axis for axis in range(len(out.shape)) if axis not in numbers.offset_dims]
    # For each of the operand's axes that has one, the result's axis that runs along it.
    along = dict(zip(sliced, numbers.offset_dims, strict=True))
    paired = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    along |= {axis: listed[index] for axis, index in paired}
    whole = [axis for axis in sliced if lengths[axis] == x.shape[axis]]
    addressed = [axis for axis in range(len(x.shape)) if axis not in whole]
    shape = [1 if axis in [along[a] for a in whole] else size for axis, size in enumerate(out.shape)]

    def flat_index(starts: Any) -> tuple[Any, Any]:
        index, inside, stride = jnp.zeros(shape, np.int32), jnp.ones(shape, bool), 1
        for axis in reversed(addressed):
            if axis in along:
                index += stride * lax.broadcasted_iota(np.int32, shape, along[axis])
            if axis in numbers.start_index_map:
                start = starts[..., numbers.start_index_map.index(axis)].astype(np.int32)
                start = lax.broadcast_in_dim(start, shape, listed)
                clipped = start.clip(0, x.shape[axis] - lengths[axis])
                index, inside = index + stride * clipped, inside & (start == clipped)
            stride *= x.shape[axis]
        return index, inside

    index, inside = call(graph, flat_index, starts)
    row = [axis for axis in whole if axis in x.axes]
    rows = [math.prod(x.shape[axis] for axis in addressed), *(x.shape[axis] for axis in row)]
    table = layout.reshaped(graph, layout.dense(graph, x, addressed + row), rows)
    picked = Value.of(_rows(graph, table, index, len(row)), out, [*index.layout, *(along[a] for a in row)])
    if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return picked
    return call(graph, lambda inside, picked: jnp.where(inside, picked, params["fill_value"]), inside, picked)


def _rows(graph: Graph, table: str, index: Value, row_rank: int) -> str:
    if row_rank:
        return graph.op("Gather", table, index.tensor)
    flat = graph.op(
        "GatherElements", table, layout.reshaped(graph, index.tensor, [-1])
    )  # several times faster
    return layout.reshaped(graph, flat, layout.sizes(index, index.layout))


@rule("top_k")
def _top_k(graph: Graph, outs: Any, x: Value, *, k: int, axis: int = -1, **_: Any) -> list[Value]:
    values, order = graph.ops("TopK", 2, layout.dense(graph, x), graph.integers([k]), axis=axis)
    return [Value.of(values, outs[0]), Value.of(cast(graph, order, outs[1].dtype), outs[1])]


@rule("sort")
def _sort(
    graph: Graph, outs: Any, *operands: Value, dimension: int, num_keys: int, **_params: Any
) -> list[Value]:
    if num_keys > 1:
        raise unsupported("sort by several keys")
    tensors = [layout.dense(graph, value) for value in operands]
    keys = cast(graph, tensors[0], np.int32) if outs[0].dtype == bool else tensors[0]
    count = graph.integers([outs[0].shape[dimension]])
    _, order = graph.ops("TopK", 2, keys, count, axis=dimension, largest=0)  # which is stable
    ordered = [graph.op("GatherElements", tensor, order, axis=dimension) for tensor in tensors]
    return list(map(Value.of, ordered, outs))
