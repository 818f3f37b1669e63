"""The public names of `hpe_jax`."""

from hpe_jax import *  # noqa: F403
from hpe_jax import __all__, __version__  # noqa: F401
