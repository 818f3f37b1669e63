"""Rendered heads through wide lenses: the error 45° off the optical axis, against that on it.

python benchmarks/lens.py DATA [--model=default] [--count=200]

Each head is drawn once, by a camera aimed at it, and OpenCV's lens models place it in the wide picture.
So both places show the same side of the same head. It needs the `render` extra.
"""

import argparse
import collections
import functools

import cv2
import numpy as np
from common import report

import jax_hpe
from hpe_jax.geometry import boxes, rotations
from hpe_jax.rendering import lighting, poses, rasterizer, textures
from hpe_jax.rendering.assets import load_assets
from hpe_jax.rendering.people import random_person

SIZE, FOV_DEG, DISTANCE_MM = (1280, 720), 120, 900
CLOSE_UP = jax_hpe.Camera(800, 800, 191.5, 191.5)
CLOSE_UP_SIZE = (384, 384)
# For each lens: OpenCV's coefficients, and whether they are a fisheye's.
LENSES = {
    "pinhole": ((0, 0, 0, 0), False),
    "barrel": ((0.05, 0, 0, 0, 0, 0.3, 0, 0), False),
    "fisheye": ((-0.03, 0.005, 0, 0), True),
}


def project(points: np.ndarray, K: np.ndarray, lens: str) -> np.ndarray:
    coefficients, fisheye = LENSES[lens]
    model, still = cv2.fisheye if fisheye else cv2, np.zeros(3)
    return model.projectPoints(points[None], still, still, K, np.array(coefficients, float))[0].reshape(-1, 2)


@functools.cache
def matrix(lens: str) -> np.ndarray:
    """The camera matrix that puts half the field of view at the picture's edge."""
    edge = project(np.array([[np.tan(np.radians(FOV_DEG / 2)), 0, 1]]), np.eye(3), lens)[0, 0]
    focal = SIZE[0] / 2 / edge
    return np.array([[focal, 0, (SIZE[0] - 1) / 2], [0, focal, (SIZE[1] - 1) / 2], [0, 0, 1]])


@functools.cache
def into_close_up(lens: str, angle: float) -> np.ndarray:
    """For each pixel of the wide picture, its place in a close-up aimed `angle` to the right."""
    coefficients, fisheye = LENSES[lens]
    pixels = np.indices(SIZE, float).T.reshape(-1, 1, 2)
    arguments = (pixels, matrix(lens), np.array(coefficients, float))
    criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-4)
    flat = (
        cv2.fisheye.undistortPoints(*arguments)
        if fisheye
        else cv2.undistortPoints(*arguments, criteria=criteria)
    )
    rays = np.column_stack([flat.reshape(-1, 2), np.ones(len(pixels))]) @ poses.facing(angle)
    rays[:, 2] = rays[:, 2].clip(0.01)
    return CLOSE_UP.project(rays).reshape(*SIZE[::-1], 2).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--model", default="default")
    parser.add_argument("--count", type=int, default=200)
    flags = parser.parse_args()
    assets, errors = load_assets(flags.data, "validation"), collections.defaultdict(list)
    for seed in range(flags.count):
        rng = np.random.default_rng(seed)
        person, head = random_person(assets, rng), poses.facing(*rng.uniform(-1, 1, 3) * [50, 25, 15])
        pose = poses.Pose(head, np.eye(3), np.array([0, 0, DISTANCE_MM]))
        layer = rasterizer.draw(
            person, pose, lighting.random_light(rng, np.eye(3)), CLOSE_UP, CLOSE_UP_SIZE, 1
        )
        close_up = lighting.develop(lighting.over(layer, textures.backdrop(assets, rng, CLOSE_UP_SIZE) ** 2))
        for lens, (coefficients, fisheye) in LENSES.items():
            camera = jax_hpe.Camera.from_matrix(matrix(lens), coefficients, fisheye=fisheye)
            for angle in (0, 45):
                sight, image = (
                    poses.facing(angle),
                    cv2.remap(close_up, into_close_up(lens, angle), None, cv2.INTER_LINEAR),
                )
                points = project((person.landmarks @ head.T + pose.position) @ sight.T, matrix(lens), lens)
                for name, given in (("calibrated", camera), ("uncalibrated", None)):
                    faces = jax_hpe.estimate(
                        image, boxes=boxes.around(points)[None], model=flags.model, camera=given
                    )
                    truth = sight @ head if given else head  # without a camera, relative to the line of sight
                    errors[lens, name, angle].append(rotations.geodesic_angle(faces.rotation[0], truth))
    for lens in LENSES:
        for name in ("calibrated", "uncalibrated"):
            on, off = (float(np.mean(errors[lens, name, angle])) for angle in (0, 45))
            report(
                f"{FOV_DEG}° {lens} lens, {name}", heads=flags.count, on_axis=on, off_axis=off, worse=off - on
            )


if __name__ == "__main__":
    main()
