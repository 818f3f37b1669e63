"""Photos, folders, videos and webcams to a table of poses."""

import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence

import numpy as np
from absl import logging
from PIL import Image
from tqdm import tqdm

from hpe_jax.commands.options import Options
from hpe_jax.commands.outputs import Outputs
from hpe_jax.commands.sources import Source, find_sources, read_ahead
from hpe_jax.commands.zeroing import Zeroing
from hpe_jax.estimation.estimate import estimate
from hpe_jax.estimation.faces import Faces, seen_by
from hpe_jax.media.drawing import annotate
from hpe_jax.media.tables import Result
from hpe_jax.media.video import Frame, Video
from hpe_jax.media.video_writer import VideoWriter
from hpe_jax.models.model import Model, load_model
from hpe_jax.stopping import Stopped, stop_requests
from hpe_jax.tracking import smoother, tracker


def run(arguments: Sequence[str], options: Options) -> int:
    """Returns the exit status. A faulty source is reported and passed over; a faulty output ends the run."""
    sources, model, failed = find_sources(arguments), load_model(options.model), 0
    with contextlib.ExitStack() as shared, stop_requests() as stop:
        job = _Job(options, model, Outputs(options, sources, shared), stop)
        ready = shared.enter_context(contextlib.closing(read_ahead(sources)))
        for source, photo in tqdm(ready, total=len(sources), unit="file", disable=len(sources) == 1 or None):
            try:
                if source.fault:
                    raise ValueError(source.fault)
                with contextlib.ExitStack() as files:
                    job.photo(source, photo.result(), files) if photo else job.video(source, files)
            except ValueError as error:
                logging.error("%s: %s", source.name, error)
                failed += 1
            if stop.is_set():
                raise Stopped("Stopped. The outputs are complete up to here.")
    if failed and len(sources) > 1:
        logging.error("%d of %d files failed.", failed, len(sources))
    return 1 if failed else 0


class _Job:
    def __init__(self, options: Options, model: Model, outputs: Outputs, stop: threading.Event) -> None:
        self._options, self._model, self._outputs, self._stop = options, model, outputs, stop

    def photo(self, source: Source, image: np.ndarray, files: contextlib.ExitStack) -> None:
        if self._options.zero is not None:
            raise ValueError("--zero names a moment in a video, and this is a photo.")
        faces = estimate(image, model=self._model)
        if not len(faces):
            logging.warning("%s: no face found.", source.name)
        result = Result(source.name, 0, 0.0, self._in_camera(faces, image.shape[1], image.shape[0]))
        for write in self._outputs.sinks(source, files) + self._outputs.live:
            write(result)
        if path := self._outputs.annotated(source):
            Image.fromarray(annotate(image, faces)).save(path, quality=92)

    def video(self, source: Source, files: contextlib.ExitStack) -> None:
        options, outputs = self._options, self._outputs
        if options.smoothing == "backward" and isinstance(source.location, str):
            raise ValueError("--smoothing=backward needs later frames, so it is for files.")
        video = files.enter_context(contextlib.closing(Video(source.location)))
        sinks, writer = outputs.sinks(source, files), None
        if path := outputs.annotated(source):
            writer = VideoWriter(path, video)
            files.callback(writer.close)
        zeroing = files.enter_context(contextlib.closing(Zeroing(options.zero)))
        total = video.stream.frames or round(video.duration_s * video.rate) or None
        progress = files.enter_context(
            tqdm(desc=source.name, total=total, unit="frame", disable=None, leave=False)
        )

        for frame, faces in self._tracked(video):
            result = Result(source.name, frame.number, frame.time_s, self._in_camera(faces, *frame.size))
            for ready in zeroing.apply(result):
                for write in sinks + outputs.live * (ready.frame == frame.number):
                    write(ready)
            if writer:
                writer.write(frame, annotate(frame.rgb(), faces))
            progress.update()
        if writer and not self._stop.is_set():
            writer.finish_sound()
        zeroing.check_reached()

    def _tracked(self, video: Video) -> Iterator[tuple[Frame, Faces]]:
        def forward() -> Iterator[tuple[Frame, float, Faces]]:
            settings = tracker.Settings(self._model, smooth=self._options.smoothing == "forward")
            state = tracker.init()
            for frame in itertools.takewhile(lambda _: not self._stop.is_set(), video):
                pixels = frame.rgb() if self._model.spec.colour else frame.luma()
                state, faces = tracker.step(settings, state, pixels, frame.time_s, frame.rgb)
                yield frame, frame.time_s, faces

        stream = smoother.smooth_stream(forward()) if self._options.smoothing == "backward" else forward()
        return ((frame, faces) for frame, _, faces in stream)

    def _in_camera(self, faces: Faces, width: int, height: int) -> Faces:
        camera = self._options.camera(width, height)
        return seen_by(faces, camera, self._model.mean_face) if camera and len(faces) else faces
