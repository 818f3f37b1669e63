"""Windows with no face in them, from which a net learns to say so."""

import functools
import hashlib
from typing import Any

import jax
import numpy as np

from hpe_jax.estimation import detect
from hpe_jax.geometry import boxes
from hpe_jax.models.spec import PoseSpec
from hpe_jax.models.store import Weights
from hpe_jax.training.face_windows import Record, Records, make_record

_PER_PHOTO = 12
_MISTAKES_PER_PHOTO = 7
_MAX_OVERLAP = 0.13  # with a labelled or doubtful face
_UNLABELLED = {"rotation": np.full((3, 3), np.nan), "landmarks": np.full((68, 3), np.nan)}


def background_records(scenes: Any, spec: PoseSpec, detector: Weights | None = None) -> Records:
    """The detector's likeliest mistakes in each photo, if one is given, then random boxes."""

    @functools.lru_cache(maxsize=1)
    def read(photo: int) -> tuple[dict[str, Any], np.ndarray]:
        scene = scenes[photo]
        found = detect.propose(detector, scene["image"], 0.03)[0] if detector else np.empty((0, 4))
        clear = (_overlap(found, scene) < _MAX_OVERLAP) & (boxes.side(found) > 18)
        return scene, found[clear][:_MISTAKES_PER_PHOTO]

    def make(index: int) -> Record:
        photo, number = divmod(index, _PER_PHOTO)
        scene, mistakes = read(photo)
        box = mistakes[number] if number < len(mistakes) else _random_box(scene, np.random.default_rng(index))
        return make_record({"image": scene["image"], "box": box, **_UNLABELLED}, spec, is_face=False)

    key = f"background {scenes.dataset_info.data_dir} {scenes.split} {spec.window_shape} {_PER_PHOTO}"
    if detector:
        key += hashlib.sha256(b"".join(map(bytes, jax.tree.leaves(detector.variables)))).hexdigest()
    return Records(key, _PER_PHOTO * len(scenes), make)


def _random_box(scene: dict[str, Any], rng: np.random.Generator, tries: int = 64) -> np.ndarray:
    """Half lie anywhere, and half just off a face, where a lost track ends up."""
    image_size, faces = np.array(scene["image"].shape[1::-1]), scene["boxes"]
    size = np.exp(rng.uniform(np.log(18), np.log(max(19, 0.6 * image_size.min())), (tries, 1)))
    middle = rng.uniform(0, 1, (tries, 2)) * image_size
    if len(faces) and rng.random() < 0.5:
        near = faces[rng.integers(len(faces))]
        size = boxes.side(near) * np.exp(rng.normal(-0.1, 0.45, (tries, 1)))
        middle = boxes.centre(near) + boxes.side(near) * rng.normal(0, 0.7, (tries, 2))
    candidates = boxes.from_centre(middle, size).astype(np.float32)
    overlap = np.maximum(_overlap(candidates, scene), _MAX_OVERLAP)
    return candidates[overlap.argmin()]  # the first that is clear, else the clearest


def _overlap(candidates: np.ndarray, scene: dict[str, Any]) -> np.ndarray:
    labelled = np.concatenate([scene["boxes"], scene["ignore"]])
    return boxes.iou(candidates[:, None], labelled).max(-1, initial=0)
