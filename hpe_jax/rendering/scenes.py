"""Several people before a backdrop, with each head's exact pose, box and visibility."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from hpe_jax.geometry import boxes
from hpe_jax.geometry.camera import Camera, towards
from hpe_jax.rendering import heads, lighting, meshes, poses, rasterizer, textures
from hpe_jax.rendering.assets import Assets
from hpe_jax.rendering.lighting import Light
from hpe_jax.rendering.people import Person, random_person
from hpe_jax.rendering.poses import Pose

SIZE = (320, 240)
MIN_VISIBLE = 0.6  # a head that shows less is neither a head nor background to a detector
_FACE_MM = 135  # about the side of the landmarks' box
_TILE = 32  # windows grow to multiples of this, so that their buffers are used again
_BODY_MM = np.stack(np.meshgrid([-380, 380], [-260, 1450], [-200, 330]), -1).reshape(-1, 3)
_HEAD_MM = meshes.direction(np.arange(0, 360, 30), np.c_[-60:61:30]).reshape(-1, 3) * [60, 90, 75] + [
    0,
    -25,
    45,
]


class Stage(NamedTuple):
    camera: Camera  # a pinhole
    light: Light
    background: np.ndarray  # linear RGB, of the picture's size


class Scene(NamedTuple):
    """A picture, and a row for each person. An absent person's rows are NaN, and not visible."""

    image: np.ndarray  # RGB bytes
    rotations: np.ndarray  # n × 3 × 3, relative to the line of sight, as `estimate` gives without a camera
    camera_rotations: np.ndarray  # n × 3 × 3, in the camera's frame
    positions: np.ndarray  # n × 3: the landmarks' centroid in the camera's frame, in millimetres
    landmarks: np.ndarray  # n × 68 × 3, in pixels
    boxes: np.ndarray  # n × 4, tight round the landmarks
    visible: np.ndarray  # n: the share of the head that is inside the picture and behind nobody


def photograph(stage: Stage, people: Sequence[Person], placed: Sequence[Pose | None]) -> Scene:
    """Draws people, each as a whole before those who are further away.

    Args:
        stage: the camera, the light and the background.
        people: who may appear.
        placed: each one's pose, or None for one who is absent.
    """
    count, radiance = len(people), stage.background.copy()
    head, position = np.full((count, 3, 3), np.nan), np.full((count, 3), np.nan)
    points, visible = np.full((count, 68, 3), np.nan), np.zeros(count)
    clear = np.ones(radiance.shape[:2], np.float32)  # how much of each pixel nobody nearer covers
    layers = []
    present = [(index, pose) for index, pose in enumerate(placed) if pose is not None]
    for index, pose in sorted(present, key=lambda item: item[1].position[2]):
        head[index], position[index] = pose.head, pose.position
        points[index] = heads.project_landmarks(people[index], pose, stage.camera)
        probes = stage.camera.project(_HEAD_MM @ pose.head.T + pose.position).astype(np.float32)
        visible[index] = cv2.remap(clear, probes[None], None, cv2.INTER_NEAREST).mean()  # type: ignore[call-overload]
        if drawn := _layer(stage, people[index], pose):
            clear[drawn[0]] *= 1 - drawn[1][..., 3]
            layers.append(drawn)
    for window, layer in reversed(layers):
        radiance[window] = lighting.over(layer, radiance[window])
    sight = towards(meshes.unit(position))
    image = lighting.develop(radiance)
    return Scene(image, sight.swapaxes(1, 2) @ head, head, position, points, boxes.around(points), visible)


def render_scene(assets: Assets, seed: int, size: tuple[int, int] = SIZE) -> Scene:
    """One to six people from any side, with faces of 20 to 120 pixels: a function of the arguments."""
    rng = assets.rng(2, seed)
    camera = Camera.from_fov(rng.uniform(35, 70), *size)
    room = poses.facing(0, -min(abs(rng.normal(0, 18)), 50), rng.normal(0, 3))
    light = lighting.random_light(rng, room).dimmed(np.exp(rng.normal(-0.1, 0.45)))
    typical = np.exp(rng.uniform(np.log(22), np.log(100)))
    count = min(rng.integers(1, 7), round(size[0] / typical / 1.8) + 1)
    sides = np.sort(typical * np.exp(rng.normal(0, 0.3, count))).clip(20, 120)
    # Those who are further away stand higher in the picture, or nearer bodies would hide most of them.
    pixels = np.column_stack(
        [(rng.permutation(count) + rng.random(count)) / count, np.sort(rng.uniform(0.15, 0.75, count))]
    )
    placed = []
    for ray, side in zip(camera.rays(pixels * size), sides, strict=True):
        head, torso, _ = poses.random_pose(rng, room)
        placed.append(Pose(head, torso, ray * camera.fx * _FACE_MM / side))
    stage = Stage(camera, light, textures.backdrop(assets, rng, size, least=0.7) ** 2)
    return photograph(stage, [random_person(assets, rng) for _ in placed], placed)


def _layer(stage: Stage, person: Person, pose: Pose) -> tuple[tuple[slice, slice], np.ndarray] | None:
    """The part of the picture that a person may cover, and the person drawn in it."""
    size = np.array(stage.background.shape[1::-1])
    corners = _BODY_MM @ pose.torso.T + pose.position
    corners[:, 2] = corners[:, 2].clip(1)
    pixels = stage.camera.project(corners)
    low, high = (edge.clip(0, size).astype(int) for edge in (pixels.min(0), pixels.max(0)))
    if (high <= low).any():
        return None
    width, height = np.minimum(-((low - high) // _TILE) * _TILE, size).tolist()
    x, y = np.minimum(low, size - (width, height)).tolist()
    fx, fy, cx, cy = stage.camera
    layer = rasterizer.draw(person, pose, stage.light, Camera(fx, fy, cx - x, cy - y), (width, height))
    return np.s_[y : y + height, x : x + width], layer
