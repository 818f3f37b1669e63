"""Poses relative to those at a chosen moment."""

import pickle
import tempfile
from collections.abc import Iterator

import numpy as np

from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes
from hpe_jax.media.results import Result, ids_of


class Centre:
    """One frame's poses as zero. A later face takes that of the face that was nearest to where it appears."""

    def __init__(self, reference: Faces) -> None:
        self._reference = reference
        self._slots = {face_id: slot for slot, face_id in enumerate(ids_of(reference))}

    def relative(self, result: Result) -> Result:
        faces, ids = result.faces, ids_of(result.faces)
        for face_id, box in zip(ids, faces.box, strict=True):
            if face_id not in self._slots:
                distances = np.linalg.norm(boxes.centre(self._reference.box) - boxes.centre(box), axis=-1)
                self._slots[face_id] = int(distances.argmin())
        origins = self._reference[np.array([self._slots[face_id] for face_id in ids], int)]
        rotation = origins.rotation.swapaxes(-1, -2) @ faces.rotation
        return result._replace(faces=faces.with_rotation(rotation), origins=origins)


class Zeroing:
    """Centres on the first frame with a face at or after `time_s`; None changes nothing.

    Earlier results wait until then, in a file that has no name.
    """

    def __init__(self, time_s: float | None) -> None:
        self._time_s, self._waiting = time_s, 0
        self._backlog = tempfile.SpooledTemporaryFile(1 << 20)  # noqa: SIM115
        self.centre: Centre | None = None

    @property
    def is_waiting(self) -> bool:
        return self._time_s is not None and self.centre is None

    def apply(self, result: Result) -> Iterator[Result]:
        """The results that are now ready, in order."""
        if self._time_s is None:
            yield result
        elif self.centre:
            yield self.centre.relative(result)
        elif result.time_s < self._time_s - 1e-6 or not len(result.faces):
            pickle.dump(result, self._backlog)
            self._waiting += 1
        else:
            self.centre = centre = Centre(result.faces)
            self._backlog.seek(0)
            yield from (centre.relative(pickle.load(self._backlog)) for _ in range(self._waiting))
            yield centre.relative(result)

    def check_reached(self) -> None:
        if self.is_waiting:
            raise ValueError(
                f"no face is in view at or after --zero={self._time_s:g}, so no rows were written."
            )

    def close(self) -> None:
        self._backlog.close()
