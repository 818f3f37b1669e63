"""`track`: a video, frame by frame, with its faces. FFmpeg loads only when it is called."""

import dataclasses
import functools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from jaxtyping import UInt8

from hpe_jax.estimation import checks
from hpe_jax.estimation.faces import Faces, to_camera_frame
from hpe_jax.geometry.camera import Camera
from hpe_jax.media.addresses import without_secrets
from hpe_jax.media.locations import Capture, locate
from hpe_jax.models.model import ModelLike, load_model
from hpe_jax.tracking import smoother, tracker
from hpe_jax.tracking.inputs import Settings

if TYPE_CHECKING:
    from hpe_jax.media.frames import Frame

Smooth = bool | Literal["backward"]


class TrackedFrame:
    """A frame of a video.

    Attributes:
      index: from 0. A live source skips those that came while the caller was busy.
      time_s: from the first frame.
      faces: those in view, in order of `id`.
    """

    def __init__(self, frame: "Frame", faces: Faces) -> None:
        self.index, self.time_s, self.faces, self._frame = frame.number, frame.time_s, faces, frame

    @functools.cached_property
    def image(self) -> UInt8[np.ndarray, "h w 3"]:
        """RGB, as a player shows it. It is converted when it is first asked for."""
        return np.ascontiguousarray(self._frame.rgb())

    def __repr__(self) -> str:
        return f"TrackedFrame(index={self.index}, time_s={self.time_s:.3f}, faces={self.faces!r})"


class Follower:
    """The tracker for decoded frames, with the backward pass.

    Args:
      model: as for `estimate`.
      smooth: as for `track`.
      camera_for: the camera, if there is one, for frames of a width and height.
      **arguments: `Tracker`'s others.
    """

    def __init__(
        self,
        model: ModelLike,
        smooth: Smooth,
        camera_for: Callable[[int, int], Camera | None],
        **arguments: Any,
    ) -> None:
        if smooth not in (True, False, "backward"):
            raise ValueError(f"Expected smooth to be True, False or 'backward', got {smooth!r}.")
        self._model, self._backward = load_model(model), smooth == "backward"
        settings = Settings(self._model, bool(smooth) and not self._backward, **arguments)
        self._settings_for = functools.lru_cache(2)(
            lambda size: dataclasses.replace(settings, camera=camera_for(*size))
        )
        # It compiles now, so that a live source's first frames do not wait and go stale.
        tracker.step(settings, tracker.init(), np.zeros((64, 64, 1), np.uint8), 0.0)

    def follow(self, frames: Iterable["Frame"], is_live: bool) -> Iterator[tuple["Frame", Faces]]:
        """Each frame of one video, with its faces."""
        if is_live and self._backward:
            raise ValueError("backward smoothing needs later frames, so it is not for live sources.")
        forward = self._forward(frames)
        for frame, _, faces in smoother.smooth_stream(forward) if self._backward else forward:
            camera = self._settings_for(frame.size).camera
            yield (
                frame,
                to_camera_frame(faces, camera, self._model.mean_face) if camera and len(faces) else faces,
            )

    def _forward(self, frames: Iterable["Frame"]) -> Iterator[tuple["Frame", float, Faces]]:
        state = tracker.init()
        for frame in frames:
            pixels = frame.rgb() if self._model.spec.colour else frame.luma()
            state, faces = tracker.step(
                self._settings_for(frame.size), state, pixels, frame.time_s, frame.rgb
            )
            yield frame, frame.time_s, faces


def track(
    source: str | os.PathLike[str] | int,
    model: ModelLike = "default",
    *,
    camera: Camera | None = None,
    smooth: Smooth = True,
    **arguments: Any,
) -> Generator[TrackedFrame, None, None]:
    """Follows every head through a video, read as the command reads it.

    Args:
      source: a file, a webcam ("webcam", "webcam:1" or 1), an rtsp or http address, or "-" for
        standard input.
      model: as for `estimate`.
      camera: with it, rotations are in the camera's frame and `position_mm` is set.
      smooth: as for `Tracker`, or "backward" to use later frames as well.
      **arguments: `Tracker`'s others, and `webcam_size`, `webcam_rate`, `webcam_mjpeg`, `timeout`
        and `reconnect`.

    Yields:
      Each frame, with its `index`, `time_s`, `image` and `faces`. Leaving the loop closes the source.

    Raises:
      ValueError: if the source cannot be opened; or after its last frame, if it is damaged.
    """
    from hpe_jax.media.clips import open_clip

    if camera is not None:
        checks.check_camera(camera)
    names = [field.name for field in dataclasses.fields(Capture) if field.name in arguments]
    capture = Capture(**{name: arguments.pop(name) for name in names})
    follower = Follower(model, smooth, lambda *_: camera, **arguments)
    name = f"webcam:{source}" if isinstance(source, int) else os.fspath(source)
    try:
        with open_clip(Path(name) if isinstance(source, os.PathLike) else locate(name), capture) as clip:
            for frame, faces in follower.follow(clip, clip.is_live):
                yield TrackedFrame(frame, faces)
    except ValueError as error:
        raise ValueError(f"{without_secrets(name)}: {error}") from error
