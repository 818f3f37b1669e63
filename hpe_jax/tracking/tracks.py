"""One face from frame to frame: where to look for it next, and what a measurement makes of it."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Shaped

from hpe_jax.arrays import Array
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, landmarks, rotations
from hpe_jax.geometry.roi import Roi
from hpe_jax.tracking import appearance, kalman

NOBODY = -1
SUDDEN_CHANGE = 0.1  # of the template: more than a face's own motion makes between two frames
_IN_PLANE = np.array([1, 1, 0], np.float32)


class Track(NamedTuple):
    id: int  # NOBODY until it is associated
    filter: kalman.Filter
    place: Float[np.ndarray, "3"]  # the filter's, which stays on the device
    velocity: Float[np.ndarray, "3"]  # of the place, a second
    angle: float  # of the next ROI
    face: Faces  # to report, with a leading axis of 1
    seen_s: float
    points: appearance.Points
    template: Float[np.ndarray, "cells"]
    change: float  # of the template at the last measurement, from 0 for none; 1 is an unrelated picture
    drift: float  # the changes since `descriptor` was taken, added up
    descriptor: appearance.Descriptor | None = None

    @property
    def size(self) -> float:
        return math.exp(self.place[2])


def predict(tracks: Sequence[Track], time_s: float) -> Roi:
    """The ROI in which each track's face is expected."""
    places = np.array([t.place + t.velocity * min(time_s - t.seen_s, kalman.COAST_S) for t in tracks])
    return Roi(places[:, :2], np.exp(places[:, 2]), np.array([track.angle for track in tracks], np.float32))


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
    if track is None:
        state, dt = kalman.init(*_box_and_rotation(face.landmarks[0], face.rotation[0])), 0.0
    else:
        state, dt = track.filter, float(time_s - track.seen_s)
    state, outputs = _filtered(state, dt, face.landmarks, face.rotation)
    place, velocity, angle, moved, points = jax.tree.map(np.asarray, outputs)
    if smooth:
        face = dataclasses.replace(face, **moved)
    template = appearance.template(frame, points)
    started = Track(NOBODY, state, place, velocity, float(angle), face, time_s, points, template, 1.0, 1.0)
    if track is None:
        return started
    change = 1 - float(template @ track.template)
    return started._replace(
        id=track.id, change=change, drift=track.drift + change, descriptor=track.descriptor
    )


@functools.cache
def warm_up() -> None:
    """Compiles what `update` runs, so that the first face to come does not wait for it."""
    face = dataclasses.replace(Faces.padding(1), landmarks=np.eye(landmarks.COUNT, 3, dtype=np.float32)[None])
    frame = np.zeros((1, 1, 1), np.uint8)
    update(update(None, face, frame, 0.0, True), face, frame, 0.0, True)


def pose_of(points: Float[Array, "*batch 68 3"], rotation: Float[Array, "*batch 3 3"]) -> kalman.Pose:
    """What is filtered of a face: its ROI's place, and its rotation."""
    return kalman.Pose.of(*_box_and_rotation(points, rotation))


def apply_pose(faces: Faces, measured: kalman.Pose, pose: kalman.Pose) -> Faces:
    """The faces moved, scaled and turned rigidly from their measured pose to another."""
    return dataclasses.replace(faces, **_moved_fields(faces.landmarks, measured, pose))


def joined(parts: Sequence[Faces]) -> Faces:
    """The faces of all the parts, along the first axis."""
    if len(parts) == 1:
        return parts[0]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *parts)


def _box_and_rotation(points: Array, rotation: Array) -> tuple[Array, Array]:
    return Roi.of_landmarks(points, rotation).box, rotation


def _moved_fields(
    points: Float[Array, "n 68 3"], measured: kalman.Pose, pose: kalman.Pose
) -> dict[str, Array]:
    turn = rotations.relative(pose.rotation, measured.rotation)
    middle = points.mean(-2, keepdims=True)
    points = landmarks.rotate(points - middle, turn) + middle
    zoom = np.e ** (pose.place - measured.place)[:, None, 2:]
    points = (points - _IN_PLANE * measured.place[:, None]) * zoom + _IN_PLANE * pose.place[:, None]
    pitch, yaw, roll = rotations.to_angles(pose.rotation).T
    angles = {"pitch": pitch, "yaw": yaw, "roll": roll}
    return {"landmarks": points, "box": boxes.around(points), "rotation": pose.rotation, **angles}


@jax.jit
def _filtered(
    state: kalman.Filter, dt: Array, points: Float[Array, "1 68 3"], rotation: Float[Array, "1 3 3"]
) -> tuple[kalman.Filter, tuple]:
    """All of a track's arithmetic in one call, which costs less than a dozen of NumPy's."""
    state = kalman.update(state, dt, *_box_and_rotation(points[0], rotation[0]))
    velocity = (kalman.predict(state, kalman.COAST_S).place - state.place) / kalman.COAST_S
    moved = _moved_fields(points, state.measured.at(None), state.pose.at(None))
    body = appearance.locate(moved["landmarks"][0], state.rotation)
    return state, (state.place, velocity, rotations.anchor_angle(state.rotation), moved, body)
