"""Clips of people who look about, walk, cross, leave and come back, with exact poses and identities."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from hpe_jax.geometry.camera import Camera
from hpe_jax.rendering import lighting, textures
from hpe_jax.rendering.assets import Assets
from hpe_jax.rendering.people import random_person
from hpe_jax.rendering.poses import Pose, facing
from hpe_jax.rendering.scenes import Scene, Stage, photograph

SIZE, FPS, FOV_DEG = (480, 360), 25.0, 60.0
_ROLES = {"sits": 0.5, "crosses": 0.22, "leaves": 0.18, "turns": 0.1}  # and their shares
_SEAT_MM = 340  # across the picture for each person; neighbours overlap at the shoulders


class Frame(NamedTuple):
    """A person's identity is their row in the scene, all through the clip."""

    time_s: float
    shot: int  # grows by one at each cut
    camera: Camera
    scene: Scene


def random_clip(
    assets: Assets,
    seed: int,
    *,
    people: int | None = None,
    shots: int | None = None,
    seconds: float = 10.0,
    fps: float = FPS,
    size: tuple[int, int] = SIZE,
    camera: Camera | None = None,
) -> Iterator[Frame]:
    """A clip that is a function of the assets and the seed.

    At a cut people change seats and some are left out. The backdrop and the light may change or stay.
    In a third of the clips everyone wears the same cloth.

    Args:
        people: how many; 2 to 6 by default.
        shots: how many; 1 to 4 by default.
        size: width and height.
        camera: a pinhole; by default centred, with a field of view of `FOV_DEG`.
    """
    rng = assets.rng(3, seed)
    count, shots = people or int(rng.integers(2, 7)), shots or int(rng.integers(1, 5))
    uniform = textures.cloth(assets, rng) if rng.random() < 1 / 3 else None
    avatars = np.resize(rng.permutation(len(assets.avatars)), count)
    cast = [
        random_person(assets, rng, occluders=False, avatar=assets.avatars[i], uniform=uniform)
        for i in avatars
    ]
    stage = _stage(assets, rng, size, camera)
    cuts = (np.arange(1, shots) + rng.uniform(-0.25, 0.25, shots - 1)) / shots * seconds
    times = np.arange(round(seconds * fps)) / fps
    for shot, span in enumerate(np.split(times, np.searchsorted(times, cuts))):
        other = _stage(assets, rng, size, camera)
        stage = [stage, stage._replace(light=other.light), other][rng.integers(3)]
        present = rng.permutation(count)[: rng.integers(1, count + 1) if shot else count]
        paths = dict(zip(present, _blocking(len(present), len(span), fps, stage, rng), strict=True))
        for index, time_s in enumerate(span):
            placed = [paths[person][index] if person in paths else None for person in range(count)]
            yield Frame(float(time_s), shot, stage.camera, _noisy(photograph(stage, cast, placed), rng))


def driven_clip(
    assets: Assets,
    seed: int,
    rotations: np.ndarray,
    positions: np.ndarray | None = None,
    *,
    fps: float = FPS,
    size: tuple[int, int] = SIZE,
    camera: Camera | None = None,
) -> Iterator[Frame]:
    """One random person whose head follows given poses. The torso follows the head's azimuth.

    Args:
        rotations: frames × 3 × 3, in the camera's frame.
        positions: frames × 3, in millimetres; by default 0.9 m along the optical axis.
    """
    rng = assets.rng(4, seed)
    person, stage = random_person(assets, rng, occluders=False), _stage(assets, rng, size, camera)
    rotations = Rotation.from_matrix(rotations).as_matrix()
    azimuth = np.unwrap(np.degrees(np.arctan2(rotations[:, 0, 2], rotations[:, 2, 2])), period=360)
    torsos = facing(azimuth - 40 * np.sin(np.radians(azimuth)))
    places = np.broadcast_to([0, 0, 900] if positions is None else positions, (len(rotations), 3))
    for index, pose in enumerate(map(Pose, rotations, torsos, places)):
        yield Frame(index / fps, 0, stage.camera, _noisy(photograph(stage, [person], [pose]), rng))


