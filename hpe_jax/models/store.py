"""The safetensors files that hold trained nets."""

import dataclasses
import functools
import json
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors
import safetensors.numpy

from hpe_jax.arrays import PyTree
from hpe_jax.models.spec import DetectorSpec, PoseSpec

# 1 has no checksum. In 1 and 2, a detector has no spec. 4 adds `back_zoom`, and 5 `back_shift`.
FORMAT_VERSION = 5
POSE_FILE, DETECTOR_FILE = "pose.safetensors", "detector.safetensors"


@dataclasses.dataclass(frozen=True, eq=False)
class Weights:
    """A net's spec and variables. It hashes by identity, so that compiled code can be cached on it."""

    spec: Any
    variables: PyTree = dataclasses.field(repr=False)


def save_weights(path: Path, variables: PyTree, spec: PoseSpec | DetectorSpec) -> None:
    """Writes the file whole or not at all."""
    tensors = {
        jax.tree_util.keystr(keys, simple=True, separator="/"): np.ascontiguousarray(value)
        for keys, value in jax.tree.leaves_with_path(variables)
    }
    fields = dataclasses.asdict(spec)
    header = {"format_version": FORMAT_VERSION, "spec": fields, "crc32": _checksum(tensors, fields)}
    partial = path.with_suffix(".partial")
    partial.write_bytes(safetensors.numpy.save(tensors, {"hpe_jax": json.dumps(header)}))
    partial.replace(path)


def read_weights(path: Path, kind: type) -> Weights:
    """A file's weights, with a spec of this kind. The same object comes back until the file changes."""
    status = path.stat()
    return _read_weights(path.resolve(), kind, status.st_mtime_ns, status.st_ino)


@functools.lru_cache(maxsize=8)
def _read_weights(path: Path, kind: type, _modified: int, _inode: int) -> Weights:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["hpe_jax"])
            if (version := header["format_version"]) <= FORMAT_VERSION:
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                if version > 1 and header["crc32"] != _checksum(tensors, header["spec"]):
                    raise ValueError("its checksum does not match")
                if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
                    raise ValueError("some weights are not finite")
                spec = kind(**header["spec"] or {})
                return Weights(spec, _nested(tensors))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or is not an hpe-jax model ({error}).") from error
    raise ValueError(f"{path} has the newer format version {version}: upgrade hpe-jax to open it.")


def _nested(tensors: dict[str, np.ndarray]) -> PyTree:
    """Flax's `unflatten_dict`, without the time that Flax takes to import."""
    variables: PyTree = {}
    for name, tensor in tensors.items():
        *modules, leaf = name.split("/")
        parent = variables
        for module in modules:
            parent = parent.setdefault(module, {})
        parent[leaf] = tensor
    return variables


def _checksum(tensors: dict[str, np.ndarray], spec: object) -> int:
    total = zlib.crc32(json.dumps(spec, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        total = zlib.crc32(
            tensor.tobytes(), zlib.crc32(f"{name} {tensor.dtype} {tensor.shape}".encode(), total)
        )
    return total
