"""An ONNX graph under construction. It folds constants, shares repeated nodes and drops unused ones."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSET = 21
_IR_VERSION = 10  # the oldest that has this opset
_MAX_EXPANDED = 4096  # a constant that would be repeated to more values stays small in the file

Size = Any  # an int, or a multiple of JAX's symbolic batch size
Shape = Sequence[Size]


class Node(NamedTuple):
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


class Port(NamedTuple):
    """An input or output of a graph."""

    name: str
    dtype: np.dtype
    shape: Shape


class Graph:
    """Tensors are known by their names. A loop's body is a graph of its own, which may read its parent's."""

    def __init__(self, parent: "Graph | None" = None) -> None:
        self.constants: dict[str, np.ndarray] = parent.constants if parent else {}
        self.producers: dict[str, Node] = parent.producers if parent else {}
        self.batch: tuple[Size, str] = parent.batch if parent else (None, "")  # and the tensor that holds it
        self._numbers: Iterable[int] = parent._numbers if parent else itertools.count()
        self._by_content: dict[Any, str] = parent._by_content if parent else {}
        self._nodes: dict[Any, Node] = {}

    def new_name(self) -> str:
        return f"t{next(iter(self._numbers))}"

    def constant(self, values: Any, dtype: Any = None) -> str:
        array = np.array(values, dtype, order="C")
        name = self._by_content.setdefault((array.dtype, array.shape, array.tobytes()), self.new_name())
        self.constants[name] = array
        return name

    def integers(self, values: Shape) -> str:
        """A list of int64, in which the batch size may appear."""
        if all(map(is_static, values)):
            return self.constant(values, np.int64)
        size, tensor = self.batch
        parts = [
            self.integers([value])
            if is_static(value)
            else self.op("Mul", tensor, self.integers([value // size]))
            for value in values
        ]
        return self.op("Concat", *parts, axis=0)

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(op, 1, *inputs, **attributes)[0]

    def ops(self, op: str, count: int, *inputs: str, **attributes: Any) -> tuple[str, ...]:
        """Adds a node with `count` outputs, unless they are known already."""
        node = Node(op, inputs, tuple(self.new_name() for _ in range(count)), attributes)
        if any(isinstance(value, onnx.GraphProto) for value in attributes.values()):
            self._nodes[node.outputs] = node
            return node.outputs
        if all(name in self.constants for name in inputs) and not self._inflates(node):
            evaluator = ReferenceEvaluator(_proto(node), opsets={"": OPSET})
            with np.errstate(all="ignore"):
                results = evaluator.run(None, {name: self.constants[name] for name in inputs})
            return tuple(map(self.constant, results))
        node = self._nodes.setdefault((op, inputs, repr(attributes)), node)
        self.producers[node.outputs[0]] = node
        return node.outputs

    def to_proto(self, inputs: Sequence[Port], outputs: Sequence[tuple[str, Port]]) -> onnx.GraphProto:
        """The nodes that the outputs need. Each output is a tensor, and the port by which it leaves."""
        nodes = [helper.make_node("Identity", [tensor], [port.name]) for tensor, port in outputs]
        needed = {tensor for tensor, _ in outputs}
        for node in reversed(self._nodes.values()):
            if needed.intersection(node.outputs):
                nodes.append(_proto(node))
                needed.update(reads(nodes[-1]))
        # Each graph holds its own constants, as runtimes repack only the weights that they find there.
        own = {name: self.new_name() for name in sorted(needed.intersection(self.constants))}
        for proto in nodes:
            proto.input[:] = [own.get(name, name) for name in proto.input]
        weights = [numpy_helper.from_array(self.constants[name], alias) for name, alias in own.items()]
        ports = list(map(_value_info, inputs)), [_value_info(port) for _, port in outputs]
        return helper.make_graph(nodes[::-1], self.new_name(), *ports, weights)

    def _inflates(self, node: Node) -> bool:
        return node.op == "Expand" and self.constants[node.inputs[1]].prod() > _MAX_EXPANDED


def is_static(size: Size) -> bool:
    return isinstance(size, int | np.integer)


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="hpe-jax")


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def reads(node: onnx.NodeProto) -> set[str]:
    """The tensors that a node takes, and those that its subgraphs read from outside."""
    return set(node.input).union(*map(captures, subgraphs(node))) - {""}


def captures(graph: onnx.GraphProto) -> set[str]:
    """The tensors that a subgraph reads from the graphs round it."""
    own = {value.name for value in (*graph.input, *graph.initializer)}
    return set().union(*map(reads, graph.node)) - own.union(*(node.output for node in graph.node))


def _proto(node: Node) -> onnx.NodeProto:
    return helper.make_node(
        node.op, node.inputs, node.outputs, f"{node.op}_{node.outputs[0]}", **node.attributes
    )


def _value_info(port: Port) -> onnx.ValueInfoProto:
    shape = [int(size) if is_static(size) else str(size) for size in port.shape]
    return helper.make_tensor_value_info(port.name, helper.np_dtype_to_tensor_dtype(port.dtype), shape)
