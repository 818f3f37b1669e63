"""Steep views, which photo collections lack, made by tilting photos about the camera's x axis.

A head mesh fitted to a face's landmarks gives the photo a depth map. Under a tilt each column of
pixels stays in its column, so the new view is a one-dimensional resampling with occlusion.
"""

from pathlib import Path

import cv2
import numpy as np

from hpe_jax.geometry import boxes, landmarks, rotations
from hpe_jax.training.face_windows import Record, Records

_TILT_RANGE = (10, 52)  # degrees, up or down
_BACKDROP = 1.5  # how far behind the landmarks hair and background lie, in landmark radii


def tilted_records(faces: Records, mesh_path: Path, copies: int = 2) -> Records:
    """`copies` tilted views of each face. The faces need rotations and 3D landmarks."""
    with np.load(mesh_path) as file:
        mesh = HeadMesh(file["vertices_mm"], file["landmark_vertices"])

    def make(index: int) -> Record:
        angle = np.random.default_rng(index).uniform(*_TILT_RANGE) * (-1) ** index
        return tilt(faces[index // copies], mesh, angle)

    return Records(f"tilted {faces.key} {mesh.vertices.sum()} {copies}", copies * len(faces), make)


class HeadMesh:
    """A neutral head, in the head's frame, that bends to a face's landmarks."""

    def __init__(self, vertices: np.ndarray, landmark_vertices: np.ndarray) -> None:
        marks = vertices[landmark_vertices]
        self.vertices = ((vertices - marks.mean(0)) / landmarks.radius(marks)).astype(np.float32)
        self._marks = landmark_vertices
        distances = np.linalg.norm(self.vertices[:, None] - self.vertices[landmark_vertices], axis=-1)
        pull = np.exp(-((distances / 0.3) ** 2))
        self._pull = pull / (pull.sum(-1, keepdims=True) + 0.02)

    def fitted(self, points: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        posed = landmarks.radius(points) * self.vertices @ rotation.T + points.mean(0)
        return posed + self._pull @ (points - posed[self._marks])


def tilt(face: Record, mesh: HeadMesh, angle: float) -> Record:
    """The face turned by `Rx(angle)` about its landmarks' centroid."""
    window, points = face["window"], face["landmarks"]
    if not (np.isfinite(points).all() and np.isfinite(face["rotation"]).all()):
        raise ValueError("Tilted views need a rotation and 3D landmarks for every face: set data.tilted=0.")
    size, pivot, turn = len(window), points.mean(0), rotations.about_axis(0, np.float32(angle))
    backdrop = pivot[2] + _BACKDROP * landmarks.radius(points)
    depth = _depth_map(mesh.fitted(points, face["rotation"]), size, backdrop)

    rows = np.arange(-size, 2 * size, dtype=np.float32)
    depth = np.pad(depth, ((size, size), (0, 0)), constant_values=backdrop).T
    moved = turn[1, 1] * (rows - pivot[1]) + turn[1, 2] * (depth - pivot[2]) + pivot[1]
    # Going from the end that tilts towards the camera, a pixel shows only if it lands past all before it.
    if angle > 0:
        moved = np.maximum.accumulate(moved, 1)
    else:
        moved = np.minimum.accumulate(moved[:, ::-1], 1)[:, ::-1]
    source_y = np.stack([np.interp(np.arange(size), column, rows) for column in moved], 1).astype(np.float32)
    source_x = np.tile(np.arange(size, dtype=np.float32), (size, 1))

    # Black bands would betray the tilt, so the photo's own rows are reflected instead.
    top, bottom = np.flatnonzero(window.any((1, 2)))[[0, -1]] if window.any() else (0, size)
    photo = window[top : bottom + 1]
    tilted = cv2.remap(photo, source_x, source_y - int(top), cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
    points = (points - pivot) @ turn.T + pivot
    return face | {
        "window": tilted.reshape(window.shape),
        "box": boxes.around(points),
        "rotation": turn @ face["rotation"],
        "landmarks": points,
    }


def _depth_map(vertices: np.ndarray, size: int, backdrop: float, cells: int = 48) -> np.ndarray:
    x, y = ((vertices[:, :2] + 0.5) * cells / size).clip(0, cells - 1).astype(int).T
    nearest = np.full(cells * cells, backdrop, np.float32)
    np.minimum.at(nearest, y * cells + x, vertices[:, 2])
    closed = cv2.morphologyEx(nearest.reshape(cells, cells), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    return cv2.resize(cv2.GaussianBlur(closed, (0, 0), 0.8), (size, size))
