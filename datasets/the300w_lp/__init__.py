"""300W-LP, by Zhu et al."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image

from hpe_datasets.base import Builder, Example, Splits, by_split, face_example
from hpe_jax.geometry import landmarks, rotations

_HELD_OUT_EVERY = 50


class The300wLpPose(Builder):
    """300W-LP's views, each followed by its mirror image. Every 50th photo's views are for validation.

    TFDS has a `the300w_lp` of its own, which needs TensorFlow; hence this name.
    """

    USUAL_NAMES = ("300W[-_]LP*",)
    DOWNLOAD_URL = "https://drive.google.com/uc?export=download&id=0B7OEHD3T4eCkVGs0TkhUWFN6N1k"
    HOW_TO_GET = "Get 300W-LP.zip from http://www.cbsr.ia.ac.cn/users/xiangyuzhu/projects/3DDFA/main.htm."

    def _splits(self, source: Path) -> Splits:
        files = self._files(source, r"/(AFW|HELEN|IBUG|LFPW)/\1_[^/]*_\d+(\.jpg|\.mat|_pts\.mat)$")
        stems = [name[:-4] for name in files.names if name.endswith(".jpg")]
        self._require(files, [name for stem in stems for name in (f"{stem}.mat", _points_file(stem))])
        held_out = set(sorted(set(map(_photo, stems)))[1::_HELD_OUT_EVERY])

        def read(stem: str) -> Iterator[Example]:
            pose = scipy.io.loadmat(io.BytesIO(files.read(f"{stem}.mat")), variable_names=["Pose_Para"])
            rotation = rotations.from_angles(np.degrees(pose["Pose_Para"][0, :3]))
            # The other file's `pt2d` belongs to the photo before it was turned.
            points = scipy.io.loadmat(io.BytesIO(files.read(_points_file(stem))))["pts_3d"]
            name, image = stem.rpartition("/")[2], files.read(f"{stem}.jpg")
            yield face_example(name, image, rotation, points)
            with Image.open(io.BytesIO(image)) as photo:
                photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(
                    flipped := io.BytesIO(), "JPEG", quality=95
                )
                points = landmarks.mirror(points) + np.array([photo.width - 1, 0])
            yield face_example(f"{name}_flip", flipped.getvalue(), rotations.mirror(rotation), points)

        return by_split(stems, lambda stem: "validation" if _photo(stem) in held_out else "train", read)


def _points_file(stem: str) -> str:
    *root, part, name = stem.split("/")
    return "/".join([*root, "landmarks", part, f"{name}_pts.mat"])


def _photo(stem: str) -> str:
    """What the views of one photo share: all but their last number."""
    return stem.rpartition("/")[2].rpartition("_")[0]
