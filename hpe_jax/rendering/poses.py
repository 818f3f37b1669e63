"""Random poses of a head on a body, seen by a camera that may be high or low."""

from typing import Any, NamedTuple

import numpy as np

from hpe_jax.geometry import rotations

_VIEWS = {"level": 0.25, "steep": 0.33, "side": 0.2, "behind": 0.22}  # and their shares
_TRIES = 64


class Pose(NamedTuple):
    """In the camera's frame."""

    head: np.ndarray  # 3 × 3
    torso: np.ndarray  # 3 × 3
    position: np.ndarray  # of the landmarks' centroid, in millimetres


def facing(azimuth: Any, elevation: Any = 0.0, tilt: Any = 0.0) -> np.ndarray:
    """Ry(azimuth) Rx(-elevation) Rz(tilt), from degrees that broadcast together."""
    return rotations.from_direction(np.stack(np.broadcast_arrays(azimuth, elevation, tilt), -1).astype(float))


def random_pose(
    rng: np.random.Generator, room: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rotations of a head, its torso and the room, as a camera aimed at the head sees them.

    Args:
        rng: decides the pose.
        room: the room's rotation, for a camera that is level or looks down. Random by default.
    """
    view = rng.choice(list(_VIEWS), p=list(_VIEWS.values()))
    spread = 1.0 if view == "steep" or rng.random() < 0.25 else 0.4
    while True:  # bodies and cameras are drawn as they occur, and the first that gives the view is kept
        turn = rng.uniform(-180, 180, _TRIES)
        nod = (spread * rng.normal(-8, 30, _TRIES)).clip(-70, 50)
        camera_height = (spread * rng.normal(6, 27, _TRIES)).clip(-45, 70)
        rooms = facing(0, -camera_height, rng.normal(0, 3)) if room is None else np.tile(room, (_TRIES, 1, 1))
        head = rooms @ facing(turn, nod, rng.normal(0, rng.choice([6, 16]), _TRIES))
        lean = nod * rng.uniform(0.1, 0.5) + rng.normal(-3, 5)
        torso = rooms @ facing(turn + rng.triangular(-65, 0, 65), lean, rng.normal(0, 4))

        side, steepness, _ = np.abs(rotations.to_direction(head)).T
        fits = {
            "level": (side < 60) & (steepness < 25),
            "steep": (side < 75) & (steepness >= rng.uniform(25, 45)),
            "side": (side >= 60) & (side < 100),
            "behind": side >= 100,
        }[view]
        below, ahead = -torso[:, 2, 1], torso[:, 2, 2]  # where the camera is, from the torso
        fits &= below < 0.3 + ahead.clip(0)  # or the back would hide the head
        fits &= steepness < rng.uniform(*((30, 60) if view == "behind" else (52, 75)))  # few show only hair
        if fits.any():
            return head[fits][0], torso[fits][0], rooms[fits][0]
        spread = min(1.0, spread * 1.2)
