"""Sending one source's faces to every output."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

from absl import logging

from hpe_jax.commands.options import Options
from hpe_jax.commands.outputs import Outputs
from hpe_jax.commands.sources import Source
from hpe_jax.commands.zeroing import Centre, Zeroing
from hpe_jax.media import tables
from hpe_jax.media.results import Result
from hpe_jax.media.summary import Summary
from hpe_jax.media.timeline import Timeline
from hpe_jax.media.view import Still


class Recorder:
    """No file is touched before the first result. `files` closes those that are the source's own."""

    def __init__(
        self, source: Source, options: Options, outputs: Outputs, files: contextlib.ExitStack
    ) -> None:
        self._source, self._options = source, options
        self._outputs, self._files = outputs, files
        self._zeroing = files.enter_context(contextlib.closing(Zeroing(options.zero)))
        self._summary, self._found = Summary(source.name), False
        self._centre: Centre | None = None  # from the page's button

    @functools.cached_property
    def paths(self) -> dict[str, Path]:
        """The source's own outputs, by kind."""
        return self._outputs.paths_for(self._source)

    def record(self, still: Still, frame: int, time_s: float = 0.0, duration_s: float = 0.0) -> None:
        self._found |= len(still.faces) > 0
        result = Result(self._source.name, frame, time_s, still.faces, duration_s)
        for ready in self._zeroing.apply(result):
            for write in self._sinks:
                write(ready)
        if self._outputs.view or self._outputs.sender:
            self._present(result, still)

    def check_complete(self) -> None:
        self._zeroing.check_reached()
        if not self._found:
            logging.warning("%s: no face found.", self._source.name)

    def summarise(self, fault: str | None, stopped: bool) -> None:
        if self._outputs.summary:
            status = "failed" if fault else "stopped" if stopped else "ok" if self._found else "no face"
            self._summary.finish(self._outputs.summary, status, fault or "")

    def _present(self, result: Result, still: Still) -> None:
        """To the outputs that want the present pose, and have no use for a backlog."""
        view, sender = self._outputs.view, self._outputs.sender
        if view and view.centre_wanted.is_set() and len(result.faces):
            view.centre_wanted.clear()
            self._centre = Centre(result.faces)
        if centre := self._centre or self._zeroing.centre:
            result = centre.relative(result)
        if sender and (centre or not self._zeroing.is_waiting):
            sender.write(result)
        if view:
            view.show(result, still)

    @functools.cached_property
    def _sinks(self) -> list[Callable[[Result], None]]:
        paths, file, enter = self.paths, self._outputs.table, self._files.enter_context
        self._outputs.batch.begin()
        if path := paths.get("openface"):
            file = enter(path.open("w", newline="", encoding="utf-8"))
        is_openface = self._options.table_format == "openface"
        sinks: list[Callable[[Result], None]] = [
            (tables.OpenFaceTable(file) if is_openface else tables.Table(file, self._options.layout)).write
        ]
        if path := paths.get("plot"):
            sinks.append(enter(contextlib.closing(Timeline(path, self._source.name))).write)
        if self._outputs.summary:
            sinks.append(self._summary.write)
        return sinks
