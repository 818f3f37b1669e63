"""One head in a square picture, with its exact rotation."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from hpe_jax.geometry import boxes
from hpe_jax.geometry.camera import Camera
from hpe_jax.geometry.roi import Roi
from hpe_jax.rendering import lighting, poses, rasterizer, textures
from hpe_jax.rendering.assets import Assets
from hpe_jax.rendering.people import Person, random_person
from hpe_jax.rendering.poses import Pose

SIZE = 128
_BACK_ZOOM, _BACK_SHIFT = 1.5, 0.45  # see `Roi.to_head`
_VIEWS_OF_A_PERSON = 4  # making a person costs as much as drawing one


class Head(NamedTuple):
    name: str  # the avatar's, a slash, and the seed
    image: bytes  # JPEG
    rotation: np.ndarray  # 3 × 3, relative to the line of sight
    landmarks: np.ndarray  # 68 × 3, in pixels


def render_head(assets: Assets, seed: int) -> Head:
    """A random head. The same assets and seed give the same head."""
    rng = assets.rng(0, seed)
    person = _person(assets, seed // _VIEWS_OF_A_PERSON)
    head, torso, room = poses.random_pose(rng)
    pose = Pose(head, torso, np.array([0, 0, 400 * 10 ** rng.random()]))
    camera = close_up(person, pose, rng.uniform(58, 64))
    layer = rasterizer.draw(person, pose, lighting.random_light(rng, room), camera, (SIZE, SIZE))
    image = lighting.develop(_exposed(layer, _background(assets, rng), rng))
    if rng.random() < 0.1:
        image = _motion_blurred(image, rng)
    encoded = lighting.jpeg(image, int(rng.integers(60, 96)))
    return Head(f"{person.name}/{seed}", encoded, head, project_landmarks(person, pose, camera))


def close_up(person: Person, pose: Pose, box_side: float, size: int = SIZE) -> Camera:
    """The camera that centres the face's box, or from behind the head's, in a square picture at that side."""
    face = Roi.of_box(boxes.around(project_landmarks(person, pose, Camera(1, 1, 0, 0))))
    head = face.to_head(pose.head, _BACK_ZOOM, _BACK_SHIFT)
    focal = box_side / head.size
    return Camera(focal, focal, *((size - 1) / 2 - focal * head.centre))


def project_landmarks(person: Person, pose: Pose, camera: Camera) -> np.ndarray:
    """68 × 3 in pixels, hidden points too. z has mean 0 and grows away from the camera."""
    offsets = person.landmarks @ pose.head.T
    return np.column_stack(
        [camera.project(offsets + pose.position), offsets[:, 2] * camera.fx / pose.position[2]]
    )


@functools.lru_cache(maxsize=1)
def _person(assets: Assets, seed: int) -> Person:
    return random_person(assets, assets.rng(1, seed))


def _background(assets: Assets, rng: np.random.Generator) -> np.ndarray:
    """Linear light from a photo, which may be out of focus or fade into a plain wall."""
    image = textures.backdrop(assets, rng, (SIZE, SIZE))
    if rng.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.7, 3))
    if rng.random() < 0.25:
        image += np.float32(rng.uniform(0.6, 1)) * (np.float32(rng.uniform(0.15, 0.95)) - image)
    return image * image


def _motion_blurred(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    streak, reach = np.zeros((7, 7), np.float32), rng.integers(-3, 4, 2)
    cv2.line(streak, (3 - reach).tolist(), (3 + reach).tolist(), 1)
    return cv2.filter2D(image, -1, streak / streak.sum())


def _exposed(layer: np.ndarray, background: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The person before the background, at times dark against its glare."""
    gain = np.exp(rng.normal(0, 0.35))
    if rng.random() < 0.12:
        gain, background = (
            np.exp(rng.uniform(-3.2, -0.9)),
            background * rng.uniform(0, 1.5) + rng.uniform(0.3, 1),
        )
    radiance = lighting.over(cv2.multiply(layer, (gain, gain, gain, 1)), background)
    return radiance + np.float32(rng.uniform(0, 0.2) ** 2) * cv2.blur(radiance, (21, 21))  # veiling glare