def full_circle(assets: Assets, seed: int, frames: int = 200) -> Iterator[Frame]:
    """A person who faces the camera, turns once round while nodding a little, and faces it again."""
    progress = np.linspace(-0.1, 1.1, frames).clip(0, 1)
    return driven_clip(assets, seed, facing(360 * progress, 10 * np.sin(4 * np.pi * progress)))


def _stage(assets: Assets, rng: np.random.Generator, size: tuple[int, int], camera: Camera | None) -> Stage:
    background = textures.backdrop(assets, rng, size, least=0.8) ** 2
    return Stage(camera or Camera.from_fov(FOV_DEG, *size), lighting.random_light(rng, np.eye(3)), background)


def _blocking(
    count: int, frames: int, fps: float, stage: Stage, rng: np.random.Generator
) -> list[list[Pose]]:
    """Each person's poses through a shot. Seats are in a row; people walk before it or behind it."""
    times = np.arange(frames) / fps
    height, width = stage.background.shape[:2]
    left, right = stage.camera.rays(np.array([[0, height * 0.45], [width, height * 0.45]]))
    distance = max(count * _SEAT_MM / (right - left)[0], 750) * rng.uniform(0.85, 1.15)
    paths = []
    for seat in (np.arange(count) + 0.5) / count:
        role = rng.choice(list(_ROLES), p=list(_ROLES.values())) if count > 1 else "sits"
        across, depth, turn = np.full(frames, seat), distance * rng.uniform(0.92, 1.08), np.zeros(frames)
        phase = (times - rng.uniform(0, 0.3) * frames / fps) / max(rng.uniform(0.5, 0.7) * frames / fps, 3)
        if role == "crosses":
            across = np.interp(
                phase, [0, 1], [seat, rng.uniform(0.75, 1.2) if seat < 0.5 else rng.uniform(-0.2, 0.25)]
            )
        elif role == "leaves":
            across = np.interp(phase, [0, 0.35, 0.65, 1], [seat, *[1.25 if seat > 0.5 else -0.25] * 2, seat])
        elif role == "turns":
            turn = 360 * phase.clip(0, 1) * rng.choice([-1, 1])
        if role in ("crosses", "leaves"):
            depth *= rng.choice([0.72, 1.3])
            across = (
                cv2.GaussianBlur(across, (0, 0), fps / 4, borderType=cv2.BORDER_REPLICATE).ravel()
                if frames
                else across
            )
            turn = -70 * np.tanh(np.diff(across, prepend=across[:1]) * fps * 4)  # towards where they go
        position = (left + across[:, None] * (right - left)) * depth
        position += rng.normal(0, [0, 60, 0]) + _glances(times, [25, 12, 30], rng)
        look = _glances(times, [26, 12, 6], rng)
        heads = facing(turn + look[:, 0], look[:, 1] - 3, look[:, 2])
        paths.append(list(map(Pose, heads, facing(turn + 0.25 * look[:, 0]), position)))
    return paths


def _glances(times: np.ndarray, sigmas: list[float], rng: np.random.Generator) -> np.ndarray:
    """Smooth moves between random values, with a rest after each."""
    moves = int(times.max(initial=0)) + 4
    knots = np.cumsum(rng.uniform([0.5, 0.5], [1.2, 1.8], (moves, 2))) - 2
    return PchipInterpolator(knots, rng.normal(0, sigmas, (moves, len(sigmas))).repeat(2, 0))(times)


def _noisy(scene: Scene, rng: np.random.Generator) -> Scene:
    """With a sensor's noise, so that no two frames are the same."""
    grain = rng.integers(-3, 4, scene.image.shape, np.int16)
    return scene._replace(image=(scene.image + grain).clip(0, 255).astype(np.uint8))
