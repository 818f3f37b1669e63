"""`from_landmarks`, the way in for points from another landmark detector."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, is_traced, select
from hpe_jax.estimation import checks
from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import boxes, landmarks, refine
from hpe_jax.geometry.camera import Camera, aim, locate
from hpe_jax.models.model import ModelLike, load_model

_MIN_BREADTH = 1e-3  # of the points' spread across their main axis, over that along it


def from_landmarks(
    points: Float[Array, "... 68 2"], *, camera: Camera | None = None, model: ModelLike = "default"
) -> Faces:
    """Estimates head poses from 68 landmarks, by fitting a mean face to them. It needs no image.

    It works inside `jit`, `vmap` and `grad`. NumPy input gives NumPy arrays.

    Args:
      points: x and y in pixels, in the iBUG order that dlib and OpenFace use.
      camera: with it, rotations are in the camera's frame and `position_mm` is set. Without it they
        are relative to the line of sight.
      model: the model whose mean face is fitted.

    Returns:
      Faces with the points' leading axes. `landmarks` are the points with the fitted depths, `score` is 1
      and `error_deg` is NaN. `valid` is false where a point is not finite, or all lie on one line.
    """
    on_host = not (isinstance(points, jax.Array) or is_traced(points, camera))
    points = (np if on_host else jnp).asarray(points, np.float32)
    if points.shape[-2:] != (landmarks.COUNT, 2):
        raise ValueError(f"Expected points of shape (..., 68, 2), as x and y, got shape {points.shape}.")
    if camera is not None:
        checks.check_camera(camera)
    faces = _fit(points, camera, load_model(model).mean_face)
    return faces if is_traced(faces) or not on_host else jax.tree.map(np.array, faces)


@jax.jit
def _fit(points: Array, camera: Camera | None, mean_face: landmarks.MeanFace) -> Faces:
    valid = _span_a_plane(jax.lax.stop_gradient(points))
    points = jnp.where(valid[..., None, None], points, mean_face.points[:, :2])  # keeps gradients finite
    observed = points if camera is None else _without_perspective(aim(camera, points)[1], mean_face.points)
    fit = refine.refine(observed, refine.rough_rotation(observed, mean_face.points), mean_face)
    pixels_a_unit = landmarks.radius(points) / landmarks.radius(observed)
    depth = landmarks.centred(fit.landmarks[..., 2:]) * pixels_a_unit[..., None, None]

    padding, rotation = Faces.padding(*valid.shape), fit.rotation
    position = padding.position_mm
    if camera is not None:
        rotation, position = locate(camera, points, rotation, mean_face.points)
    faces = dataclasses.replace(
        padding.with_rotation(rotation),
        valid=valid,
        score=jnp.ones(valid.shape),
        box=boxes.around(points),
        landmarks=jnp.concatenate([points, depth], -1),
        error_deg=jnp.full(valid.shape, jnp.nan),
        position_mm=position,
    )
    return select(valid, faces, padding)


def _without_perspective(points: Float[Array, "... 68 2"], face: Float[Array, "68 3"]) -> Array:
    """Points on the plane z = 1, as the parallel projection that the fit assumes would show them."""
    posed = landmarks.rotate(face, refine.rough_rotation(points, face))
    over_distance = landmarks.radius(points) / landmarks.radius(posed[..., :2])
    return points * (1 + posed[..., 2:] * over_distance[..., None, None])


def _span_a_plane(points: Float[Array, "... 68 2"]) -> Array:
    """False too where a point is not finite."""
    unit = landmarks.centred(points) / landmarks.radius(points)[..., None, None]
    x, y = unit[..., 0], unit[..., 1]
    return (x * x).mean(-1) * (y * y).mean(-1) - (x * y).mean(-1) ** 2 > _MIN_BREADTH**2
