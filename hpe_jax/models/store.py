"""Trained models, and the safetensors files that hold them."""

import dataclasses
import functools
import json
import os
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors
import safetensors.numpy
from flax import traverse_util

from hpe_jax.arrays import PyTree
from hpe_jax.geometry.landmarks import MeanFace
from hpe_jax.models.agpe import StraightenedAgpe
from hpe_jax.models.chain import Chain
from hpe_jax.models.spec import PoseSpec

FORMAT_VERSION = 1
POSE_FILE, DETECTOR_FILE = "pose.safetensors", "detector.safetensors"
SHIPPED = Path(__file__).parent / "weights"


@dataclasses.dataclass(frozen=True, eq=False)
class Weights:
    """A net's variables. It hashes by identity, so that compiled code can be cached on it."""

    variables: PyTree = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True)
class Model:
    """A pose net and a detector, as `load_model` returns them."""

    spec: PoseSpec
    pose: Weights
    detector: Weights
    mirror: bool = False  # whether to average each face with its mirror image
    min_proposal: float = 0.3  # the detector's score from which a box is worth the pose net's time

    @property
    def mean_face(self) -> MeanFace:
        return MeanFace(**self.pose.variables["mean_face"])


ModelLike = str | os.PathLike[str] | Model


def pose_net(spec: PoseSpec, dtype: Any = jnp.float32) -> Any:
    return Chain(spec, dtype) if spec.method == "chain" else StraightenedAgpe(spec, dtype)


def load_model(model: ModelLike = "default") -> Model:
    """Loads "default", "fast", "accurate" or a training workdir.

    A workdir supplies the net that it trained; the other net is the shipped one.
    """
    if isinstance(model, Model):
        return model
    if model in ("default", "fast", "accurate"):
        return _preset(model)
    pose, detector = Path(model) / POSE_FILE, Path(model) / DETECTOR_FILE
    if not (pose.is_file() or detector.is_file()):
        raise ValueError(
            f"No model at {os.fspath(model)!r}: expected 'default', 'fast', 'accurate', "
            f"or a training workdir that holds {POSE_FILE} or {DETECTOR_FILE}."
        )
    return _assemble(*(path if path.is_file() else SHIPPED / path.name for path in (pose, detector)))


def save_weights(path: Path, variables: PyTree, spec: PoseSpec | None) -> None:
    """Writes the file whole or not at all."""
    flat = traverse_util.flatten_dict(variables, sep="/")
    header = {"format_version": FORMAT_VERSION, "spec": spec and dataclasses.asdict(spec)}
    tensors = {name: np.ascontiguousarray(value) for name, value in flat.items()}
    partial = path.with_suffix(".partial")
    partial.write_bytes(safetensors.numpy.save(tensors, {"hpe_jax": json.dumps(header)}))
    partial.replace(path)


def read_weights(path: Path) -> tuple[Weights, dict[str, Any]]:
    """A file's weights and its spec. The same objects come back until the file changes."""
    status = path.stat()
    return _read_weights(path.resolve(), status.st_mtime_ns, status.st_ino)


@functools.lru_cache(maxsize=8)
def _read_weights(path: Path, _modified: int, _inode: int) -> tuple[Weights, dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["hpe_jax"])
            flat = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError(f"{path} is damaged, or is not an hpe-jax model ({error}).") from error
    if header["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {header['format_version']}: upgrade hpe-jax to open it.")
    return Weights(traverse_util.unflatten_dict(flat, sep="/")), header["spec"]


def _assemble(pose_path: Path, detector_path: Path) -> Model:
    pose, spec = read_weights(pose_path)
    return Model(PoseSpec(**spec), pose, read_weights(detector_path)[0])


@functools.cache
def _preset(name: str) -> Model:
    model = _assemble(SHIPPED / POSE_FILE, SHIPPED / DETECTOR_FILE)
    if name == "fast":
        return dataclasses.replace(model, spec=dataclasses.replace(model.spec, straighten="none"))
    return dataclasses.replace(model, mirror=True, min_proposal=0.1) if name == "accurate" else model
