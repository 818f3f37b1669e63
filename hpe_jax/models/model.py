"""A pose net and a detector together: the shipped ones, or a workdir's."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from hpe_jax.geometry.landmarks import COUNT, MeanFace
from hpe_jax.models.spec import DetectorSpec, PoseSpec
from hpe_jax.models.store import DETECTOR_FILE, POSE_FILE, Weights, read_weights

SHIPPED = Path(__file__).parent / "weights"


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A pose net and a detector, as `load_model` returns them. It hashes by identity."""

    pose: Weights
    detector: Weights
    mirror: bool = False  # whether test-time augmentation also takes each crop's mirror image
    jitters: tuple[tuple[float, ...], ...] = ((0, 0, 0, 0),)  # framings to add to TSIR's, one for each crop
    first_level: int = 1  # of the pyramid, for the detector: 1 finds faces from 24 pixels, and 2 from 48
    min_proposal: float = 0.18  # the detector's score from which a box is worth the pose net's time

    @property
    def spec(self) -> PoseSpec:
        return self.pose.spec

    @property
    def mean_face(self) -> MeanFace:
        return MeanFace(**self.pose.variables["mean_face"])


ModelLike = str | os.PathLike[str] | Model

# Crops that differ in turn, place and size. More gained nothing on the validation faces.
_SPREAD = ((4, 0.03, -0.03, -0.05), (-4, -0.03, 0.03, 0.05), (-4, 0.03, 0.03, -0.05), (4, -0.03, -0.03, 0.05))
# Each shipped model's pose file, and its other settings.
_PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "default": (POSE_FILE, {}),
    "fast": ("fast.safetensors", {"first_level": 2}),
    "accurate": (POSE_FILE, {"mirror": True, "jitters": _SPREAD, "min_proposal": 0.15}),
}


def pose_net(spec: PoseSpec, dtype: Any = jnp.float32) -> Any:
    from hpe_jax.models import agpe, chain  # Flax is slow to import, and a stored program does without

    return (chain.Chain if spec.method == "chain" else agpe.StraightenedAgpe)(spec, dtype)


def detector_net(spec: DetectorSpec) -> Any:
    from hpe_jax.models.detector import Detector

    return Detector(spec)


def load_model(model: ModelLike = "default") -> Model:
    """Loads "default", "fast", "accurate" or a training workdir.

    A workdir supplies the net that it trained; the other net is the shipped one.
    """
    if isinstance(model, Model):
        return model
    if isinstance(model, str) and model in _PRESETS:
        return _preset(model)
    pose, detector = (Path(model) / name for name in (POSE_FILE, DETECTOR_FILE))
    if not (pose.is_file() or detector.is_file()):
        raise ValueError(
            f"No model at {os.fspath(model)!r}: expected 'default', 'fast', 'accurate', "
            f"or a training workdir that holds {POSE_FILE} or {DETECTOR_FILE}."
        )
    return _checked(
        os.fspath(model),
        read_weights(pose if pose.is_file() else SHIPPED / POSE_FILE, PoseSpec),
        read_weights(detector if detector.is_file() else SHIPPED / DETECTOR_FILE, DetectorSpec),
    )


@functools.cache
def _preset(name: str) -> Model:
    file_name, settings = _PRESETS[name]
    pose = read_weights(SHIPPED / file_name, PoseSpec)
    return Model(pose, read_weights(SHIPPED / DETECTOR_FILE, DetectorSpec), **settings)


@functools.lru_cache(maxsize=8)
def _checked(folder: str, pose: Weights, detector: Weights) -> Model:
    """The model, if each file holds every array that its net needs."""

    def expected(net: Any, *shapes: tuple[int, ...]) -> Any:
        inputs = [jax.ShapeDtypeStruct((1, *shape), jnp.float32) for shape in shapes]
        return jax.tree.map(jnp.shape, jax.eval_shape(net.init, jax.random.key(0), *inputs))

    mean_face = {"mean_face": {"points": (COUNT, 3), "depth_sigma": (COUNT,)}}
    for name, weights, shapes in (
        (DETECTOR_FILE, detector, expected(detector_net(detector.spec), (16, 16, 1))),
        (POSE_FILE, pose, expected(pose_net(pose.spec), pose.spec.window_shape, (2, 3)) | mean_face),
    ):
        if jax.tree.map(jnp.shape, weights.variables) != shapes:
            raise ValueError(f"{Path(folder) / name} is damaged, or does not hold the net that it describes.")
    return Model(pose, detector)
