"""Sending a head's pose to opentrack's "UDP over network" input."""

import contextlib
import socket
import struct

import numpy as np

from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, rotations
from hpe_jax.media.tables import Result


def datagram(face: Faces) -> bytes:
    """Six doubles: x right, y up and z away from the camera in cm, then yaw, pitch and roll in degrees.

    The axes are those of opentrack's own camera tracker, and `R = Ry(yaw) Rx(-pitch) Rz(roll)`.
    """
    r = face.rotation.astype(float)
    yaw, roll = rotations.H(r[0, 2], r[2, 2]), rotations.H(r[1, 0], r[1, 1])
    pitch = rotations.H(r[1, 2], np.hypot(r[1, 0], r[1, 1]))
    return struct.pack("<6d", *(face.position_mm * [0.1, -0.1, 0.1]), yaw, pitch, roll)


class OpentrackSender:
    """Follows one face: the largest, until it is gone. A frame without a face sends nothing."""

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
        self._socket, self._followed = socket.socket(family, kind), None

    def write(self, result: Result) -> None:
        faces = result.faces
        if not len(faces):
            return
        ids = [] if faces.id is None else faces.id.tolist()
        face = faces[ids.index(self._followed) if self._followed in ids else boxes.side(faces.box).argmax()]
        self._followed = face.id
        with contextlib.suppress(ConnectionError):  # opentrack may not be listening yet
            self._socket.sendto(datagram(face), self._target)

    def close(self) -> None:
        self._socket.close()
