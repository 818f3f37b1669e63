"""Yang et al.'s refinement: turn a mean face until it lies on a net's landmarks.

It minimises `E_aver + 0.18 E_cumu`, alternating between the mean face's depths and its pose. Both
energies are sums of unsquared distances, so each step is a reweighted least-squares solve. A Gaussian
prior holds the depths near the mean face's: with 68 free depths, almost any pose would fit.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from hpe_jax.arrays import Array, PyTree, namespace, small_matmul, smooth_norm
from hpe_jax.geometry import landmarks, rotations
from hpe_jax.geometry.landmarks import EYES, MeanFace

CUMULATIVE_WEIGHT = 0.18
# Lengths are in units of the observed landmarks' radius.
_SOFTNESS = 0.02  # distances under this count as squared
_LANDMARK_NOISE = 0.1  # a landmark's typical error, which weighs the energy against the depth prior


class Refinement(NamedTuple):
    rotation: Float[Array, "... 3 3"]
    landmarks: Float[Array, "... 68 3"]  # the fitted face, in the observed points' units
    e_aver: Float[Array, "..."]  # both energies are in those units too
    e_cumu: Float[Array, "..."]
    steps: Int[Array, "..."]
    converged: Bool[Array, "..."]


class _Fit(NamedTuple):
    rotation: Array
    scale: Array
    shift: Array
    depth: Array
    steps: Array
    converged: Array


def rough_rotation(observed: Float[Array, "... 68 2"], face: Float[Array, "68 3"]) -> Float[Array, "... 3 3"]:
    """A start for `refine`: the rotation nearest the least-squares affine map from the face to the points."""
    xp, target = namespace(observed, face), landmarks.centred(observed)
    moments = small_matmul(face.T, face)
    adjugate = xp.cross(moments[[1, 2, 0], :], moments[[2, 0, 1], :])  # the inverse, up to a positive factor
    unit = target / landmarks.radius(observed)[..., None, None]
    rows = small_matmul(small_matmul(unit.swapaxes(-1, -2), face), adjugate)
    return rotations.from_6d(rows.reshape(*rows.shape[:-2], 6)).swapaxes(-1, -2)


def refine(
    observed: Float[Array, "... 68 2"],
    start: Float[Array, "... 3 3"],
    mean_face: MeanFace,
    max_steps: int = 20,
    tolerance_deg: float = 0.05,
) -> Refinement:
    """Refines each face on its own.

    Args:
      observed: the landmarks to fit, in any unit.
      start: a rough rotation.
      mean_face: the shape to turn, and how far each of its depths may give.
      max_steps: the most steps to take.
      tolerance_deg: a step that turns the face by less is the last.
    """
    observed, start, mean_face = jax.tree.map(lambda x: jnp.asarray(x, float), (observed, start, mean_face))
    one = functools.partial(_refine, mean_face, max_steps, tolerance_deg)
    for _ in observed.shape[:-2]:
        one = jax.vmap(one)
    return one(observed, start)


def _refine(face: MeanFace, max_steps: int, tolerance: float, observed: Array, start: Array) -> Refinement:
    centre, radius = observed.mean(0), landmarks.radius(observed)
    target = (observed - centre) / radius
    scale = 1 / landmarks.radius(landmarks.rotate(face.points, start)[:, :2])
    fit = _Fit(start, scale, jnp.zeros(2), face.points[:, 2], jnp.array(0, jnp.int32), jnp.array(False))
    fit = _solve(max_steps, tolerance, face, target, fit)
    fitted = _posed(face, fit)
    _, eye_distances = _eye_pairs(fitted[:, :2], target, 1e-6)
    e_cumu = smooth_norm(fitted[:, :2] - target).sum()
    fitted = fitted * radius + jnp.pad(centre, (0, 1))
    return Refinement(fit.rotation, fitted, eye_distances.mean() * radius, e_cumu * radius, *fit[-2:])


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _solve(max_steps: int, tolerance: float, face: MeanFace, target: Array, fit: _Fit) -> _Fit:
    step = functools.partial(_step, tolerance, face, target)
    return jax.lax.while_loop(lambda fit: ~fit.converged & (fit.steps < max_steps), step, fit)


@_solve.defjvp
def _solve_jvp(max_steps: int, tolerance: float, primals: PyTree, tangents: PyTree) -> tuple[_Fit, _Fit]:
    """A `while_loop` has no reverse-mode gradient, so derivatives take the same steps in a counted loop."""

    def counted(face: MeanFace, target: Array, fit: _Fit) -> _Fit:
        def step(_: Array, fit: _Fit) -> _Fit:
            return jax.tree.map(
                functools.partial(jnp.where, fit.converged), fit, _step(tolerance, face, target, fit)
            )

        return jax.lax.fori_loop(0, max_steps, step, fit)

    return jax.jvp(counted, primals, tangents)


def _step(tolerance: float, face: MeanFace, target: Array, fit: _Fit) -> _Fit:
    weight, pull = _reweight(_posed(face, fit)[:, :2], target)

    # Depths, with the pose held: each landmark slides along the image of the head's z axis.
    axis = fit.scale * fit.rotation[:2, 2]
    prior = CUMULATIVE_WEIGHT * _LANDMARK_NOISE / face.depth_sigma**2
    gain = (pull * axis).sum(-1) + prior * (face.points[:, 2] - fit.depth)
    slide = gain / (weight * (axis * axis).sum() + prior)
    fit = fit._replace(depth=fit.depth + slide)

    # The pose, with the depths held.
    residual = pull / weight[:, None] - slide[:, None] * axis
    turn, zoom, shift = _pose_increment(_posed(face, fit._replace(shift=jnp.zeros(2))), residual, weight)
    rotation = landmarks.rotate(fit.rotation.T, rotations.from_rotation_vector(turn)).T
    converged = smooth_norm(turn) < tolerance
    return _Fit(rotation, fit.scale * jnp.exp(zoom), fit.shift + shift, fit.depth, fit.steps + 1, converged)


def _posed(face: MeanFace, fit: _Fit) -> Float[Array, "68 3"]:
    flat = landmarks.rotate(face.points * jnp.array([1, 1, 0]), fit.rotation)
    return fit.scale * (flat + fit.depth[:, None] * fit.rotation[:, 2]) + jnp.pad(fit.shift, (0, 1))


def _reweight(fitted: Array, target: Array) -> tuple[Float[Array, "68"], Float[Array, "68 2"]]:
    """The quadratic bound on the energy: each fitted point's weight, and its weighted residual."""
    weight = CUMULATIVE_WEIGHT / smooth_norm(target - fitted, _SOFTNESS)
    pairs, _ = _eye_pairs(fitted, target, _SOFTNESS)
    offsets = target[EYES].reshape(2, 1, 6, 2) - fitted[EYES].reshape(2, 6, 1, 2)
    pair_weight = pairs / (12 * smooth_norm(offsets, _SOFTNESS))
    rest = (EYES.start, landmarks.COUNT - EYES.stop)
    eye_pull = jnp.pad((pair_weight[..., None] * offsets).sum(2).reshape(12, 2), (rest, (0, 0)))
    return weight + jnp.pad(pair_weight.sum(2).ravel(), rest), weight[:, None] * (target - fitted) + eye_pull


