"""One frame's measurement and filter update for known faces, in one compiled call."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.estimation import host, pose
from hpe_jax.estimation.compiling import compiled
from hpe_jax.estimation.faces import PADDING_ROW, Faces, pack, unpack
from hpe_jax.estimation.packing import Packing
from hpe_jax.geometry import boxes, landmarks, rotations
from hpe_jax.models.model import Model, load_model
from hpe_jax.tracking import kalman

FILTER = Packing(
    place=(3,),
    rotation=(3, 3),
    rate=(2, 3),
    covariance=(2, 3),
    pace=(2, 3),
    trend=(2, 3),
    residual=(2, 3),
    noise=(2,),
)
_INPUT = Packing(filter=(FILTER.width,), dt=(), box=(4,), rotation=(3, 3))
_OUTPUT = Packing(faces=PADDING_ROW.shape, filter=(FILTER.width,), box=(4,), score=(), overlap=())


class Sighting(NamedTuple):
    """What the net saw where one face was expected."""

    faces: Float[np.ndarray, "row"]  # packed `Faces`, to report
    filter: Float[np.ndarray, "filter"]  # packed, as it would be if this sighting is accepted
    box: Float[np.ndarray, "4"]
    score: float
    overlap: float  # of the box with the expected one


def guide_of(model: Model) -> Model:
    """Following needs landmarks and a confidence. A model without them gives only the rotation."""
    return model if model.spec.landmarks and model.spec.confidence else load_model()


def expected_box(packed: Float[np.ndarray, "filter"], dt: float) -> Float[np.ndarray, "4"]:
    return kalman.box_of(kalman.predict_place(kalman.Filter(**FILTER.unpack(packed)), np.float32(dt)))


def follow(
    model: Model, smooth: bool, frame: np.ndarray, expected: Sequence[tuple[np.ndarray, float, np.ndarray]]
) -> list[Sighting]:
    """Looks for each (packed filter, seconds since its last update, box to crop)."""
    if not expected:
        return []
    inputs = np.stack(
        [_INPUT.row(filter=packed, dt=dt, box=box, rotation=np.nan) for packed, dt, box in expected]
    )
    fields, frames, guide = _INPUT.unpack(inputs), [frame] * len(expected), guide_of(model)
    if guide is not model:
        fields["rotation"][:] = unpack(host.measure_boxes(model, frames, fields["box"])).rotation
    rows = host.run_on_windows(_compiled(guide, smooth), guide.spec, frames, fields["box"], inputs)
    return [Sighting(**_OUTPUT.unpack(row)) for row in rows]


def reposed(faces: Faces, place: Float[Array, "n 3"], rotation: Float[Array, "n 3 3"]) -> Faces:
    """The faces moved, scaled and turned to a filtered place and rotation."""
    measured = kalman.place_of(faces.box)
    middle = faces.landmarks.mean(-2, keepdims=True)
    turned = landmarks.rotate(faces.landmarks - middle, rotations.relative(rotation, faces.rotation)) + middle
    zoom = jnp.exp(place[:, 2] - measured[:, 2])[:, None, None]
    flat = np.array([1, 1, 0], np.float32)
    points = (turned - (measured * flat)[:, None]) * zoom + (place * flat)[:, None]
    return dataclasses.replace(faces, landmarks=points, box=boxes.around(points)).with_rotation(rotation)


@functools.lru_cache(maxsize=8)
def _compiled(model: Model, smooth: bool) -> host.Net:
    return compiled(functools.partial(_follow, model, smooth))


def _follow(model: Model, smooth: bool, windows: Array, inputs: Array) -> Array:
    given = _INPUT.unpack(inputs)
    state, dt = kalman.Filter(**FILTER.unpack(given["filter"])), given["dt"]
    predicted = jax.vmap(kalman.predict)(state, dt).rotation
    faces = pose.measure(model, windows, given["box"], rotations.anchor_angle(predicted), predicted)
    faces = faces.with_rotation(jnp.where(jnp.isnan(given["rotation"]), faces.rotation, given["rotation"]))
    state = jax.vmap(kalman.update)(state, dt, faces.box, faces.rotation, faces.error_deg)
    shown = reposed(faces, state.place, state.rotation) if smooth else faces
    overlap = boxes.iou(boxes.square(faces.box), given["box"])
    outputs = {"box": faces.box, "score": faces.score, "overlap": overlap}
    return _OUTPUT.pack(outputs | {"faces": pack(shown), "filter": FILTER.pack(state._asdict())})
