"""One way in to anything that has frames."""

import contextlib
import threading
from pathlib import Path

from hpe_jax.media.animation import Animation
from hpe_jax.media.kinds import kind_of
from hpe_jax.media.live import Live
from hpe_jax.media.locations import Capture, Location
from hpe_jax.media.video import Video

Clip = Video | Animation | Live


def open_clip(
    location: Location, capture: Capture | None = None, stop: threading.Event | None = None
) -> contextlib.AbstractContextManager[Clip]:
    """Opens a video, an animation or a photo's pages.

    Args:
      location: as `locations.locate` gives it.
      capture: for a webcam or an address.
      stop: once it is set, a live source stops waiting for frames.

    Returns:
      A context that gives an iterable of `Frame`s.

    Raises:
      ValueError: if it cannot be opened. Iterating raises one after the last frame, if any was lost.
    """
    if isinstance(location, Path) and location.is_file() and kind_of(location) != "video":
        return contextlib.closing(Animation(location))
    video = Video(location, capture)
    if video.is_live:
        return contextlib.closing(Live(video, location, capture or Capture(), stop or threading.Event()))
    return contextlib.closing(video)
