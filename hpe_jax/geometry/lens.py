"""OpenCV's two models of lens distortion, and their inverses, on the plane z = 1."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from hpe_jax.arrays import Array, namespace

Point = tuple[Array, Array]

_NEWTON_STEPS = 10
_PROBE = 1e-3  # the step of the finite differences. It sets how fast Newton converges, not to what
_MAX_ANGLE = 1.55  # radians off axis; a ray at a right angle never meets the plane


def distort(x: Array, y: Array, coefficients: Sequence[Array], fisheye: bool) -> Point:
    """Where the lens shows the point that a pinhole would show at (x, y)."""
    if fisheye:
        return _fisheye(coefficients, *_rescaled(x, y, namespace(x).arctan))
    return _brown(coefficients, x, y) if len(coefficients) else (x, y)


def undistort(x: Array, y: Array, coefficients: Sequence[Array], fisheye: bool) -> Point:
    """The inverse of `distort`. Past the radius where a calibration folds back, it stops at the fold."""
    xp = namespace(x, y, *coefficients)
    if len(coefficients):
        x, y = _invert(functools.partial(_fisheye if fisheye else _brown, coefficients), *xp.stack([x, y]))
    return _rescaled(x, y, lambda angle: xp.tan(xp.minimum(angle, _MAX_ANGLE))) if fisheye else (x, y)


def _brown(coefficients: Sequence[Array], x: Array, y: Array) -> Point:
    """The model of `cv2.projectPoints`: radial, tangential and thin-prism terms, and a tilted sensor."""
    k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = (*coefficients, *[0] * 12)[:12]
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    shared = radial + 2 * (p1 * y + p2 * x)
    x, y = x * shared + r2 * (p2 + s1 + r2 * s2), y * shared + r2 * (p1 + s3 + r2 * s4)
    if len(coefficients) < 14:
        return x, y
    xp = namespace(x)
    (cos_x, sin_x), (cos_y, sin_y) = ((xp.cos(tilt), xp.sin(tilt)) for tilt in coefficients[12:])
    depth = sin_y * x - cos_y * sin_x * y + cos_y * cos_x
    return cos_x * x / depth, (cos_y * y - sin_x * sin_y * x) / depth


def _fisheye(coefficients: Sequence[Array], x: Array, y: Array) -> Point:
    """The model of `cv2.fisheye`, for a point whose radius is its angle off axis."""
    k1, k2, k3, k4 = (*coefficients, *[0] * 4)[:4]
    r2 = x * x + y * y
    radial = 1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4)))
    return x * radial, y * radial


def _rescaled(x: Array, y: Array, new_radius: Callable[[Array], Array]) -> Point:
    radius = namespace(x, y).sqrt(x * x + y * y + 1e-12)
    factor = new_radius(radius) / radius
    return x * factor, y * factor


class _Search(NamedTuple):
    x: Array  # the best point so far
    y: Array
    step_x: Array  # the step to try from it
    step_y: Array
    miss: Array  # its image's squared distance from the target


def _invert(function: Callable[[Array, Array], Point], u: Array, v: Array) -> Point:
    """Solves `function(x, y) = (u, v)` by Newton's method, from the centre, halving any step that fails.

    `cv2.undistortPoints` uses fixed-point iteration, which is pixels off at the edge of a wide lens.
    """
    xp = namespace(u, v)

    def attempt(_: Array | int, search: _Search) -> _Search:
        x, y = search.x + search.step_x, search.y + search.step_y
        fx, fy = function(xp.stack([x, x + _PROBE, x]), xp.stack([y, y, y + _PROBE]))
        (a, b), (c, d) = (fx[1:] - fx[0]) / _PROBE, (fy[1:] - fy[0]) / _PROBE
        determinant = a * d - b * c
        du, dv = u - fx[0], v - fy[0]
        miss = du * du + dv * dv
        better = (miss <= search.miss) & (determinant > 1e-6) & (a + d > 0)  # nearer, and short of the fold
        determinant = xp.where(better, determinant, 1)
        accepted = _Search(x, y, (d * du - b * dv) / determinant, (a * dv - c * du) / determinant, miss)
        rejected = search._replace(step_x=search.step_x / 2, step_y=search.step_y / 2)
        return _Search(*(xp.where(better, *pair) for pair in zip(accepted, rejected, strict=True)))

    search = _Search(u * 0, v * 0, *_rescaled(u, v, lambda radius: xp.minimum(radius, 1)), u * u + v * v)
    if xp is np:
        search = functools.reduce(lambda search, index: attempt(index, search), range(_NEWTON_STEPS), search)
    else:
        search = jax.lax.fori_loop(0, _NEWTON_STEPS, attempt, search)
    return search.x, search.y
