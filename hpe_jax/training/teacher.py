"""Labels from a teacher: a trained model that measures each head in several views, which have to agree."""

import dataclasses
import hashlib
from typing import Any

import jax
import numpy as np

from hpe_jax.estimation import host
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, landmarks, rotations
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.model import Model

Example = dict[str, Any]

_ANGLES = np.array([-20, -7, 7, 20] * 2, np.float32)  # of the views; the last four are of the mirror image
_AGREEMENT_DEG = 7  # the views' mean distance from their mean
_STEEP_DEG, _TURNED_DEG = 22, 80  # past these, labelling models fall short of the true pose
_MAX_CORRECTION_DEG, _MAX_COARSE_DEG = 25, 50  # further from the old label, one of the two is simply wrong
_TEACHERS_SHARE = 0.6  # of a rotation that had a label
_MIN_OVERLAP = 0.35


def relabelled(model: Model, face: Example) -> Example:
    """The example with better labels, where it needs them and the teacher is sure.

    A head with no rotation gets the teacher's. A model-labelled face that is steep or turned moves towards
    it. Any other keeps its rotation, and gains landmarks if it has none.
    """
    has_rotation, has_points = (np.isfinite(face[name]).all() for name in ("rotation", "landmarks"))
    azimuth, elevation, _ = abs(rotations.to_direction(face["rotation"]))
    doubtful = face.get("sigma_deg", 0) > 0 and (elevation > _STEEP_DEG or azimuth > _TURNED_DEG)
    if has_rotation and has_points and not doubtful:
        return face

    views = measure_views(model, face["image"], face["box"])
    matrix, points = views.rotation.mean(0), views.landmarks.mean(0)
    rotation = rotations.from_6d(matrix[:, :2].T.ravel())
    if not _is_credible(views, rotation, points, face):
        return face
    if not has_rotation:
        face = face | {"rotation": rotation, "sigma_deg": views.error_deg.mean()}
    elif doubtful:
        face = face | {"rotation": rotations.interpolate(face["rotation"], rotation, _TEACHERS_SHARE)}
    if has_points:
        points = face["landmarks"] + _TEACHERS_SHARE * (points - face["landmarks"])
    return face | {"landmarks": points, "box": boxes.around(points)}


def measure_views(model: Model, image: np.ndarray, box: np.ndarray) -> Faces:
    """One head as measured in each view, in the frame of the image."""
    half, last_column = len(_ANGLES) // 2, image.shape[1] - 1
    mirrored_box = np.array([last_column - box[2], box[1], last_column - box[0], box[3]], np.float32)
    roi = Roi.of_box(np.repeat([box, mirrored_box], half, 0))._replace(angle=_ANGLES)
    views = host.measure(model, [image] * half + [np.ascontiguousarray(image[:, ::-1])] * half, roi)
    points = landmarks.mirror(views.landmarks[half:]) + np.array([last_column, 0, 0], np.float32)
    unmirrored = dataclasses.replace(views[half:], landmarks=points, box=boxes.around(points))
    views.assign(slice(half, None), unmirrored.with_rotation(rotations.mirror(unmirrored.rotation)))
    return views


def fingerprint(variables: Any) -> str:
    """Names a net's weights, for the caches of what it has labelled."""
    return hashlib.sha256(b"".join(map(bytes, jax.tree.leaves(variables)))).hexdigest()


def _is_credible(views: Faces, rotation: np.ndarray, points: np.ndarray, face: Example) -> bool:
    """Comparisons with a label that is missing are false, and so count for nothing."""
    astray = rotations.wrap(rotations.to_direction(rotation)[0] - face.get("azimuth_deg", np.nan))
    return bool(
        rotations.geodesic_angle(views.rotation, rotation).mean() < _AGREEMENT_DEG
        and boxes.iou(boxes.square(boxes.around(points)), boxes.square(face["box"])) > _MIN_OVERLAP
        and not rotations.geodesic_angle(face["rotation"], rotation) > _MAX_CORRECTION_DEG
        and not abs(astray) > _MAX_COARSE_DEG
    )
