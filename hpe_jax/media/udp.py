"""Sending a head's pose to opentrack's "UDP over network" input."""

import contextlib
import socket
import struct

import numpy as np

from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes
from hpe_jax.media.results import Result, ids_of

_PIVOT_MM = np.array([0, 0, 100])  # what the head turns about, in its own frame: behind the face
_LARGE = 2 / 3  # of the largest face's size
_SURE = 0.2  # how far under the best large face's score


def datagram(face: Faces, origin: Faces | None = None) -> bytes:
    """Six doubles: x right, y up and z away from the camera in cm, then azimuth, elevation and tilt.

    These are the axes, and the yaw, pitch and roll, of opentrack's own camera tracker.

    Args:
      face: one face, with a position.
      origin: the pose that its rotation is relative to. The position then counts from there too.
    """
    position = face.position_mm
    if origin is not None:
        position = origin.rotation.T @ (position - origin.position_mm) - _PIVOT_MM
    pivot = position + face.rotation @ _PIVOT_MM
    return struct.pack("<6d", *(pivot * [0.1, -0.1, 0.1]), face.azimuth, face.elevation, face.tilt)


def choose(faces: Faces, followed: int | None) -> int:
    """The index of the largest of the surest large faces, or of the followed one while it is among them."""
    size = boxes.side(faces.box)
    is_large = size >= _LARGE * size.max()
    is_eligible = is_large & (faces.score >= faces.score[is_large].max() - _SURE)
    return int(np.lexsort([size, np.equal(ids_of(faces), followed), is_eligible])[-1])  # type: ignore[arg-type]


class OpentrackSender:
    """Follows one face. A frame without a face sends nothing."""

    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        if not (host and port.isdecimal() and 0 < int(port) < 65536):
            raise ValueError(f"Expected --udp=HOST:PORT, such as 127.0.0.1:4242, got {address!r}.")
        try:
            choices = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_DGRAM)
        except socket.gaierror as error:
            raise ValueError(f"--udp: the host {host!r} cannot be found.") from error
        family, kind, _, _, target = min(choices, key=lambda choice: choice[0])  # IPv4, if it has both
        self._target: tuple[object, ...] = target
        self._socket = socket.socket(family, kind)
        self._followed: int | None = None

    def write(self, result: Result) -> None:
        faces = result.faces
        if not len(faces):
            return
        index = choose(faces, self._followed)
        self._followed = None if faces.id is None else int(faces.id[index])
        origin = None if result.origins is None else result.origins[index]
        with contextlib.suppress(ConnectionError):  # opentrack may not be listening yet
            self._socket.sendto(datagram(faces[index], origin), self._target)

    def close(self) -> None:
        self._socket.close()
