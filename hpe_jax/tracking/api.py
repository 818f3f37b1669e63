"""`Tracker`, the way in for video."""

import numpy as np
from jaxtyping import Shaped

from hpe_jax.estimation import checks
from hpe_jax.estimation.faces import Faces, seen_by
from hpe_jax.geometry.camera import Camera
from hpe_jax.models.model import ModelLike, load_model
from hpe_jax.tracking import tracker


class Tracker:
    """Follows every head through one video, giving each an `id` that lasts.

    Args:
      model: as for `estimate`.
      camera: with it, rotations are in the camera's frame and `position_mm` is set.
      smooth: false gives each frame's raw measurement.
      motion_regions: false has the detector search the whole frame every time.
    """

    def __init__(
        self,
        model: ModelLike = "default",
        *,
        camera: Camera | None = None,
        smooth: bool = True,
        motion_regions: bool = True,
    ) -> None:
        if camera is not None:
            checks.check_camera(camera)
        self._settings, self._camera = tracker.Settings(load_model(model), smooth, motion_regions), camera
        self.state = tracker.init()

    def update(self, frame: Shaped[np.ndarray, "h w 3"], time_s: float) -> Faces:
        """The faces in view in an RGB, RGBA or grey frame that was taken at `time_s` seconds."""
        frame = checks.checked_images(frame)
        if frame.ndim != 3 or not isinstance(frame, np.ndarray):
            raise ValueError(f"Expected one frame of shape (H, W, 3), outside jit, got shape {frame.shape}.")
        if frame.dtype != np.uint8:
            frame = frame.astype(np.float32, copy=False)
        self.state, faces = tracker.step(self._settings, self.state, frame, float(time_s))
        return seen_by(faces, self._camera, self._settings.model.mean_face) if self._camera else faces
