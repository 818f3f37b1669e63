"""Photos, folders, videos, webcams and streams to a table of poses."""

import contextlib
import functools
import itertools
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import cv2
from absl import logging
from PIL import Image, TiffImagePlugin
from tqdm import tqdm

from hpe_jax.commands.options import Options
from hpe_jax.commands.outputs import Outputs
from hpe_jax.commands.recorder import Recorder
from hpe_jax.commands.sources import Source, find_sources, read_ahead
from hpe_jax.estimation.estimate import estimate
from hpe_jax.media.drawing import draw
from hpe_jax.media.tracked import Follower, Smooth
from hpe_jax.media.view import Still
from hpe_jax.models.model import Model, load_model
from hpe_jax.photos import Page, read_pages
from hpe_jax.stopping import Stopped, stop_requests

_SMOOTH: dict[str, Smooth] = {"forward": True, "none": False, "backward": "backward"}


def run(arguments: Sequence[str], options: Options) -> int:
    """Returns the exit status. A faulty source is reported and passed over; a faulty output ends the run."""
    sources, model = find_sources(arguments), load_model(options.model)
    with contextlib.ExitStack() as shared, stop_requests() as stop:
        outputs = Outputs(options, sources, shared)
        job, done = _Job(options, model, outputs, stop), len(outputs.earlier_faults)
        failed = sum(map(_report, sources, outputs.earlier_faults))
        ready = shared.enter_context(contextlib.closing(read_ahead(sources[done:])))
        quiet = len(sources) == 1 or None
        for source, photo in tqdm(ready, initial=done, total=len(sources), unit="file", disable=quiet):
            fault = job.process(source, photo)
            failed += _report(source, fault)
            if stop.is_set():
                raise Stopped("Stopped. The outputs are complete up to here.")
            outputs.batch.note_finished(source, fault)
        if not outputs.batch.has_begun:
            logging.warning("Nothing was read, so the old outputs stay as they were.")
        if not options.resume:  # a scheduler may well run the same command again
            outputs.batch.forget()
        if outputs.view:
            outputs.view.finish()
    if failed and len(sources) > 1:
        logging.error("%d of %d files failed.", failed, len(sources))
    return 1 if failed else 0


def _report(source: Source, fault: str | None) -> bool:
    if fault:
        logging.error("%s: %s", source.name, fault)
    return bool(fault)


class _Job(NamedTuple):
    options: Options
    model: Model
    outputs: Outputs
    stop: threading.Event

    def process(self, source: Source, photo: Future[Page] | None) -> str | None:
        """Writes all of a source's outputs. Returns its fault, if it has one."""
        files, fault = contextlib.ExitStack(), None
        recorder = Recorder(source, self.options, self.outputs, files)
        try:
            with files:
                if source.fault:
                    raise ValueError(source.fault)
                if source.is_video:
                    self._video(source, recorder, files)
                else:
                    pages = [photo.result()] if photo else read_pages(Path(source.location))
                    self._photos(pages, recorder, files)
            if not self.stop.is_set():
                recorder.check_complete()
        except ValueError as error:
            fault = str(error)
        recorder.summarise(fault, self.stop.is_set() and source.kind != "photo")
        return fault

    def _photos(self, pages: Iterable[Page], recorder: Recorder, files: contextlib.ExitStack) -> None:
        if self.options.zero is not None:
            raise ValueError("--zero names a moment in a video, and this is a photo.")
        path, tiff = recorder.paths.get("annotated"), None
        choice = {name: value for name, value in self.options.choice_of_faces.items() if name != "people"}
        for number, (image, _, profile) in enumerate(pages):
            size = image.shape[1], image.shape[0]
            faces = estimate(image, model=self.model, camera=self.options.camera(*size), **choice)
            faces = faces[faces.valid]
            resized = functools.partial(cv2.resize, image, interpolation=cv2.INTER_AREA)
            recorder.record(Still(size, resized, faces), number)
            if path and path.suffix.lower().startswith(".tif"):
                tiff = tiff or files.enter_context(TiffImagePlugin.AppendingTiffWriter(path, new=True))
                Image.fromarray(draw(image, faces)).save(
                    tiff, "TIFF", compression="tiff_lzw", icc_profile=profile
                )
                tiff.newFrame()
            elif path:
                Image.fromarray(draw(image, faces)).save(path, quality=92, icc_profile=profile)
            if self.stop.is_set():
                return

    def _video(self, source: Source, recorder: Recorder, files: contextlib.ExitStack) -> None:
        from hpe_jax.media.clips import open_clip  # FFmpeg takes a while to load
        from hpe_jax.media.video_writer import VideoWriter

        options, location, writer = self.options, source.location, None
        follower = Follower(self.model, _SMOOTH[options.smoothing], options.camera, **options.choice_of_faces)
        clip = files.enter_context(open_clip(location, options, self.stop))
        if path := recorder.paths.get("annotated"):
            has_sound = source.kind == "video" and isinstance(location, Path) and location.is_file()
            writer = VideoWriter(path, clip, Path(location) if has_sound else None)
            files.callback(writer.close)
        frames = itertools.takewhile(lambda _: not self.stop.is_set(), clip)
        tracked = follower.follow(frames, clip.is_live)
        for frame, faces in tqdm(tracked, source.name, clip.length, leave=False, unit="frame", disable=None):
            recorder.record(Still(frame.size, frame.rgb, faces), frame.number, frame.time_s, frame.duration_s)
            if writer:
                writer.write(frame, draw(frame.rgb(), faces))
        if writer and not self.stop.is_set():
            writer.finish_sound()
