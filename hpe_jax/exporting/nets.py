"""What is exported: the two nets, each with a free batch size, or the whole way from an image to faces."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cv2
import jax
import numpy as np
from jaxtyping import UInt8

from hpe_jax.arrays import Array
from hpe_jax.estimation import traced
from hpe_jax.estimation.estimate import estimate
from hpe_jax.estimation.step import Query, step
from hpe_jax.geometry import boxes, pyramid
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.detector import Detector
from hpe_jax.models.model import Model

TILE = 256  # the side of the exported detector's input
_CROPS_A_PHOTO = 8


class Net(NamedTuple):
    function: Callable[[Array], dict[str, Array]]
    input_name: str
    example: jax.ShapeDtypeStruct  # of the input
    inputs_from: Callable[[UInt8[np.ndarray, "h w 3"]], Iterator[np.ndarray]]  # a photo, as a user would


def pose_net(model: Model) -> Net:
    """From square crops, twice as wide as the faces' boxes, to the first pass of `estimate`."""
    spec, side = model.spec, model.spec.window_shape[0]
    roi = Roi.of_box(np.array([[0.25, 0.25, 0.75, 0.75]], np.float32) * side)
    rim = spec.place_window(roi).rim.item()
    margins = ((rim, rim), (rim, rim), (0, 0))

    def measure(crop: Array) -> dict[str, Array]:
        window = jax.numpy.pad(
            crop[rim : side - rim, rim : side - rim], margins, constant_values=pyramid.MISSING
        )
        faces = step(model, window[None], Query.of(roi)).faces
        return {name: getattr(faces, name)[0] for name in _fields(model)}

    def crops(photo: np.ndarray) -> Iterator[np.ndarray]:
        for box in estimate(photo, model=model).box[:_CROPS_A_PHOTO]:
            width = round(2 * float(boxes.side(box)))
            square = cv2.warpAffine(photo, np.c_[np.eye(2), width / 2 - boxes.centre(box)], (width, width))
            yield pyramid.reduce(_fitted(square, side, side), 0, spec.colour)[None]

    return Net(jax.vmap(measure), "crops", _batch_of(*spec.window_shape), crops)


def detector_net(model: Model) -> Net:
    """From grey tiles to a score and a box for each cell."""

    net: Any = Detector(model.detector.spec)

    def search(tile: Array) -> dict[str, Array]:
        logits, box = net.apply(model.detector.variables, tile[None])
        return {"score": jax.nn.sigmoid(logits[..., 0]).ravel(), "box": box.reshape(-1, 4)}

    def tiles(photo: np.ndarray) -> Iterator[np.ndarray]:
        for level in range(3):
            small = _fitted(photo, TILE >> level, TILE >> level)
            yield pyramid.reduce(_fitted(small, TILE, TILE, enlarge=False), 0)[None]

    return Net(jax.vmap(search), "tiles", _batch_of(TILE, TILE, 1), tiles)


def whole_image(model: Model, width: int, height: int, max_faces: int, unrolled: bool = False) -> Net:
    """From an RGB image to what `estimate` gives under `jit`. If `unrolled`, it has no loop or branch."""

    def find(image: Array) -> dict[str, Array]:
        faces = traced.find_faces(model, image, max_faces, unrolled=unrolled)
        return {name: getattr(faces, name) for name in {"valid", "score", "box", *_fields(model)}}

    def images(photo: np.ndarray) -> Iterator[np.ndarray]:
        yield _fitted(photo, width, height)

    return Net(find, "image", jax.ShapeDtypeStruct((height, width, 3), np.uint8), images)


def as_jax(net: Net) -> bytes:
    """The net as a serialised `jax.export` function."""
    exported = jax.export.export(jax.jit(net.function), platforms=("cpu", "cuda", "tpu"))(net.example)
    return bytes(exported.serialize())


def _fields(model: Model) -> list[str]:
    """Those of `Faces` that the pose net has heads for."""
    optional = ["landmarks"] * model.spec.landmarks + ["score", "error_deg"] * model.spec.confidence
    return ["rotation", "pitch", "yaw", "roll", *optional]


def _batch_of(*shape: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), *shape), np.float32)


def _fitted(photo: np.ndarray, width: int, height: int, enlarge: bool = True) -> np.ndarray:
    """The photo, scaled to fit the top left of a black image."""
    scale = min(width / photo.shape[1], height / photo.shape[0], np.inf if enlarge else 1)
    columns, rows = (max(1, round(scale * side)) for side in photo.shape[1::-1])
    image = np.zeros((height, width, 3), np.uint8)
    image[:rows, :columns] = cv2.resize(photo, (columns, rows), interpolation=cv2.INTER_AREA)
    return image
