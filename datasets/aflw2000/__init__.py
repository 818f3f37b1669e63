"""AFLW2000-3D, by Zhu et al."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from hpe_datasets.base import Builder, Example, Splits, by_split, face_example, float_tensor
from hpe_jax.geometry import rotations

_MAX_ANGLE = 99


class Aflw2000(Builder):
    """The AFLW2000 test set: by the usual protocol, the 1,969 faces whose labels lie within ±99°."""

    USUAL_NAMES = ("AFLW2000*",)
    DOWNLOAD_URL = "http://www.cbsr.ia.ac.cn/users/xiangyuzhu/projects/3DDFA/Database/AFLW2000-3D.zip"
    HOW_TO_GET = "Get AFLW2000-3D.zip from http://www.cbsr.ia.ac.cn/users/xiangyuzhu/projects/3DDFA/main.htm."

    def _features(self) -> dict[str, Any]:
        # Leaderboards compare with the angles as labelled, and a matrix cannot give back a yaw past 90°.
        return super()._features() | {"angles": float_tensor(3)}

    def _splits(self, source: Path) -> Splits:
        files = self._files(source, r"(?<!/Code)/image\d{5}\.(jpg|mat)$")
        stems = sorted({name[:-4] for name in files.names})
        self._require(files, [stem + suffix for stem in stems for suffix in (".jpg", ".mat")])

        def read(stem: str) -> Iterator[Example]:
            labels = scipy.io.loadmat(io.BytesIO(files.read(f"{stem}.mat")))
            angles = np.degrees(labels["Pose_Para"][0, :3]).astype(np.float32)
            if abs(angles).max() <= _MAX_ANGLE:
                points = labels["pt3d_68"].T * [1, 1, -1]  # its z points at the viewer
                points[:, 2] -= points[:, 2].mean()
                image, rotation = files.read(f"{stem}.jpg"), rotations.from_angles(angles)
                yield face_example(stem.rpartition("/")[2], image, rotation, points) | {"angles": angles}

        return by_split(stems, lambda _: "test", read)
