"""The BIWI Kinect head pose database, by Fanelli et al."""

import dataclasses
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from hpe_datasets.base import Builder, Example, Splits, by_split, face_example
from hpe_jax import Camera, estimate
from hpe_jax.geometry import boxes
from hpe_jax.photos import read_photo

_SAME_PERSON = {"21": "02", "15": "03", "18": "05", "22": "07"}
_TRAIN_SHARE = 0.7
_FACE_MM = 150  # the side of a typical landmark box


@dataclasses.dataclass(eq=False)
class BiwiConfig(tfds.core.BuilderConfig):
    by: str = "person"  # or "frame", which puts near-identical frames on both sides
    seed: int = 0
    calibrated: bool = True  # whether rgb.cal turns the labels into the colour camera's frame


class Biwi(Builder):
    """Every frame of BIWI, split 70/30.

    `box` is the detected face at the labelled head position, or, where `detected` is false, a box of
    typical size there.
    """

    BUILDER_CONFIGS: ClassVar = [
        BiwiConfig(
            name=f"{by}{seed}{'' if calibrated else '_uncalibrated'}", by=by, seed=seed, calibrated=calibrated
        )
        for calibrated in (True, False)
        for by in ("person", "frame")
        for seed in range(3)
    ]
    USUAL_NAMES = ("kinect_head_pose_db*", "hpdb", "faces_0", "[Bb][Ii][Ww][Ii]*gz", "[Bb][Ii][Ww][Ii]")
    DOWNLOAD_URL = "https://data.vision.ee.ethz.ch/cvl/gfanelli/kinect_head_pose_db.tgz"
    HOW_TO_GET = "Get kinect_head_pose_db.tgz (6 GB) from ETH Zürich, or Kaggle's copy of it."

    def _features(self) -> dict[str, Any]:
        return super()._features() | {"person": tfds.features.Text(), "detected": np.bool_}

    def _splits(self, source: Path) -> Splits:
        files = self._files(source, r"/\d\d/(rgb\.cal|frame_\d+_(rgb\.png|pose\.txt))$")
        frames = sorted({name.rpartition("_")[0] for name in files.names if not name.endswith(".cal")})
        needed = [name for f in frames for name in (f"{f}_rgb.png", f"{f}_pose.txt", _calibration_file(f))]
        self._require(files, needed)

        def read(frame: str) -> Iterator[Example]:
            pose = _numbers(files.read(f"{frame}_pose.txt"), 12)
            calibration = _numbers(files.read(_calibration_file(frame)), 25)
            rotation, position = pose[:9].reshape(3, 3), pose[9:]
            to_colour, offset = calibration[13:22].reshape(3, 3), calibration[22:]
            image = files.read(f"{frame}_rgb.png")
            box, detected = _face_box(
                image, Camera(*calibration[[0, 4, 2, 5]]), to_colour @ position + offset
            )
            if self.builder_config.calibrated:
                rotation = to_colour @ rotation
            example = face_example("/".join(frame.split("/")[-2:]), image, rotation, box=box)
            yield example | {"person": _person(frame), "detected": detected}

        return by_split(frames, splitter(frames, self.builder_config.by, self.builder_config.seed), read)


def splitter(frames: list[str], by: str, seed: int) -> Callable[[str], str]:
    """The function from a frame to its split. One person alone leaves no test split."""
    unit = _person if by == "person" else str
    units = np.random.RandomState(seed).permutation(sorted(set(map(unit, frames))))  # a frozen stream
    train = set(units[: round(_TRAIN_SHARE * len(units))].tolist())
    return lambda frame: "train" if unit(frame) in train else "test"


def _person(frame: str) -> str:
    sequence = frame.split("/")[-2]
    return _SAME_PERSON.get(sequence, sequence)


def _calibration_file(frame: str) -> str:
    return f"{frame.rpartition('/')[0]}/rgb.cal"


def _numbers(text: bytes, count: int) -> np.ndarray:
    numbers = np.array(text.decode("utf-8-sig").split()[:count], np.float32)
    if len(numbers) < count or not np.isfinite(numbers).all():
        raise ValueError(f"expected {count} finite numbers, found {len(numbers)} values")
    return numbers


def _face_box(image: bytes, camera: Camera, head: np.ndarray) -> tuple[np.ndarray, bool]:
    """Others walk behind the subject, so only a face of the right size at the labelled head counts."""
    middle, size = camera.project(head), camera.fx * _FACE_MM / head[2]
    found = estimate(read_photo(io.BytesIO(image))).box
    distance = np.linalg.norm(boxes.centre(found) - middle, axis=-1) / size
    distance[abs(np.log(boxes.side(found) / size)) > 0.5] = np.inf
    if len(found) and distance.min() < 0.9:
        return found[distance.argmin()], True
    return boxes.from_centre(middle, np.full(2, size)), False
