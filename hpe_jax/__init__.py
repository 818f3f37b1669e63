"""Head pose estimation for photos and video, in JAX."""

from hpe_jax.estimation.estimate import estimate
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry.camera import Camera
from hpe_jax.models.model import Model, load_model
from hpe_jax.tracking.api import Tracker

__version__ = "0.2.0"
__all__ = ["Camera", "Faces", "Model", "Tracker", "estimate", "load_model"]
