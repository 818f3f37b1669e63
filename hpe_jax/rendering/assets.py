"""What a split is rendered from: avatars, photos of faces to lay over them, and backdrops."""

import dataclasses
import functools
import io
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from hpe_jax.geometry import landmarks, rotations
from hpe_jax.rendering.avatars import Avatar, load_avatar

SPLITS = ("train", "validation")
FRONTAL_DEG = 12  # a photo turned further shows too little of one cheek
_TURNED_DEG = (22, 45)  # one that shows the other cheek as far as the ear
_MAX_LIP_GAP = 0.2  # of the landmarks' radius


class FacePhoto(NamedTuple):
    image: bytes
    points: np.ndarray  # 68 × 3, in pixels
    azimuth: float


@dataclasses.dataclass(frozen=True, eq=False)
class Assets:
    split: str
    avatars: tuple[Avatar, ...]
    faces: tuple[FacePhoto, ...] = ()
    backdrops: tuple[bytes, ...] = ()

    def rng(self, *keys: int) -> np.random.Generator:
        """A generator that is a function of the split and the keys."""
        return np.random.default_rng([SPLITS.index(self.split), len(keys), *keys])

    @functools.cached_property
    def mean_face(self) -> np.ndarray:
        """The photos' mean landmarks, facing the camera, with a radius of 1."""
        return np.mean([aligned(face.points, self.avatars[0].landmarks) for face in self.faces[:500]], 0)


def load_assets(folder: str | os.PathLike[str], split: str) -> Assets:
    """Reads one split's share of a folder.

    Args:
        folder: holds `avatars/*.npz`, and may hold Parquet files in `faces/` and `no-faces/`.
        split: "train" or "validation". The two share no avatar and no photo.
    """
    if split not in SPLITS:
        raise ValueError(f"The split must be one of {SPLITS}, not {split!r}.")
    root = Path(folder)
    paths = sorted(root.glob("avatars/*.npz"))
    held_out = validation_avatars([path.stem for path in paths])
    paths = [path for path in paths if (path.stem in held_out) == (split == "validation")]
    if not paths:
        raise ValueError(
            f"{root / 'avatars'} has no avatar for the {split} split: it needs two of one group."
        )
    faces = [face for path in sorted(root.glob(f"faces/{split}*.parquet")) for face in _usable_faces(path)]
    backdrops = [
        image
        for path in sorted(root.glob(f"no-faces/{split}*.parquet"))
        for image in _columns(path, "image")[0]
    ]
    return Assets(split, tuple(map(load_avatar, paths)), tuple(faces), tuple(backdrops))


def group_of(name: str) -> str:
    """The first word of an avatar's name. VALID puts `X_` before some names, which is no group."""
    return name.removeprefix("X_").split("_")[0]


def validation_avatars(names: list[str]) -> set[str]:
    """One avatar from each group of two or more: its first and its last in turn, to mix the sexes."""
    groups = sorted({group_of(name) for name in names})
    members = [sorted(name for name in names if group_of(name) == group) for group in groups]
    return {group[-(index % 2)] for index, group in enumerate(members) if len(group) > 1}


def decode(image: bytes) -> np.ndarray:
    with Image.open(io.BytesIO(image)) as opened:
        return np.asarray(opened.convert("RGB"))


def aligned(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The points centred, scaled to a radius of 1 and turned to lie best on the target."""
    points = landmarks.centred(points) / landmarks.radius(points)
    u, _, vt = np.linalg.svd(points.T @ landmarks.centred(target))
    return points @ u @ vt


def _usable_faces(path: Path) -> list[FacePhoto]:
    images, rotation, flat = _columns(path, "image", "rotation", "landmarks")
    points = np.array(flat, np.float32).reshape(len(images), 68, 3)
    azimuth, elevation, _ = rotations.to_direction(np.array(rotation, np.float32).reshape(-1, 3, 3)).T
    lip_gap = np.linalg.norm(points[:, 62] - points[:, 66], axis=-1) / landmarks.radius(points)
    turn = np.abs(azimuth)
    usable = (turn < FRONTAL_DEG) | ((turn > _TURNED_DEG[0]) & (turn < _TURNED_DEG[1]))
    usable &= (np.abs(elevation) < FRONTAL_DEG) & (lip_gap < _MAX_LIP_GAP)
    return [FacePhoto(images[index], points[index], azimuth[index]) for index in np.flatnonzero(usable)]


def _columns(path: Path, *names: str) -> list[list]:
    with path.open("rb") as file:  # Arrow would take some names for addresses
        table = pq.read_table(file, columns=list(names))
    return [table[name].to_numpy().tolist() for name in names]
