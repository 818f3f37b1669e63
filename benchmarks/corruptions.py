"""Ways to make a labelled face harder. They share no code with the training's augmentation."""

import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from hpe_jax.geometry import boxes, rotations

Example = dict[str, Any]
Rng = np.random.Generator


def turned(face: Example, rng: Rng, degrees: float | None = None) -> Example:
    degrees = rng.uniform(-180, 180) if degrees is None else degrees * rng.choice((-1, 1))
    size = face["image"].shape[1::-1]
    matrix = cv2.getRotationMatrix2D((np.array(size) - 1) / 2, -degrees, 1)
    return _moved(face, cv2.warpAffine(face["image"], matrix, size, flags=cv2.INTER_CUBIC), matrix) | {
        "rotation": rotations.turn(face["rotation"], np.float32(degrees))
    }


def reboxed(face: Example, rng: Rng, scale: float | None = None) -> Example:
    """The box scaled, and moved by 15% of the face in a random direction."""
    scale, direction = scale or rng.uniform(0.8, 1.6), rng.uniform(0, 2 * np.pi)
    shift = 0.15 * boxes.side(face["box"]) * np.array([np.cos(direction), np.sin(direction)])
    box = boxes.from_centre(boxes.centre(face["box"]) + shift, scale * boxes.extent(face["box"]))
    return face | {"box": box}


def small(face: Example, _rng: Rng) -> Example:
    """The box's longer side becomes 24 pixels."""
    size = np.array(face["image"].shape[1::-1])
    reduced = (size * 24 / boxes.side(face["box"])).round().astype(int)
    image, scale = cv2.resize(face["image"], reduced.tolist(), interpolation=cv2.INTER_AREA), reduced / size
    return _moved(face, image, np.c_[np.diag(scale), scale / 2 - 0.5])


def dark(face: Example, rng: Rng) -> Example:
    """An eighth of the brightness, under sensor noise of one grey level."""
    noise = rng.standard_normal(face["image"].shape, np.float32)
    return face | {"image": (face["image"] / np.float32(8) + noise).round().clip(0).astype(np.uint8)}


def grey(face: Example, _rng: Rng) -> Example:
    """The channels' plain mean, which is not the grey that the model makes."""
    return face | {"image": cv2.transform(face["image"], np.full((3, 3), 1 / 3))}


def blurred(face: Example, _rng: Rng) -> Example:
    """A Gaussian of 2.5% of the face."""
    return face | {"image": cv2.GaussianBlur(face["image"], (0, 0), 0.025 * boxes.side(face["box"]))}


def masked(face: Example, rng: Rng) -> Example:
    outline = cv2.convexHull(face["landmarks"][np.r_[1:16, 28, 30], :2].round().astype(np.int32))
    colour = [(160, 200, 230), (240, 240, 240), (25, 25, 25)][rng.integers(3)]
    return face | {"image": cv2.fillConvexPoly(face["image"].copy(), outline, colour, cv2.LINE_AA)}


def sunglasses(face: Example, _rng: Rng) -> Example:
    image, size = face["image"].copy(), boxes.side(face["box"])
    eyes = face["landmarks"][36:48, :2].reshape(2, 6, 2).mean(1)
    lean = -float(rotations.anchor_angle(face["rotation"]))
    width = max(0.88 * np.linalg.norm(eyes[0] - eyes[1]), 0.12 * size)
    for eye in eyes.tolist():
        cv2.ellipse(image, (eye, (width, 0.26 * size), lean), (15, 15, 15), cv2.FILLED, cv2.LINE_AA)
    _stroke(image, *eyes, (15, 15, 15), 0.03 * size)
    return face | {"image": image}


def hand(face: Example, rng: Rng) -> Example:
    """A palm on the jaw with four fingers across the face, in the face's own colour."""
    image, size, points = face["image"].copy(), boxes.side(face["box"]), face["landmarks"][:, :2]
    column, row = points[30].astype(int).clip(0, np.array(image.shape[1::-1]) - 1)
    skin, palm = image[row, column], points[rng.integers(3, 14)]
    along = (points[30] - palm) / np.linalg.norm(points[30] - palm)
    for finger in np.linspace(-0.15, 0.15, 4) * size:
        root = palm + finger * along[::-1] * [1, -1]
        for shade, thickness in ((0.6, 0.105), (1, 0.085)):
            _stroke(image, root, root + 0.45 * size * along, (shade * skin).tolist(), thickness * size)
    _stroke(image, palm, palm - 0.2 * size * along, skin.tolist(), 0.4 * size)
    return face | {"image": image}


def _stroke(image: np.ndarray, start: np.ndarray, end: np.ndarray, colour: Any, thickness: float) -> None:
    ends = (point.round().astype(int).tolist() for point in (start, end))
    cv2.line(image, *ends, colour, max(1, round(float(thickness))), cv2.LINE_AA)


def _moved(face: Example, image: np.ndarray, matrix: np.ndarray) -> Example:
    points = face["landmarks"][:, :2] @ matrix[:, :2].T + matrix[:, 2]
    return face | {"image": image, "landmarks": points, "box": boxes.around(points)}


CASES: dict[str, Callable[[Example, Rng], Example]] = {
    "clean": lambda face, _: face,
    "any turn": turned,
    "turned by 90": functools.partial(turned, degrees=90),
    "upside down": functools.partial(turned, degrees=180),
    "loose boxes": reboxed,
    "boxes of 0.8": functools.partial(reboxed, scale=0.8),
    "boxes of 1.6": functools.partial(reboxed, scale=1.6),
    "boxes of 2.5": functools.partial(reboxed, scale=2.5),
    **{corrupt.__name__: corrupt for corrupt in (small, dark, grey, blurred, masked, sunglasses, hand)},
}
