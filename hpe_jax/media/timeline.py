"""A plot of each face's direction over time."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from hpe_jax.geometry import rotations
from hpe_jax.media.results import Result, ids_of

_MAX_FRAMES = 8000  # past this every other frame is dropped, so that memory stays flat
_MAX_LEGEND = 10
_LABELS = ("azimuth (°)\n+ to the image's left", "elevation (°)\n+ up", "tilt (°)\n+ clockwise")


class Timeline:
    def __init__(self, path: Path, title: str) -> None:
        self._path, self._title = path, title.encode(errors="replace").decode()
        self._count, self._stride, self._end_s = 0, 1, 0.0
        self._entries: dict[int, int] = {}  # for each face in view, the frame in which it came
        self._frames: list[np.ndarray] = []  # rows of id, entry, time and three angles

    def write(self, result: Result) -> None:
        self._entries = {face_id: self._entries.get(face_id, self._count) for face_id in ids_of(result.faces)}
        if self._count % self._stride == 0:
            labels = np.reshape([(*entry, result.time_s) for entry in self._entries.items()], (-1, 3))
            self._frames.append(np.c_[labels, rotations.to_direction(result.faces.rotation)])
        if len(self._frames) > _MAX_FRAMES:
            self._frames, self._stride = self._frames[::2], 2 * self._stride
        self._count, self._end_s = self._count + 1, result.time_s + result.duration_s

    def figure(self) -> Any:
        from matplotlib.figure import Figure  # half a second that most runs need not pay

        figure = Figure((11, 7), layout="constrained")
        figure.suptitle(self._title, parse_math=False)
        panels = figure.subplots(3, 1, sharex=True)
        rows = np.concatenate([np.empty((0, 6)), *self._frames])
        ids = np.unique(rows[:, 0])
        for face_id in ids:
            _, entry, time_s, *angles = rows[rows[:, 0] == face_id].T
            for axes, angle in zip(panels, angles, strict=True):
                gaps = np.flatnonzero((np.diff(entry) != 0) | (abs(np.diff(angle)) > 180)) + 1
                x, y = np.insert(time_s, gaps, np.nan), np.insert(angle, gaps, np.nan)
                is_gap = np.isnan(np.pad(y, 1, constant_values=np.nan))
                alone = is_gap[:-2] & is_gap[2:]  # a line would not show these
                axes.plot(x, y, ".-", markevery=alone.tolist(), linewidth=1.2, label=f"face {face_id:.0f}")
        for axes, label in zip(panels, _LABELS, strict=True):
            axes.set_ylabel(label)
            axes.grid(alpha=0.3)
        panels[-1].set(xlabel="time (s)", xlim=(0, self._end_s or 1))
        if 0 < len(ids) <= _MAX_LEGEND:
            figure.legend(handles=list(panels[0].lines), loc="outside lower center", ncols=_MAX_LEGEND)
        return figure

    def close(self) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # in the title
            self.figure().savefig(self._path)
