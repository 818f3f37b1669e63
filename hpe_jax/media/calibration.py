"""Reading the calibration files that OpenCV writes."""

import dataclasses
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from hpe_jax.geometry.camera import Camera
from hpe_jax.limits import MAX_FILE_BYTES

# The names that OpenCV's samples and tutorials use, in lower case and without underscores.
_MATRIX = ("cameramatrix", "intrinsicmatrix", "mtx", "k")
_DISTORTION = ("distortioncoefficients", "distcoeffs", "distcoeff", "distortion", "dist", "d")
_SIZE = ("imagesize", "cameraresolution")
_FISHEYE_MODELS = ("equidistant", "fisheye")
_MAX_NUMBERS = 14
_SHAPE_TOLERANCE = 0.01


class Calibration(NamedTuple):
    camera: Camera
    size: tuple[int, int] | None  # the width and height of the calibrated pictures, if the file says

    def camera_for(self, width: int, height: int) -> Camera:
        """The camera for pictures of this size, which must show the same view as the calibrated ones."""
        if self.size is None:
            return self.camera
        across, down = width / self.size[0], height / self.size[1]
        if abs(across / down - 1) > _SHAPE_TOLERANCE:
            raise ValueError(
                f"the calibration is for pictures of {self.size[0]} × {self.size[1]}, "
                f"and this one of {width} × {height} has another shape."
            )
        fx, fy, cx, cy = self.camera
        cx, cy = (cx + 0.5) * across - 0.5, (cy + 0.5) * down - 0.5
        return dataclasses.replace(self.camera, fx=fx * across, fy=fy * down, cx=cx, cy=cy)


def read_calibration(path: str | os.PathLike[str]) -> Calibration:
    """Reads a YAML, XML or JSON file of `cv2.FileStorage`. A ValueError names what is wrong with it."""
    if Path(path).stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB.")
    text = Path(path).read_text("utf-8-sig", errors="replace")
    try:  # from memory, as OpenCV reads a `?` in a file's name as the start of options
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        root = storage.root()
        return _calibration({re.sub("[_-]", "", key).lower(): root.getNode(key) for key in root.keys()})  # noqa: SIM118
    except (cv2.error, SystemError) as error:  # OpenCV's constructors raise the second
        raise ValueError(f"{path} is not a YAML, XML or JSON file as OpenCV writes them.") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _calibration(nodes: dict[str, Any]) -> Calibration:
    def numbers(*names: str) -> np.ndarray:
        return next((_numbers(nodes[name]) for name in names if name in nodes), np.zeros(0))

    matrix, distortion = numbers(*_MATRIX), numbers(*_DISTORTION)
    if matrix.size != 9 or not distortion.size:
        raise ValueError("it needs a camera_matrix of 3 × 3 numbers, and distortion_coefficients.")
    model = nodes["distortionmodel"].string() if "distortionmodel" in nodes else ""
    fisheye = bool(numbers("fisheyemodel").any()) or model.lower() in _FISHEYE_MODELS
    camera = Camera.from_matrix(matrix.reshape(3, 3), distortion, fisheye=fisheye)
    size = np.r_[numbers("imagewidth"), numbers("imageheight"), numbers(*_SIZE)][:2]
    if not size.size:
        return Calibration(camera, None)
    if size.size != 2 or not (np.isfinite(size) & (size >= 1)).all():
        raise ValueError("its image_width and image_height must both be positive.")
    return Calibration(camera, (int(size[0]), int(size[1])))


def _numbers(node: Any) -> np.ndarray:
    """A number, nested lists of them, or a matrix, as a flat array."""
    if node.isMap():
        return _numbers(node.getNode("data"))
    if node.isSeq() and node.size() <= _MAX_NUMBERS:
        return np.concatenate([np.zeros(0), *(_numbers(node.at(index)) for index in range(node.size()))])
    if not (node.isReal() or node.isInt()):
        raise ValueError("one of its matrices or sizes is too long, or holds something other than numbers.")
    return np.array([node.real()])