def _eye_pairs(fitted: Array, target: Array, softness: float) -> tuple[Float[Array, "2 6 6"], Array]:
    """E_aver's terms. Each eye point's is the longer of two distances: from its fitted position to
    the nearest observed point of that eye, and from its observed position to the nearest fitted one.

    Returns how many terms use each (fitted, observed) pair, and the twelve terms.
    """
    distance = smooth_norm(fitted[EYES].reshape(2, 6, 1, 2) - target[EYES].reshape(2, 1, 6, 2), softness)
    outward, inward = distance.min(2), distance.min(1)
    out_wins = outward >= inward
    chosen_out = (distance <= outward[:, :, None] * 1.0001) & out_wins[:, :, None]
    chosen_in = (distance <= inward[:, None] * 1.0001) & ~out_wins[:, None]
    return chosen_out.astype(float) + chosen_in, jnp.maximum(outward, inward)


def _pose_increment(points: Array, residual: Array, weight: Array) -> tuple[Array, Array, Array]:
    """The Gauss-Newton step, as a rotation vector in degrees, a log scale and a shift.

    With q = x + iy, a small change of pose moves a point by `a q + b z + t`: `a` holds the zoom and
    the roll, `b` the two tilts. That is a weighted regression on two variables, solved in closed form.
    """
    columns = jnp.concatenate([points, residual], -1)
    mean = (weight[:, None] * columns).sum(0) / weight.sum()
    centred = columns - mean
    m = (weight[:, None, None] * centred[:, :3, None] * centred[:, None]).sum(0)
    qq, zz, qz = m[0, 0] + m[1, 1], m[2, 2], jnp.stack([m[0, 2], -m[1, 2]])
    qr, zr = jnp.stack([m[0, 3] + m[1, 4], m[0, 4] - m[1, 3]]), m[2, 3:]
    determinant = qq * zz - (qz * qz).sum() + 1e-9
    a = (zz * qr - _times(qz, zr)) / determinant
    b = (qq * zr - _times(m[:2, 2], qr)) / determinant
    t = mean[3:] - _times(a, mean[:2]) - b * mean[2]
    return jnp.degrees(jnp.stack([-b[1], b[0], a[1]])), a[0], t


def _times(a: Float[Array, "2"], b: Float[Array, "2"]) -> Float[Array, "2"]:
    """The product of complex numbers, kept as pairs because ONNX runtimes have no others."""
    return jnp.stack([a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]])
