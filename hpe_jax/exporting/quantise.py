"""Eight-bit models, through ONNX Runtime's static quantiser.

That calibrates only the top of a graph, and the pose net lies inside loops. So each subgraph is quantised
as a model of its own, on the inputs that reach it while the whole one runs.
"""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime import quantization

from hpe_jax.exporting.graph import as_model, captures, reads, subgraphs

Feed = dict[str, np.ndarray]
Feeds = Callable[[], Iterable[Feed]]  # read once for each subgraph, so that they need not fit in memory


def quantise(model: onnx.ModelProto, feeds: Feeds) -> None:
    """Quantises a model's convolutions in place, with the ranges that they meet on these inputs."""
    _quantise(model.graph, feeds)


def _quantise(graph: onnx.GraphProto, feeds: Feeds) -> None:
    original = onnx.GraphProto()
    original.CopyFrom(graph)
    for node in graph.node:
        for inner in filter(_convolves, subgraphs(node)):
            _quantise(inner, lambda node=node, inner=inner: _entering(original, node, inner, feeds()))  # type: ignore[misc]
    if not (layers := _layers(graph)):
        return
    first = next(stream := iter(feeds()))
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            _standalone(graph, first),
            path := Path(folder) / "quantised.onnx",
            _Reader(itertools.chain([first], stream)),
            op_types_to_quantize=["Conv", "Relu", "Add", "Gemm"],
            nodes_to_quantize=layers,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # seven-bit weights, whose sums cannot saturate on a CPU without VNNI
        )
        quantised = onnx.load(path).graph
    for field in ("node", "initializer"):
        graph.ClearField(field)
        getattr(graph, field).extend(getattr(quantised, field))


def _layers(graph: onnx.GraphProto) -> list[str]:
    """The convolutions, and the activations and residual sums that join them."""
    names: list[str] = []
    inside: set[str] = set()
    for node in graph.node:
        if node.op_type == "Conv" or (node.op_type in ("Relu", "Add") and inside.issuperset(node.input)):
            names.append(node.name)
            inside.update(node.output)
    return names


def _convolves(graph: onnx.GraphProto) -> bool:
    return any(node.op_type == "Conv" or any(map(_convolves, subgraphs(node))) for node in graph.node)


def _entering(
    graph: onnx.GraphProto, node: onnx.NodeProto, inner: onnx.GraphProto, feeds: Iterable[Feed]
) -> Iterator[Feed]:
    """What a Loop's body is given at each turn, or what an If's branch would be given.

    A branch counts as always taken, or the net that repeats a pass would see few faces, or none.
    """
    wanted, outside = sorted(reads(node)), captures(inner)
    run_graph, run_inner = _runner(graph, wanted), _runner(inner, [port.name for port in inner.output])
    for feed in feeds:
        values: dict[str, Any] = dict(zip(wanted, run_graph(feed), strict=True))
        captured = {name: values[name] for name in outside}
        if node.op_type == "If":
            yield captured
            continue
        limit, *state = (values.get(name, np.inf) for name in node.input)  # the state opens with a flag
        for count in itertools.count():
            if count >= limit or not state[0]:
                break
            given = captured | {
                p.name: v for p, v in zip(inner.input, [np.array(count), *state], strict=True)
            }
            yield given
            state = run_inner(given)[: len(state)]


def _runner(graph: onnx.GraphProto, outputs: list[str]) -> Callable[[Feed], list[np.ndarray]]:
    """A function from a graph's inputs and captures to any of its tensors."""
    sessions: list[onnxruntime.InferenceSession] = []

    def run(feed: Feed) -> list[np.ndarray]:
        if not sessions:
            model = _standalone(graph, feed)
            model.graph.ClearField("output")
            model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
            sessions.append(onnxruntime.InferenceSession(model.SerializeToString()))
        return sessions[0].run(None, feed)

    return run


def _standalone(graph: onnx.GraphProto, feed: Feed) -> onnx.ModelProto:
    """A copy of the graph as a model, with an input for each tensor that it reads from outside."""
    model = as_model(graph)
    for name in sorted(captures(graph)):
        dtype = helper.np_dtype_to_tensor_dtype(feed[name].dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, dtype, feed[name].shape))
    return model


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterator[Feed]) -> None:
        self._feeds = feeds

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)
