"""The path for images inside a caller's `jit`, `vmap` or `grad`, or on an accelerator."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array
from hpe_jax.estimation import checks, detect, pose, second_look
from hpe_jax.estimation.compiling import each, on_cpu
from hpe_jax.estimation.faces import PADDING_ROW, pack, unpack
from hpe_jax.geometry import pyramid, warp
from hpe_jax.models.model import Model

_SPARE_PROPOSALS = 8
_STAND_IN = np.array([0, 0, 1, 1], np.float32)  # for a box that is not measured, to keep gradients finite


@functools.partial(jax.jit, static_argnums=(0, 2))
def find_faces(model: Model, images: Array, max_faces: int) -> Float[Array, "... max_faces row"]:
    """Packed `Faces`, best first. On a CPU and outside `vmap`, empty slots cost nothing."""

    def find(image: Array) -> Array:
        box, score = detect.propose_traced(
            model, jax.lax.stop_gradient(image), 2 * max_faces + _SPARE_PROPOSALS
        )
        measure_where = functools.partial(_measure_where, model, _pyramid(model, image))
        rows = measure_where(score > 0, box, np.full(len(box), pose.PLAIN))
        rows = second_look.revised(model, measure_where, rows, box, score)
        faces = detect.confirm(model, unpack(rows), score)
        faces = faces[jnp.argsort(~faces.valid, stable=True)[:max_faces]]
        return jnp.where(faces.valid[:, None], pack(faces), PADDING_ROW)

    return each(find, _flat(images, 3)).reshape(*images.shape[:-3], max_faces, len(PADDING_ROW))


@functools.partial(jax.jit, static_argnums=0)
def measure_boxes(model: Model, images: Array, box: Float[Array, "... n 4"]) -> Float[Array, "... n row"]:
    """Packed `Faces`, one for each box."""
    shape = (*box.shape[:-1], len(PADDING_ROW))
    if not box.size:
        return jnp.empty(shape, jnp.float32)

    def measure(image: Array, box: Array) -> Array:
        levels, usable = _pyramid(model, image), checks.usable_boxes(box, *image.shape[:2])
        box = jnp.where(usable[:, None], box, _STAND_IN)
        rows = jnp.where(usable[:, None], _measure(model, levels, box), PADDING_ROW)
        return second_look.revised(model, functools.partial(_measure_where, model, levels), rows, box)

    return each(measure, _flat(images, 3), _flat(box, 2)).reshape(shape)


def _pyramid(model: Model, image: Array) -> list[Array]:
    return pyramid.levels(pyramid.reduce(image, 0, model.spec.colour), warp.LEVELS)


def _measure(
    model: Model, levels: list[Array], box: Float[Array, "n 4"], way: Array | None = None
) -> Float[Array, "n row"]:
    size, placement = model.spec.window_shape[0], warp.place_window(box, model.spec.crop_size)
    rim = warp.unused_rim(box, placement, model.spec.crop_size)
    windows = pyramid.gather_windows(levels, placement, size, rim)
    return pack(pose.measure(model, windows, box, way=way))


def _measure_where(
    model: Model, levels: list[Array], wanted: Bool[Array, "n"], box: Array, way: Array
) -> Float[Array, "n row"]:
    box = jnp.where(wanted[:, None], box, _STAND_IN)
    if not on_cpu():
        return jnp.where(wanted[:, None], _measure(model, levels, box, way), PADDING_ROW)

    def one(wanted: Array, box: Array, way: Array) -> Array:
        return jax.lax.cond(
            wanted, lambda: _measure(model, levels, box[None], way[None])[0], lambda: PADDING_ROW
        )

    return each(one, wanted, box, way)


def _flat(array: Array, rank: int) -> Array:
    """The array with one leading axis before its last `rank`."""
    return array.reshape(math.prod(array.shape[:-rank]), *array.shape[-rank:])
