"""The public names of `hpe_jax`."""

from hpe_jax import Camera, Faces, Model, Tracker, estimate, load_model

__all__ = ["Camera", "Faces", "Model", "Tracker", "estimate", "load_model"]
