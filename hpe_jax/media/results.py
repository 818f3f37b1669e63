"""What every output is given for a photo or a frame."""

from typing import NamedTuple

from hpe_jax.estimation.faces import Faces


class Result(NamedTuple):
    source: str
    frame: int  # from 0
    time_s: float
    faces: Faces  # all valid; with ids in a video
    duration_s: float = 0.0  # as the video declares it
    origins: Faces | None = None  # for each face, the pose that its rotation is relative to


def ids_of(faces: Faces) -> list[int]:
    """In a video the identities, and in a photo the ranks."""
    return list(range(len(faces))) if faces.id is None else faces.id.tolist()
