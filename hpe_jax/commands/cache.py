"""Keeping compiled programs between runs of a command.

JAX's own cache knows a program only once it has been traced, which takes longer than all else in a short
run. Here a program is known by what it is made from: the code, the weights, and the machine.
"""

import collections
import contextlib
import functools
import gzip
import hashlib
import os
import pickle
import sys
import threading
import uuid
from pathlib import Path

import jax
import platformdirs
from jax.experimental import serialize_executable
from jax.experimental.compilation_cache import compilation_cache

from hpe_jax.arrays import Array
from hpe_jax.estimation.compiling import Aim, compiled
from hpe_jax.estimation.programs import Compiler, Program

_MAX_BYTES = 2**29
_PACKAGE = Path(__file__).parents[1]


def replace_jaxs_cache() -> Compiler:
    """Turns JAX's cache off for the process, as what comes out of it is stored again without its code."""
    jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()
    return _cached


def _cached(function: Program, aim: Aim) -> Program:
    """`compiled`, for float32 arrays and a function that pickles, such as a `partial` of a model."""
    locks: dict[object, threading.Lock] = collections.defaultdict(threading.Lock)
    content = hashlib.sha256(pickle.dumps(function)).digest()
    program_for = functools.cache(functools.partial(_load_or_compile, function, content, aim))

    def run(*arrays: Array) -> Array:
        shapes = tuple(array.shape for array in arrays)
        with locks[shapes]:  # threads that start together compile once
            program = program_for(shapes)
        return program(*arrays)

    return run


def _load_or_compile(
    function: Program, content: bytes, aim: Aim, shapes: tuple[tuple[int, ...], ...]
) -> jax.stages.Compiled:
    """Whatever goes wrong with the cache, the run only starts slower."""
    path = None
    with contextlib.suppress(Exception):
        key = hashlib.sha256(repr((_setting(), content, aim, shapes)).encode())
        path = _folder() / f"{key.hexdigest()}-cache"
        os.utime(path)
        code, inputs, outputs = pickle.loads(gzip.decompress(path.read_bytes()))
        return serialize_executable.deserialize_and_load(code, inputs, outputs, None, jax.local_devices()[:1])
    program = compiled(function, aim).lower(*(jax.ShapeDtypeStruct(s, "float32") for s in shapes)).compile()
    if path:
        with contextlib.suppress(Exception):  # gzip is there for its checksum
            _write(path, gzip.compress(pickle.dumps(serialize_executable.serialize(program)), 0))
    return program


@functools.cache
def _setting() -> bytes:
    """All that a program depends on, besides its function and arguments."""
    from jaxlib import xla_client  # which JAX does not promise to keep

    sources = [path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))]
    versions = jax.__version__, jax.lib.__version__, sys.version
    options = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    machine = xla_client.get_topology_for_devices(jax.local_devices()).fingerprint()  # as in JAX's own cache
    return hashlib.sha256(pickle.dumps((sources, versions, options, machine))).digest()


@functools.cache
def _folder() -> Path:
    """In JAX's cache folder if there is one, and else in the user's."""
    chosen = jax.config.values["jax_compilation_cache_dir"]
    folder = (Path(chosen) / "hpe-jax" if chosen else platformdirs.user_cache_path("hpe-jax")) / "executables"
    if chosen and "://" in chosen:
        raise OSError(f"{chosen} is not on this machine.")
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    for private in (folder.parent, folder):  # whoever can write there can run code as this user
        private.mkdir(0o700, exist_ok=True)
        if hasattr(os, "getuid") and private.stat().st_uid != os.getuid():
            raise PermissionError(f"{private} is someone else's.")
        private.chmod(0o700)
    return folder


def _write(path: Path, content: bytes) -> None:
    """Adds an entry, whole or not at all, and drops the least recently used ones that no longer fit."""
    partial = path.with_suffix(f".{uuid.uuid4()}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    total = 0
    for entry in sorted(path.parent.iterdir(), key=os.path.getmtime, reverse=True):
        total += entry.stat().st_size
        if total > _MAX_BYTES:
            entry.unlink()
