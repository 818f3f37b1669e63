"""Angles relative to the pose at a chosen moment."""

import json
import tempfile
from collections.abc import Iterator

import numpy as np

from hpe_jax.estimation.faces import PADDING_ROW, Faces, pack, unpack
from hpe_jax.geometry import boxes
from hpe_jax.media.tables import Result


class Zeroing:
    """Takes its reference from the first frame with a face at or after `time_s`; None changes nothing.

    Earlier results wait on disk until then. A face that was not in view at that moment takes the
    reference of the face that was nearest to where it first appears.
    """

    def __init__(self, time_s: float | None) -> None:
        self._time_s = time_s
        self._backlog = tempfile.SpooledTemporaryFile(1 << 20, "w+")  # noqa: SIM115
        self._reference: Faces | None = None
        self._origins: dict[int, np.ndarray] = {}

    def apply(self, result: Result) -> Iterator[Result]:
        """The results that are now ready, in order."""
        if self._time_s is None:
            yield result
        elif self._reference is not None:
            yield self._relative(result, self._reference)
        elif result.time_s < self._time_s - 1e-6 or not len(result.faces):
            line = [*result[:3], pack(result.faces).tolist(), result.faces.id.tolist()]
            self._backlog.write(json.dumps(line) + "\n")
        else:
            self._reference = faces = result.faces
            self._origins = dict(zip(faces.id.tolist(), faces.rotation, strict=True))
            self._backlog.seek(0)
            yield from (self._relative(_result_of(line), faces) for line in self._backlog)
            yield self._relative(result, faces)

    def check_reached(self) -> None:
        if self._time_s is not None and self._reference is None:
            raise ValueError(
                f"no face is in view at or after --zero={self._time_s:g}, so no rows were written."
            )

    def close(self) -> None:
        self._backlog.close()

    def _relative(self, result: Result, reference: Faces) -> Result:
        faces, ids = result.faces, result.faces.id.tolist()
        for face_id, box in zip(ids, faces.box, strict=True):
            if face_id not in self._origins:
                nearest = np.linalg.norm(boxes.centre(reference.box) - boxes.centre(box), axis=-1).argmin()
                self._origins[face_id] = reference.rotation[nearest]
        origins = np.reshape([self._origins[face_id] for face_id in ids], (-1, 3, 3))
        return result._replace(faces=faces.with_rotation(origins.swapaxes(-1, -2) @ faces.rotation))


def _result_of(line: str) -> Result:
    source, frame, time_s, rows, ids = json.loads(line)
    rows = np.array(rows, np.float32).reshape(-1, len(PADDING_ROW))
    return Result(source, frame, time_s, unpack(rows, np.array(ids, np.int32)))
