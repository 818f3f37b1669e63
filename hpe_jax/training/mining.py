"""Hard-example mining in whole photos: what a model takes for a head, and the heads that it doubts."""

import functools
import math
import string
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float

from hpe_jax.estimation import detect, host, tiles
from hpe_jax.geometry import boxes
from hpe_jax.geometry.pyramid import Pyramid
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.model import Model
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training.face_windows import Record, Records, make_record, records_key
from hpe_jax.training.teacher import fingerprint

_MAX_OVERLAP = 0.13  # with a labelled or doubtful face
_MAX_CONTAINMENT = 0.7
_MIN_SIZE = 18
_MIN_MISTAKE = 0.08  # the detector's score
_VIEW_SIZE = 640
_ENLARGED, _INVERTED, _LETTERED = 0.35, 0.2, 0.12  # shares of the views of a photo of nobody
_HARD_SHARE = 0.12  # of the faces
_WIDE_STRIDES = (0.55, 1.3)  # finer than for other faces, to leave room round them for loose boxes
_UNLABELLED = {"rotation": np.full((3, 3), np.nan), "landmarks": np.full((68, 3), np.nan)}

Scene = dict[str, Any]
Pick = tuple[np.ndarray, np.ndarray, bool]  # an image, a box, and whether it holds a head


