"""Keeping compiled code between runs of a command."""

import contextlib
import os
import warnings

import jax
import platformdirs

_MAX_BYTES = 2**29


def cache_compiled_code() -> None:
    """Uses the user's cache folder, unless JAX has another. Without one, runs only start slower."""
    # An entry that cannot be read or written is compiled anew, which is no matter for the user.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    with contextlib.suppress(OSError, RuntimeError):  # a read-only home, or none
        folder = platformdirs.user_cache_path("hpe-jax") / "executables"
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        for private in (folder.parent, folder):  # whoever can write there can run code as this user
            private.mkdir(0o700, exist_ok=True)
            if hasattr(os, "getuid") and private.stat().st_uid != os.getuid():
                return
            private.chmod(0o700)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MAX_BYTES)  # with a limit, JAX also takes a lock
