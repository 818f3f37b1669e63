"""Checking and opening the `estimate` command's outputs."""

import contextlib
import dataclasses
import errno
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import logging

from hpe_jax import __version__
from hpe_jax.commands import batch
from hpe_jax.commands.destinations import Destination, check_distinct, check_writable
from hpe_jax.commands.options import Options
from hpe_jax.commands.sources import MEDIA_SUFFIXES, Source
from hpe_jax.media import summary, tables
from hpe_jax.media.udp import OpentrackSender
from hpe_jax.media.view import View

_VIDEO_OUTPUTS = (".mp4", ".mkv", ".mov")
# What an annotated copy of each kind of source may end in. The first is for folders.
_ANNOTATED = {
    "photo": (".jpg", ".jpeg", ".png", ".webp"),
    "pages": (".tif", ".tiff"),
    "animation": _VIDEO_OUTPUTS,
    "video": _VIDEO_OUTPUTS,
}
_LEAVE_OUTPUTS_ALONE = ("resume", "overwrite", "show", "timeout", "reconnect")


class Outputs:
    """Checks every destination before it opens any. `files` closes those that all sources share.

    Attributes:
      earlier_faults: for each source that `--resume` skips, why it failed, or None.
      table: the file that all sources' rows go to; None if each has its own.
    """

    def __init__(self, options: Options, sources: Sequence[Source], files: contextlib.ExitStack) -> None:
        self._options, self._places = options, _destinations(options, sources)
        names = {"output": None if "openface" in self._places else options.output, "summary": options.summary}
        shared = {flag: Path(name) for flag, name in names.items() if name}
        is_folder = "openface" in self._places and self._places["openface"].is_folder
        record = batch.record_path(options.output, is_folder) if options.output else None
        settings = {
            f"--{k}": v for k, v in dataclasses.asdict(options).items() if k not in _LEAVE_OUTPUTS_ALONE
        }
        settings["version of hpe-jax"] = __version__
        if options.resume and not record:
            raise ValueError("--resume needs --output to name a file, or a folder for OpenFace's tables.")
        progress = (
            batch.read_progress(record, settings, sources, shared) if record and options.resume else None
        )
        replacing = self._check(shared, sources, may_replace=options.overwrite or progress is not None)

        self.sender = (
            files.enter_context(contextlib.closing(OpentrackSender(options.udp))) if options.udp else None
        )
        self.batch = batch.Batch(shared, record, settings, progress or batch.Progress())
        files.callback(self.batch.close)
        self.earlier_faults = progress.faults if progress else ()
        self.table: Any = self.batch.files.get("output", None if options.output else sys.stdout)
        self.summary: Any = self.batch.files.get("summary")
        if not self.earlier_faults:
            self._write_headers()
        if progress or not replacing:
            self.batch.begin()
        self.view = files.enter_context(contextlib.closing(View())) if options.show else None
        if self.view:
            logging.info("The live view is at %s", self.view.address)
            self.view.open_in_browser()

    def paths_for(self, source: Source) -> dict[str, Path]:
        """The files that are written for this source alone, with their folders made."""
        paths = self._paths(source)
        for path in paths.values():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(FileNotFoundError):
                    path.stat()
            except OSError as error:
                if error.errno not in (errno.ENAMETOOLONG, errno.EINVAL):  # Windows gives the second
                    raise
                raise ValueError(
                    f"its name is too long to make an output's name from, in {path.parent}."
                ) from None
        return paths

    def _paths(self, source: Source) -> dict[str, Path]:
        suffixes = {"annotated": _ANNOTATED[source.kind][0], "openface": ".csv"}
        suffixes |= {"plot": ".png"} if source.is_video else {}
        return {
            kind: place.path_for(source, suffixes[kind])
            for kind, place in self._places.items()
            if kind in suffixes
        }

    def _check(self, shared: dict[str, Path], sources: Sequence[Source], may_replace: bool) -> bool:
        """Refuses outputs that would lose something. Returns whether a shared one exists already."""
        own = [path for source in sources if not source.fault for path in self._paths(source).values()]
        inputs = [source.location for source in sources if isinstance(source.location, Path)]
        inputs += [Path(self._options.calibration)] if self._options.calibration else []
        check_distinct([*shared.values(), *own])
        if self._options.resume and not may_replace and any(map(os.path.isfile, shared.values())):
            raise ValueError(
                "--resume: the outputs exist, and no run was interrupted. --overwrite starts again."
            )
        check_writable([*own, *shared.values()], may_replace, inputs)
        for flag, path in shared.items():
            if path.suffix.lower() in MEDIA_SUFFIXES:
                raise ValueError(
                    f"--{flag} is a table, so it cannot be {path}. For pictures, use --annotate."
                )
        return any(map(os.path.isfile, shared.values()))

    def _write_headers(self) -> None:
        if self._options.table_format == "csv":
            tables.write_row(self.table, self._options.layout.columns())
        if self.summary:
            tables.write_row(self.summary, summary.COLUMNS)


def _destinations(options: Options, sources: Sequence[Source]) -> dict[str, Destination]:
    places = {}
    if options.annotate:
        places["annotated"] = Destination("annotate", options.annotate, sources, _ANNOTATED[sources[0].kind])
    if options.plot:
        places["plot"] = Destination("plot", options.plot, sources, (".png", ".pdf", ".svg"))
    if options.table_format == "openface" and options.output:
        places["openface"] = Destination("output", options.output, sources, (".csv",))
    elif options.table_format == "openface" and len(sources) > 1:
        raise ValueError("OpenFace's table holds one source: name a folder as --output.")
    return places
