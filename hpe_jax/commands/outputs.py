"""Opening the `estimate` command's outputs."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from hpe_jax.commands.destinations import Destination, check_writable
from hpe_jax.commands.options import Options
from hpe_jax.commands.sources import MEDIA_SUFFIXES, Source
from hpe_jax.media import tables
from hpe_jax.media.timeline import Timeline
from hpe_jax.media.udp import OpentrackSender

Sink = Callable[[tables.Result], None]
_PHOTO_OUTPUTS, _VIDEO_OUTPUTS = (".jpg", ".jpeg", ".png", ".webp"), (".mp4", ".mkv", ".mov")


class Outputs:
    """Checks every destination before it opens any. `files` closes those that all sources share."""

    def __init__(self, options: Options, sources: Sequence[Source], files: contextlib.ExitStack) -> None:
        self._annotated = self._plots = self._openface = table_path = None
        if options.annotate:
            kinds = _VIDEO_OUTPUTS if sources[0].is_video else _PHOTO_OUTPUTS
            self._annotated = Destination("annotate", options.annotate, sources, kinds)
        if options.plot:
            self._plots = Destination("plot", options.plot, sources, (".png", ".pdf", ".svg"))
        if options.table_format != "openface":
            table_path = Path(options.output) if options.output else None
        elif options.output:
            self._openface = Destination("output", options.output, sources, (".csv",))
        elif len(sources) > 1:
            raise ValueError("OpenFace's table holds one source: name a folder as --output.")

        targets = [path for source in sources if not source.fault for path in self._paths(source).values()]
        inputs = (source.location for source in sources if isinstance(source.location, Path))
        check_writable([*targets, table_path] if table_path else targets, options.overwrite, inputs)
        if table_path and table_path.suffix.lower() in MEDIA_SUFFIXES:
            raise ValueError(
                f"--output is the table, so it cannot be {table_path}. For pictures, use --annotate."
            )

        self.live: list[Sink] = []  # these want the present pose, and have no use for a backlog
        if options.udp:
            self.live.append(files.enter_context(contextlib.closing(OpentrackSender(options.udp))).write)
        self._shared: list[Sink] = []
        if options.table_format != "openface":
            file = files.enter_context(_open_text(_with_folder(table_path))) if table_path else sys.stdout
            table = tables.JsonLinesTable if options.table_format == "jsonl" else tables.CsvTable
            self._shared.append(table(file, options.has_camera, options.landmarks).write)
        elif not options.output:
            self._shared.append(tables.OpenFaceTable(sys.stdout).write)

    def sinks(self, source: Source, files: contextlib.ExitStack) -> list[Sink]:
        """Where one source's results go. `files` closes those that are its own."""
        sinks, paths = list(self._shared), self._paths(source)
        if "openface" in paths:
            file = files.enter_context(_open_text(_with_folder(paths["openface"])))
            sinks.append(tables.OpenFaceTable(file).write)
        if "plot" in paths:
            sinks.append(files.enter_context(contextlib.closing(Timeline(_with_folder(paths["plot"])))).write)
        return sinks

    def annotated(self, source: Source) -> Path | None:
        return _with_folder(self._paths(source)["annotated"]) if self._annotated else None

    def _paths(self, source: Source) -> dict[str, Path]:
        """The files that are written for this source alone."""
        kinds = {
            "annotated": (self._annotated, ".mp4" if source.is_video else ".jpg"),
            "plot": (self._plots if source.is_video else None, ".png"),
            "openface": (self._openface, ".csv"),
        }
        return {kind: place.path_for(source, suffix) for kind, (place, suffix) in kinds.items() if place}


def _with_folder(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _open_text(path: Path) -> TextIO:
    return path.open("w", newline="", encoding="utf-8", errors="surrogateescape")
