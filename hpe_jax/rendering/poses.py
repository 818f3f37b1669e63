"""Random poses of a head on a body, seen by a camera that may be high or low."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

VIEWS = {"level": 0.25, "steep": 0.33, "side": 0.2, "behind": 0.22}  # and their shares


class Pose(NamedTuple):
    """In the camera's frame."""

    head: np.ndarray  # 3 × 3
    torso: np.ndarray  # 3 × 3
    position: np.ndarray  # of the landmarks' centroid, in millimetres


def from_azimuth(azimuth: float | np.ndarray, elevation: float | np.ndarray = 0, tilt: float | np.ndarray = 0) -> np.ndarray:
    """Ry(azimuth) Rx(-elevation) Rz(tilt), from degrees."""
    angles = np.stack(np.broadcast_arrays(azimuth, -np.asarray(elevation), tilt), -1)
    return Rotation.from_euler("YXZ", angles, degrees=True).as_matrix()


def azimuth_elevation(rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = np.moveaxis(rotation[..., 2], -1, 0)
    return np.degrees(np.arctan2(x, z)), np.degrees(np.arcsin(y.clip(-1, 1)))


def random_pose(rng: np.random.Generator, view: str | None = None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rotations of a head, its torso and the room, as a camera aimed at the head sees them.

    Args:
        rng: decides the pose.
        view: one of `VIEWS`; drawn by their shares if not given.
    """
    view = view or rng.choice(list(VIEWS), p=list(VIEWS.values()))
    spread = 1.0 if view == "steep" or rng.random() < 0.25 else 0.4
    while True:  # bodies and cameras are drawn as they occur, and the first that gives the view is kept
        turn = rng.uniform(-180, 180, 64)
        nod = (spread * rng.normal(-8, 30, 64)).clip(-70, 50)
        room = from_azimuth(0, (spread * rng.normal(-6, 27, 64)).clip(-70, 45), rng.normal(0, 3))
        head = room @ from_azimuth(turn, nod, rng.normal(0, rng.choice([6, 16]), 64))
        azimuth, elevation = azimuth_elevation(head)
        side, steepness = np.abs(azimuth), np.abs(elevation)
        fits = {
            "level": (side < 60) & (steepness < 25),
            "steep": (side < 75) & (steepness >= rng.uniform(25, 45)),
            "side": (side >= 60) & (side < 100),
            "behind": side >= 100,
        }[view] & (steepness < 75)
        lean = nod * rng.uniform(0.1, 0.5) + rng.normal(-3, 5)
        torso = room @ from_azimuth(turn + rng.triangular(-65, 0, 65), lean, rng.normal(0, 4))
        _, below, ahead = (torso[:, 2] * [1, -1, 1]).T  # where the camera is, from the torso
        fits &= below < 0.3 + ahead.clip(0)  # or the back and shoulders would hide the head
        if fits.any():
            return head[fits][0], torso[fits][0], room[fits][0]