def scene_records(scenes: Any, spec: PoseSpec, model: Model | None, per_photo: int) -> Records:
    """Windows from whole photos.

    Args:
      scenes: the photos.
      spec: the pose net that the windows are for.
      model: with it, the windows show the photos' true heads and this detector's likeliest mistakes.
        Without those heads a net would learn to tell the data sets apart instead.
      per_photo: the number of windows from each photo. Random boxes with no head in them fill it up.
    """

    @functools.lru_cache(maxsize=1)
    def read(photo: int) -> tuple[Scene, list[Pick]]:
        scene = scenes[photo]
        if "boxes" not in scene:  # a data set of single faces
            scene = scene | {"boxes": scene["box"][None], "ignore": np.empty((0, 4), np.float32)}
        rng = np.random.default_rng(photo)
        picks = _picks(model, scene, per_photo, rng) if model else []
        return varied(scene, rng) if _is_empty(scene) else scene, picks

    def make(index: int) -> Record:
        (scene, picks), rng = read(index // per_photo), np.random.default_rng(index)
        number = index % per_photo
        image, box, is_head = picks[number] if number < len(picks) else _random_pick(scene, rng)
        stride = rng.uniform(*_WIDE_STRIDES)
        return make_record({"image": image, "box": box, **_UNLABELLED}, spec, stride, is_head)

    digest = fingerprint(model and model.detector.variables)
    return Records(f"{records_key(scenes, spec)} {per_photo} {digest}", per_photo * len(scenes), make)


def hard_positives(scenes: Any, spec: PoseSpec, model: Model) -> Records:
    """Windows round the photos' faces on which the model expects its largest errors.

    Such faces are blurred, dark or half hidden, so they have at most a rough azimuth.
    """
    large = [np.flatnonzero(boxes.side(scene["boxes"]) > _MIN_SIZE).tolist() for scene in scenes]

    @functools.cache  # and never called where the records are cached
    def hardest_first() -> list[tuple[int, int]]:
        errors: dict[tuple[int, int], float] = {}
        for photo, (scene, chosen) in enumerate(zip(scenes, large, strict=True)):
            faces = host.measure(
                model, [Pyramid(scene["image"])] * len(chosen), Roi.of_box(scene["boxes"][chosen])
            )
            errors |= {(photo, face): error for face, error in zip(chosen, faces.error_deg, strict=True)}
        return sorted(errors, key=errors.__getitem__, reverse=True)

    def make(index: int) -> Record:
        photo, face = hardest_first()[index]
        scene, stride = scenes[photo], np.random.default_rng(index).uniform(*_WIDE_STRIDES)
        labels = {"box": scene["boxes"][face], "azimuth_deg": scene["azimuths_deg"][face]}
        return make_record({"image": scene["image"], **_UNLABELLED, **labels}, spec, stride)

    key = f"{records_key(scenes, spec)} hard {fingerprint(model.pose.variables)}"
    return Records(key, math.ceil(_HARD_SHARE * sum(map(len, large))), make)


def mistakes(model: Model, scene: Scene) -> tuple[Float[np.ndarray, "n 4"], Float[np.ndarray, "m 4"]]:
    """The boxes that the detector proposes on no head, likeliest first, and the heads that it misses."""
    pyramid, heads = Pyramid(scene["image"]), scene["boxes"]
    found, logit = host.propose(model, pyramid, tiles.cover(pyramid, 1), "heads", _MIN_MISTAKE)
    is_false = (_overlap(found, scene) < 1) & (boxes.side(found) > _MIN_SIZE)
    is_missed = ~detect.same_face(heads[:, None], found[logit > 0]).any(-1) & (boxes.side(heads) > _MIN_SIZE)
    return found[is_false], heads[is_missed]


def _picks(model: Model, scene: Scene, count: int, rng: np.random.Generator) -> list[Pick]:
    heads = rng.permutation(scene["boxes"][boxes.side(scene["boxes"]) > _MIN_SIZE])
    picks = [(scene["image"], box, True) for box in np.tile(heads, (2, 1))[: count // 3]]
    # On its side, the same background draws other mistakes.
    sideways = {key: scene[key][:, [1, 0, 3, 2]] for key in ("boxes", "ignore")}
    sideways["image"] = np.ascontiguousarray(scene["image"].swapaxes(0, 1))
    views = [(scene, count // 2), (sideways, count // 4)]
    if _is_empty(scene):
        views = [(varied(scene, rng), count // 3) for _ in range(3)] + views
    for photo, most in views:
        if len(picks) >= count:
            break
        picks += [(photo["image"], box, False) for box in mistakes(model, photo)[0][:most]]
    return picks[:count]


def _is_empty(scene: Scene) -> bool:
    return not len(scene["boxes"]) and not len(scene["ignore"])


def varied(scene: Scene, rng: np.random.Generator) -> Scene:
    """Another view of a photo of nobody: stretched, and perhaps on its side, in negative or written on.

    Some are much enlarged, and so as soft as the unfocused parts of large photos, which pass for faces.
    """
    image, stretch, u = scene["image"], rng.random(3), rng.random(4)
    zoom = (3 + 9 * stretch[0] if u[0] < _ENLARGED else 0.8 * 2.5 ** stretch[0]) * 1.5 ** (stretch[1:] - 0.5)
    side = round(_VIEW_SIZE / zoom.max())
    y, x = (rng.integers(max(0, length - side) + 1) for length in image.shape[:2])
    part = image[y : y + side, x : x + side]
    part = np.ascontiguousarray(part.swapaxes(0, 1) if u[1] < 0.5 else part)
    if u[3] < _LETTERED:
        part = _lettered(part, rng.uniform(1.5, 4.5) / zoom.mean(), rng)
    part = np.atleast_3d(cv2.resize(part, None, fx=zoom[0], fy=zoom[1], interpolation=cv2.INTER_CUBIC))
    part = 255 - part if u[2] < _INVERTED else part
    noise = rng.integers(0, rng.integers(1, 11), (*part.shape[:2], 1), np.uint8)
    return scene | {"image": np.atleast_3d(cv2.add(part, noise.repeat(part.shape[2], 2)))}


def _lettered(image: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
    """The image faded, under lines of print. A round letter has the outline of a face."""
    page = (255 - rng.random() ** 2 * (255 - image)).astype(np.uint8)
    font, thickness = int(rng.integers(5)), max(1, round(scale * rng.uniform(1, 4)))
    for y in np.arange(25 * scale, len(page), 35 * scale):
        text = "".join(rng.choice(list(string.ascii_lowercase * 3 + string.printable[:75] + " " * 20), 40))
        cv2.putText(
            page, text, (0, int(y)), font, scale, (int(rng.integers(90)),) * 3, thickness, cv2.LINE_AA
        )
    return page


def _random_pick(scene: Scene, rng: np.random.Generator, tries: int = 64) -> Pick:
    """Half lie anywhere, and half just off a face, where a lost track ends up."""
    image_size, faces = np.array(scene["image"].shape[1::-1]), scene["boxes"]
    size = np.exp(rng.uniform(np.log(18), np.log(max(19, 0.6 * image_size.min())), (tries, 1)))
    middle = rng.uniform(0, 1, (tries, 2)) * image_size
    if len(faces) and rng.random() < 0.5:
        near = faces[rng.integers(len(faces))]
        size = boxes.side(near) * np.exp(rng.normal(-0.1, 0.45, (tries, 1)))
        middle = boxes.centre(near) + boxes.side(near) * rng.normal(0, 0.8, (tries, 2))
    candidates = boxes.from_centre(middle, size).astype(np.float32)
    best = np.maximum(_overlap(candidates, scene), 1).argmin()  # the first that is clear, else the clearest
    return scene["image"], candidates[best], False


def _overlap(candidates: np.ndarray, scene: Scene) -> np.ndarray:
    """Under 1 for boxes that are clear of every head. One that is merely loose round a face is not."""
    labelled = np.concatenate([scene["boxes"], scene["ignore"]])
    candidates = candidates[:, None]
    loose = boxes.containment(candidates, labelled) * (boxes.side(candidates) > boxes.side(labelled))
    return np.maximum(boxes.iou(candidates, labelled) / _MAX_OVERLAP, loose / _MAX_CONTAINMENT).max(
        -1, initial=0
    )
