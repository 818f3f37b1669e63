"""A plot of each face's angles over time."""

from pathlib import Path

import numpy as np

from hpe_jax.media.tables import Result

_MAX_FRAMES = 8000  # past this every other frame is dropped, so that memory stays flat
_MAX_LEGEND = 10


class Timeline:
    def __init__(self, path: Path) -> None:
        self._path, self._stride = path, 1
        self._frames: list[np.ndarray] = []

    def write(self, result: Result) -> None:
        faces = result.faces
        if result.frame % self._stride == 0:
            when = np.full((len(faces), 2), (result.frame, result.time_s))
            self._frames.append(np.column_stack([faces.id, when, faces.pitch, faces.yaw, faces.roll]))
        if len(self._frames) > _MAX_FRAMES:
            self._frames, self._stride = self._frames[::2], 2 * self._stride

    def close(self) -> None:
        from matplotlib.figure import Figure  # half a second that most runs need not pay

        figure = Figure((11, 7), layout="constrained")
        panels = figure.subplots(3, 1, sharex=True)
        rows = np.concatenate([np.empty((0, 6)), *self._frames])
        ids = np.unique(rows[:, 0])
        for face_id in ids:
            own = rows[rows[:, 0] == face_id]
            own = np.insert(own, np.flatnonzero(np.diff(own[:, 1]) > self._stride) + 1, np.nan, 0)  # gaps
            for axes, angle in zip(panels, own[:, 3:].T, strict=True):
                axes.plot(own[:, 2], angle, linewidth=1.2, label=f"face {face_id:.0f}")
        for axes, name in zip(panels, ("pitch", "yaw", "roll"), strict=True):
            axes.set_ylabel(f"{name} (°)")
            axes.grid(alpha=0.3)
        panels[-1].set_xlabel("time (s)")
        if 0 < len(ids) <= _MAX_LEGEND:
            panels[0].legend(ncols=5, fontsize=8)
        figure.savefig(self._path)
