"""A model's two nets as ONNX or as serialised `jax.export`, each with a free batch size."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from hpe_jax.arrays import Array
from hpe_jax.estimation import pose
from hpe_jax.geometry import warp
from hpe_jax.models.detector import detect_cells
from hpe_jax.models.model import Model

TILE = 256  # the side of the exported detector's input
_ONNX_OPSET = 21


class Net(NamedTuple):
    """A function of one input, without its batch axis."""

    function: Callable[[Array], dict[str, Array]]
    input_name: str
    input_shape: tuple[int, ...]


def pose_net(model: Model) -> Net:
    """From a square crop, twice as wide as the face's box, to what `estimate` gives at its first look."""
    spec = model.spec
    box = np.array([[0.5, 0.5, 1.5, 1.5]], np.float32) * spec.crop_size
    rim = warp.unused_rim(box, warp.place_window(box, spec.crop_size), spec.crop_size).item()
    read = np.zeros(spec.window_shape, np.float32)
    read[rim : len(read) - rim, rim : len(read) - rim] = 1
    names = ["rotation", "pitch", "yaw", "roll", *["landmarks"] * spec.landmarks]
    names += ["score", "error_deg"] * spec.confidence

    def measure(crop: Array) -> dict[str, Array]:
        faces = pose.measure(model, (crop * read)[None], box)
        return {name: getattr(faces, name)[0] for name in names}

    return Net(measure, "crops", spec.window_shape)


def detector_net(model: Model) -> Net:
    """From a grey tile to a score and a box for each cell."""

    def detect(tile: Array) -> dict[str, Array]:
        logit, box = detect_cells(model.detector.variables, tile)
        return {"score": jax.nn.sigmoid(logit).ravel(), "box": box.reshape(-1, 4)}

    return Net(detect, "tiles", (TILE, TILE, 1))


def as_jax(net: Net) -> bytes:
    batch = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *net.input_shape), np.float32)
    exported = jax.export.export(jax.jit(jax.vmap(net.function)), platforms=("cpu", "cuda", "tpu"))(batch)
    return bytes(exported.serialize())


