"""`from_landmarks` beside `cv2.solvePnP`, with the same mean face, on a data set's labelled landmarks.

python benchmarks/landmarks.py DATA [aflw2000]
"""

import sys
from collections.abc import Callable

import cv2
import numpy as np
from common import report

import hpe_datasets
from hpe_jax import load_model
from hpe_jax.estimation.from_landmarks import from_landmarks
from hpe_jax.geometry import camera, landmarks, rotations

NOISE = (0.0, 0.02)  # added to each coordinate, as a share of the face's size


def solve_pnp(points: np.ndarray, K: np.ndarray) -> np.ndarray:
    """SQPnP's pose, polished by Levenberg-Marquardt, and given relative to the line of sight."""
    face, points = load_model().mean_face.points.astype(float), points.astype(float)
    _, vector, position = cv2.solvePnP(face, points, K, None, flags=cv2.SOLVEPNP_SQPNP)
    vector, position = cv2.solvePnPRefineLM(face, points, K, None, vector, position)
    return camera.towards(position.ravel() / np.linalg.norm(position)).T @ cv2.Rodrigues(vector)[0]


def main(data: str, dataset: str = "aflw2000") -> None:
    examples = [e | {"image": e["image"].shape} for e in hpe_datasets.load(dataset, data)]
    truth, labelled = (np.stack([e[key] for e in examples]) for key in ("rotation", "landmarks"))
    angles = np.stack([e.get("angles", rotations.to_angles(e["rotation"])) for e in examples])

    def with_focal_length(widths: float) -> Callable[[np.ndarray], np.ndarray]:
        matrices = [
            np.array([[widths * width, 0, width / 2], [0, widths * width, height / 2], [0, 0, 1]])
            for height, width, _ in (e["image"] for e in examples)
        ]
        return lambda points: np.stack(list(map(solve_pnp, points, matrices)))

    methods = {
        "from_landmarks": lambda points: from_landmarks(points).rotation,
        "solvePnP, focal length of one width": with_focal_length(1),
        "solvePnP, focal length of ten widths": with_focal_length(10),
    }
    size = 3 * landmarks.radius(labelled)[:, None, None]
    for noise in NOISE:
        points = labelled[..., :2] + noise * size * np.random.default_rng(0).normal(size=(len(size), 68, 2))
        for name, method in methods.items():
            rotation = method(points)
            report(
                name,
                noise=noise,
                mae_deg=float(abs(rotations.wrap(rotations.to_angles(rotation) - angles)).mean()),
                geodesic_deg=float(rotations.geodesic_angle(rotation, truth).mean()),
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
