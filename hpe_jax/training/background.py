"""Windows from whole photos, from which a net learns what is not a face."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from hpe_jax.estimation import detect
from hpe_jax.geometry import boxes
from hpe_jax.models.model import Model
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training.face_windows import Record, Records, make_record

_MAX_OVERLAP = 0.13  # with a labelled or doubtful face
_MIN_SIZE = 18
_UNLABELLED = {"rotation": np.full((3, 3), np.nan), "landmarks": np.full((68, 3), np.nan)}

Scene = dict[str, Any]
Pick = tuple[np.ndarray, np.ndarray, bool]  # an image, a box, and whether it holds a face


def background_records(scenes: Any, spec: PoseSpec) -> Records:
    """Random boxes with no face in them."""
    return _records("background", scenes, spec, 12, lambda _: [])


def face_or_not_records(scenes: Any, spec: PoseSpec, model: Model) -> Records:
    """A detector's likeliest mistakes, and random boxes, beside the true faces of the same photos.

    Without those faces a net would learn to tell the two data sets apart instead.
    """

    def pick(scene: Scene) -> list[Pick]:
        faces = [(scene["image"], box, True) for box in scene["boxes"] if boxes.side(box) > _MIN_SIZE]
        # On its side, the same background draws other mistakes.
        sideways = {key: scene[key][:, [1, 0, 3, 2]] for key in ("boxes", "ignore")}
        sideways["image"] = np.ascontiguousarray(scene["image"].swapaxes(0, 1))
        return (2 * faces)[:6] + _mistakes(model, scene)[:9] + _mistakes(model, sideways)[:5]

    digest = hashlib.sha256(b"".join(map(bytes, jax.tree.leaves(model.detector.variables)))).hexdigest()
    return _records(f"face or not {digest}", scenes, spec, 22, pick)


def _records(
    name: str, scenes: Any, spec: PoseSpec, per_photo: int, pick: Callable[[Scene], list[Pick]]
) -> Records:
    """What `pick` takes from each photo, filled up with random boxes."""

    @functools.lru_cache(maxsize=1)
    def read(photo: int) -> tuple[Scene, list[Pick]]:
        scene = scenes[photo]
        return scene, pick(scene)

    def make(index: int) -> Record:
        photo, number = divmod(index, per_photo)
        scene, picks = read(photo)
        if number < len(picks):
            image, box, is_face = picks[number]
        else:
            image, box, is_face = scene["image"], _random_box(scene, np.random.default_rng(index)), False
        return make_record({"image": image, "box": box, **_UNLABELLED}, spec, is_face)

    key = f"{name} {scenes.dataset_info.data_dir} {scenes.split} {spec.window_shape} {per_photo}"
    return Records(key, per_photo * len(scenes), make)


def _mistakes(model: Model, scene: Scene) -> list[Pick]:
    found, _ = detect.propose(model, scene["image"], 0.05)
    clear = (_overlap(found, scene) < _MAX_OVERLAP) & (boxes.side(found) > _MIN_SIZE)
    return [(scene["image"], box, False) for box in found[clear]]


def _random_box(scene: Scene, rng: np.random.Generator, tries: int = 64) -> np.ndarray:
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


def _overlap(candidates: np.ndarray, scene: Scene) -> np.ndarray:
    labelled = np.concatenate([scene["boxes"], scene["ignore"]])
    return boxes.iou(candidates[:, None], labelled).max(-1, initial=0)
