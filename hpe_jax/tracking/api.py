"""`Tracker`, the way in for video."""

import numpy as np
from jaxtyping import Shaped

from hpe_jax.estimation import checks
from hpe_jax.estimation.detect import Find
from hpe_jax.estimation.faces import Faces, to_camera_frame
from hpe_jax.geometry.camera import Camera
from hpe_jax.models.model import ModelLike, load_model
from hpe_jax.tracking import tracker
from hpe_jax.tracking.inputs import Preview, Settings


class Tracker:
    """Follows every head through one video, giving each person an `id` that lasts.

    Args:
      model: as for `estimate`.
      camera: with it, rotations are in the camera's frame and `position_mm` is set.
      smooth: false gives each frame's raw measurement.
      motion_regions: false has the detector search the whole frame, whether or not anything moved.
      find: "heads" also starts on heads that show no face. One that turns away is followed either way.
      people: how many people the whole video has. Ids then run from 0 to `people - 1`.
      max_faces: follow only so many faces at a time, the largest.
      min_size: leave out faces of fewer pixels. Under 24 the search looks closer, and takes longer.
    """

    def __init__(
        self,
        model: ModelLike = "default",
        *,
        camera: Camera | None = None,
        smooth: bool = True,
        motion_regions: bool = True,
        find: Find = "faces",
        people: int | None = None,
        max_faces: int | None = None,
        min_size: float | None = None,
    ) -> None:
        self._settings = Settings(
            load_model(model), smooth, motion_regions, find, people, max_faces, min_size, camera
        )
        self.state = tracker.init()

    def update(
        self, frame: Shaped[np.ndarray, "h w ..."], time_s: float, preview: Preview | None = None
    ) -> Faces:
        """Takes in the next frame.

        Args:
          frame: RGB, RGBA or grey.
          time_s: when it was taken, in seconds. Times may be uneven, and may not go back.
          preview: for a grey frame of a colour video, a function from (width, height) to the frame in RGB
            at that size. Colour tells people apart, and only some frames need it.

        Returns:
          The faces in view, in order of `id`.
        """
        frame = checks.checked_images(frame)
        if frame.ndim != 3 or not isinstance(frame, np.ndarray):
            raise ValueError(f"Expected one frame of shape (H, W, 3), outside jit, got shape {frame.shape}.")
        if frame.dtype != np.uint8:
            frame = frame.astype(np.float32, copy=False)
        self.state, faces = tracker.step(self._settings, self.state, frame, float(time_s), preview)
        camera, model = self._settings.camera, self._settings.model
        return to_camera_frame(faces, camera, model.mean_face) if camera else faces
