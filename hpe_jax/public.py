"""The names that `hpe_jax` and `jax_hpe` export."""

# ruff: noqa: F401
from hpe_jax.estimation.estimate import estimate
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.from_landmarks import from_landmarks
from hpe_jax.geometry.camera import Camera
from hpe_jax.media.aligning import align
from hpe_jax.media.drawing import draw
from hpe_jax.media.tracked import track
from hpe_jax.models.model import Model, load_model
from hpe_jax.tracking.api import Tracker
