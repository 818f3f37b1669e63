"""Boxes as (x0, y0, x1, y1), with the centre of the top-left pixel at (0, 0)."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array, namespace


def centre(box: Float[Array, "... 4"]) -> Float[Array, "... 2"]:
    return (box[..., :2] + box[..., 2:]) / 2


def extent(box: Float[Array, "... 4"]) -> Float[Array, "... 2"]:
    """Width and height."""
    return box[..., 2:] - box[..., :2]


def side(box: Float[Array, "... 4"]) -> Float[Array, "..."]:
    """The longer side, which is what "the size of a face" means throughout."""
    return namespace(box).maximum(box[..., 2] - box[..., 0], box[..., 3] - box[..., 1])


def from_centre(middle: Float[Array, "... 2"], size: Float[Array, "... #2"]) -> Float[Array, "... 4"]:
    return namespace(middle, size).concatenate([middle - size / 2, middle + size / 2], -1)


def square(box: Float[Array, "... 4"]) -> Float[Array, "... 4"]:
    return from_centre(centre(box), side(box)[..., None])


def around(points: Float[Array, "... n d"]) -> Float[Array, "... 4"]:
    """The tight box round the points' x and y."""
    flat = points[..., :2]
    return _extremes(flat) if namespace(flat) is np else _traced_extremes(flat)


def _extremes(flat: Array) -> Array:
    return namespace(flat).concatenate([flat.min(-2), flat.max(-2)], -1)


_traced_extremes = jax.custom_jvp(_extremes)


@_traced_extremes.defjvp
def _extremes_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """By index: the gradient of `min` is 0/0 when XLA recomputes the points with other rounding."""
    (flat,), (tangent,) = primals, tangents
    index = jnp.stack([flat.argmin(-2), flat.argmax(-2)], -2)
    return _extremes(flat), jnp.take_along_axis(tangent, index, -2).reshape(*flat.shape[:-2], 4)


def iou(a: Float[Array, "... 4"], b: Float[Array, "... 4"]) -> Float[Array, "..."]:
    """Intersection over union. The leading axes broadcast."""
    common = _intersection(a, b)
    return common / (_area(a) + _area(b) - common + 1e-9)


def containment(a: Float[Array, "... 4"], b: Float[Array, "... 4"]) -> Float[Array, "..."]:
    """The share of the smaller box that lies inside the larger."""
    return _intersection(a, b) / (namespace(a, b).minimum(_area(a), _area(b)) + 1e-9)


def _area(box: Array) -> Array:
    return (box[..., 2] - box[..., 0]) * (box[..., 3] - box[..., 1])


def _intersection(a: Array, b: Array) -> Array:
    xp = namespace(a, b)
    width = xp.minimum(a[..., 2], b[..., 2]) - xp.maximum(a[..., 0], b[..., 0])
    height = xp.minimum(a[..., 3], b[..., 3]) - xp.maximum(a[..., 1], b[..., 1])
    return xp.maximum(width, 0) * xp.maximum(height, 0)
