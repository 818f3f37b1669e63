"""One face from frame to frame: where to look for it next, and what a measurement makes of it."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.arrays import Array
from hpe_jax.estimation import programs
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.packing import Packing
from hpe_jax.geometry import boxes, landmarks, rotations
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.spec import PoseSpec
from hpe_jax.tracking import appearance, kalman

NOBODY = -1
SUDDEN_CHANGE = 0.1  # of the template: more than a face's own motion makes between two frames
_CLEAR_DEG = 7.0  # the expected error up to which a measurement is trusted in full; from behind, half of it
_IN_PLANE = np.array([1, 1, 0], np.float32)


class Estimate(NamedTuple):
    """The filter, and what follows from it. Each array has a leading axis of 1."""

    filter: kalman.Filter
    velocity: Float[Array, "1 3"]  # of the filter's place, a second
    angle: Float[Array, "1"]  # of the next ROI
    smoothed: dict[str, Array]  # the fields of `Faces` that the filter changes
    body: appearance.Body


class Track(NamedTuple):
    id: int  # NOBODY until it is associated
    estimate: Estimate
    face: Faces  # to report, with a leading axis of 1
    seen_s: float
    template: Float[np.ndarray, "cells"]
    first_s: float  # when it got its id
    log_size: float  # of the face, as a running mean in which doubtful measurements count little
    angle: float  # of its ROI, likewise
    change: float = 1.0  # of the template at the last measurement: 0 is none, and 1 an unrelated picture
    drift: float = 1.0  # the changes since `descriptor` was last updated, added up
    descriptor: appearance.Descriptor | None = None  # the mean of the last few
    nearness: float = 0.0  # to where the person of this id was expected, when it was given

    @property
    def place(self) -> Float[np.ndarray, "3"]:
        return self.estimate.filter.place[0]

    @property
    def size(self) -> float:
        return math.exp(self.place[2])

    @property
    def body(self) -> appearance.Body:
        return appearance.Body(*(field[0] for field in self.estimate.body))


def predict(tracks: Sequence[Track], time_s: float, spec: PoseSpec) -> Roi:
    """The ROI in which each track's head is expected.

    Doubtful landmarks, as from behind, take after the crop that they were found in, and would let its size
    and angle run away. So those two change only as fast as the measurements are trusted.
    """
    rois = []
    for track in tracks:
        dt = _trust(track.face) * min(time_s - track.seen_s, kalman.COAST_S)
        step = dt * track.estimate.velocity[0]
        rois.append([*(track.place + step)[:2], math.exp(track.log_size + step[2]), track.angle])
    roi = np.array(rois, np.float32)
    rotation = np.concatenate([track.estimate.filter.rotation for track in tracks])
    return spec.head_roi(Roi(roi[:, :2], roi[:, 2], roi[:, 3]), rotation)


def update(
    track: Track | None, face: Faces, frame: Shaped[np.ndarray, "h w c"], time_s: float, smooth: bool
) -> Track:
    """A track after a measurement.

    Args:
      track: None starts a new one.
      face: the measurement, with a leading axis of 1.
      frame: the pixels that were measured.
      time_s: the frame's time.
      smooth: whether the face to report takes the filter's pose.
    """
    state, dt = (track.estimate.filter, time_s - track.seen_s) if track else (_new_filter(face), 0)
    estimate = compiled_estimate()(state, np.array([dt], np.float32), face.landmarks, face.rotation)
    template = appearance.template(frame, estimate.body.axes[0])
    face = dataclasses.replace(face, **estimate.smoothed) if smooth else face
    log_size, angle = float(estimate.filter.place[0, 2]), float(estimate.angle[0])
    if track is None:
        return Track(NOBODY, estimate, face, time_s, template, time_s, log_size, angle)
    share, change = _trust(face) ** 4, 1 - float(template @ track.template)
    return track._replace(
        estimate=estimate,
        face=face,
        seen_s=time_s,
        template=template,
        log_size=track.log_size + share * (log_size - track.log_size),
        angle=track.angle + share * rotations.wrap(angle - track.angle),
        change=change,
        drift=track.drift + change,
    )


def pose_of(faces: Faces) -> kalman.Pose:
    """What is filtered of a face: its ROI's place, and its rotation."""
    return kalman.Pose.of(Roi.of_landmarks(faces.landmarks, faces.rotation).box, faces.rotation)


def apply_pose(points: Float[Array, "n 68 3"], measured: kalman.Pose, pose: kalman.Pose) -> dict[str, Array]:
    """The fields of `Faces` that change when landmarks move rigidly from their measured pose to another."""
    turn = rotations.relative(pose.rotation, measured.rotation)
    middle = points.mean(-2, keepdims=True)
    points = landmarks.rotate(points - middle, turn) + middle
    zoom = np.e ** (pose.place - measured.place)[:, None, 2:]
    points = (points - _IN_PLANE * measured.place[:, None]) * zoom + _IN_PLANE * pose.place[:, None]
    pitch, yaw, roll = rotations.to_angles(pose.rotation).T
    angles = {"pitch": pitch, "yaw": yaw, "roll": roll}
    return {"landmarks": points, "box": boxes.around(points), "rotation": pose.rotation, **angles}


def joined(parts: Sequence[Faces]) -> Faces:
    """The faces of all the parts, along the first axis."""
    return parts[0] if len(parts) == 1 else jax.tree.map(lambda *fields: np.concatenate(fields), *parts)


@functools.cache
def compiled_estimate() -> Callable[..., Estimate]:
    """`_estimate` for NumPy arrays. One call into XLA costs less than a dozen of NumPy's."""
    face = dataclasses.replace(Faces.padding(1), landmarks=np.eye(landmarks.COUNT, 3, dtype=np.float32)[None])
    example = (_new_filter(face), face.score, face.landmarks, face.rotation)
    inputs, outputs = Packing(example), Packing(jax.eval_shape(_estimate, *example))
    program = programs.program(_packed_estimate, inputs, outputs)

    def run(*arguments: object) -> Estimate:
        return outputs.unpack(np.array(program(inputs.pack(arguments))))  # type: ignore[arg-type]

    run(*example)
    return run


def _packed_estimate(inputs: Packing, outputs: Packing, rows: Array) -> Array:
    return outputs.pack(_estimate(*inputs.unpack(rows)))


def _trust(face: Faces) -> float:
    return min(1.0, _CLEAR_DEG / (2 if face.rotation[0, 2, 2] < 0 else 1) / float(face.error_deg[0]))


def _new_filter(face: Faces) -> kalman.Filter:
    box = Roi.of_landmarks(face.landmarks, face.rotation).box
    return jax.tree.map(lambda field: field[None], kalman.init(box[0], face.rotation[0]))


@jax.jit
def _estimate(
    state: kalman.Filter, dt: Array, points: Float[Array, "1 68 3"], rotation: Float[Array, "1 3 3"]
) -> Estimate:
    state = jax.vmap(kalman.update)(state, dt, Roi.of_landmarks(points, rotation).box, rotation)
    velocity = (kalman.predict(state, kalman.COAST_S).place - state.place) / kalman.COAST_S
    smoothed = apply_pose(points, state.measured, state.pose)
    body = jax.vmap(appearance.locate)(smoothed["landmarks"], state.rotation)
    return Estimate(state, velocity, rotations.anchor_angle(state.rotation), smoothed, body)
