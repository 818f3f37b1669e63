"""Opening the `estimate` command's outputs."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from hpe_jax.commands.options import Options
from hpe_jax.commands.sources import MEDIA_SUFFIXES, Destination, Source, check_not_an_input
from hpe_jax.media import tables
from hpe_jax.media.timeline import Timeline
from hpe_jax.media.udp import OpentrackSender

Sink = Callable[[tables.Result], None]
PHOTO_OUTPUTS, VIDEO_OUTPUTS = (
    frozenset((".jpg", ".jpeg", ".png", ".webp")),
    frozenset((".mp4", ".mkv", ".mov")),
)


class Outputs:
    """Checks every destination before it opens any. `files` closes those that all sources share."""

    def __init__(self, options: Options, sources: Sequence[Source], files: contextlib.ExitStack) -> None:
        self.annotated = self._plots = self._openface = None
        if options.annotate:
            kinds = VIDEO_OUTPUTS if len(sources) == 1 and sources[0].is_video() else PHOTO_OUTPUTS
            self.annotated = Destination("annotate", options.annotate, sources, kinds)
        if options.plot:
            self._plots = Destination("plot", options.plot, sources, frozenset((".png", ".pdf", ".svg")))
        self.live: list[Sink] = []  # these want the present pose, and have no use for a backlog
        if options.udp:
            self.live.append(files.enter_context(contextlib.closing(OpentrackSender(options.udp))).write)

        self._shared: list[Sink] = []
        if options.table_format == "openface" and options.output:
            self._openface = Destination("output", options.output, sources, frozenset((".csv",)))
        elif options.table_format == "openface":
            if len(sources) > 1:
                raise ValueError("OpenFace's table holds one source: name a folder as --output.")
            self._shared.append(tables.OpenFaceTable(sys.stdout).write)
        else:
            file = files.enter_context(_open_table(options.output, sources)) if options.output else sys.stdout
            table = tables.JsonLinesTable if options.table_format == "jsonl" else tables.CsvTable
            self._shared.append(table(file, options.has_camera, options.landmarks).write)

    def sinks(self, source: Source, is_video: bool, files: contextlib.ExitStack) -> list[Sink]:
        """Where one source's results go. `files` closes those that are its own."""
        sinks = list(self._shared)
        if self._openface:
            file = files.enter_context(_open_text(self._openface.path_for(source, ".csv")))
            sinks.append(tables.OpenFaceTable(file).write)
        if self._plots and is_video:
            sinks.append(
                files.enter_context(contextlib.closing(Timeline(self._plots.path_for(source, ".png")))).write
            )
        return sinks


def _open_table(output: str, sources: Sequence[Source]) -> TextIO:
    path = Path(output)
    check_not_an_input(path, sources)
    if path.suffix.lower() in MEDIA_SUFFIXES:
        raise ValueError(f"--output is the table, so it cannot be {output}. For pictures, use --annotate.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return _open_text(path)


def _open_text(path: Path) -> TextIO:
    return path.open("w", newline="", encoding="utf-8", errors="surrogateescape")
