"""Head pose estimation for photos and video, in JAX."""

from hpe_jax.estimation.estimate import estimate
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.from_landmarks import from_landmarks
from hpe_jax.geometry.camera import Camera
from hpe_jax.media.aligning import align
from hpe_jax.media.drawing import draw
from hpe_jax.media.tracked import track
from hpe_jax.models.model import Model, load_model
from hpe_jax.tracking.api import Tracker

__version__ = "0.5.1"
__all__ = [
    "Camera",
    "Faces",
    "Model",
    "Tracker",
    "align",
    "draw",
    "estimate",
    "from_landmarks",
    "load_model",
    "track",
]
