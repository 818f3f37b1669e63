"""JAX's arrays as ONNX tensors whose axes may lie in another order, or be left out where values repeat.

Transposing and broadcasting only change that bookkeeping. So the channels stay first from one convolution
to the next, as ONNX wants them, though JAX has them last.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hpe_jax.exporting.graph import Graph, Shape, is_static

Layout = tuple[int | None, ...]  # for each of a tensor's axes, the array's axis; None for one of size 1
_SMALL = 16  # values, for which one more node costs more than any layout


class Value(NamedTuple):
    tensor: str
    layout: Layout
    shape: tuple[Any, ...]  # the array's. Along an axis that the layout lacks, its values repeat
    dtype: np.dtype

    @classmethod
    def of(cls, tensor: str, array: Any, layout: Iterable[int | None] | None = None) -> "Value":
        """The value with the shape and dtype of `array`. By default its tensor is laid out as it is."""
        layout = range(len(array.shape)) if layout is None else layout
        return cls(tensor, _without_units(layout, array.shape), tuple(array.shape), np.dtype(array.dtype))

    @property
    def axes(self) -> list[int]:
        """The array's axes that the tensor holds, in its order."""
        return [axis for axis in self.layout if axis is not None]

    def renumbered(self, new_axis: Any, array: Any) -> "Value":
        """The same tensor as another array, in which each axis is `new_axis[axis]`."""
        return Value.of(
            self.tensor, array, (None if axis is None else new_axis[axis] for axis in self.layout)
        )


def stored(dtype: Any) -> np.dtype:
    """Runtimes have few kernels for uint32, which JAX uses only for indices."""
    return np.dtype(np.int32 if dtype == np.uint32 else dtype)


def constant(graph: Graph, values: Any, array: Any) -> Value:
    """A constant, stored without the axes along which it repeats."""
    values = np.asarray(values).astype(stored(array.dtype))
    for axis in range(values.ndim):
        if values.size and (values == (first := values.take([0], axis))).all():
            values = first
    return Value.of(graph.constant(values), array, _without_units(range(values.ndim), values.shape))


def shared_layout(values: Sequence[Value], axes: Iterable[int] = ()) -> Layout:
    """A layout with room for these axes and all that the values hold: the largest value's, if it has."""
    needed = set(axes).union(*(value.axes for value in values))
    largest = max(values, key=lambda value: _count(sizes(value, value.layout)))
    if not needed <= set(largest.axes):
        return tuple(sorted(needed))
    if _count(sizes(largest, largest.layout)) <= _SMALL:
        return largest.layout
    # ONNX Runtime broadcasts one run of the last axis at a time, which is very slow if that has size 1.
    return largest.layout[: largest.layout.index(largest.axes[-1]) + 1]


def sizes(value: Value, layout: Iterable[int | None]) -> list[Any]:
    """The shape of the value's tensor once placed in a layout."""
    return [value.shape[axis] if axis in value.axes else 1 for axis in layout]  # type: ignore[index]


def broadcast(graph: Graph, values: Sequence[Value]) -> tuple[list[str], Layout]:
    """The tensors for an operator that broadcasts, and the layout of its result."""
    shared = shared_layout(values)
    tensors, rank = [], 0
    for value in values:
        fits = _from_first_axis(value.layout) == _from_first_axis(
            a if a in value.axes else None for a in shared
        )
        tensors.append(value.tensor if fits else placed(graph, value, shared))
        rank = max(rank, len(value.layout if fits else shared))
    padded = (None,) * rank + shared
    return tensors, padded[len(padded) - rank :]


def placed(graph: Graph, value: Value, layout: Iterable[int | None]) -> str:
    """The tensor in a layout, with size 1 where its values repeat."""
    layout, tensor, now = tuple(layout), value.tensor, value.layout
    if (order := [axis for axis in layout if axis in value.axes]) != value.axes:
        # Each axis of size 1 stays where it is.
        moved = iter(order)
        now = tuple(None if axis is None else next(moved) for axis in value.layout)
        permutation = [index if axis is None else value.layout.index(axis) for index, axis in enumerate(now)]
        tensor = graph.op("Transpose", tensor, perm=permutation)
    wanted = sizes(value, layout)
    return tensor if sizes(value, now) == wanted else reshaped(graph, tensor, wanted)


def dense(graph: Graph, value: Value, layout: Iterable[int | None] | None = None) -> str:
    """The tensor in a layout, by default the array's own, and at full size along each axis of it."""
    layout = tuple(range(len(value.shape)) if layout is None else layout)
    tensor, full = placed(graph, value, layout), [1 if axis is None else value.shape[axis] for axis in layout]
    return tensor if full == sizes(value, layout) else graph.op("Expand", tensor, graph.integers(full))


def reshaped(graph: Graph, tensor: str, shape: Shape) -> str:
    if (source := graph.producers.get(tensor)) and source.op == "Reshape":
        tensor = source.inputs[0]
    if sum(not is_static(size) for size in shape) == 1:
        shape = [size if is_static(size) else -1 for size in shape]
    return graph.op("Reshape", tensor, graph.integers(shape), allowzero=int(0 in shape))


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, size in enumerate(shape) if size != 1]


def _from_first_axis(layout: Iterable[int | None]) -> Layout:
    return tuple(itertools.dropwhile(lambda axis: axis is None, layout))


def _without_units(layout: Iterable[int | None], shape: Shape) -> Layout:
    return tuple(None if axis is None or shape[axis] == 1 else axis for axis in layout)


def _count(shape: Shape) -> int:
    return math.prod(size if is_static(size) else 2 for size in shape)
