"""Head pose estimation for photos and video, in JAX."""

# ruff: noqa: F403, F405
import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.5.2"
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

if TYPE_CHECKING:
    from hpe_jax.public import *
else:

    def __getattr__(name: str) -> Any:
        """The names load at first use, so that the command can read its flags before JAX is imported."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("hpe_jax.public"), name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
