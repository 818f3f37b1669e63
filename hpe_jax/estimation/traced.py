"""The path for one traced image, inside a caller's `jit`, `vmap` or `grad`."""

import jax
import jax.numpy as jnp
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.estimation import detect, pose, second_look
from hpe_jax.estimation.faces import PADDING_ROW, Faces, pack, unpack
from hpe_jax.geometry import pyramid, warp
from hpe_jax.models.store import Model

_SPARE_PROPOSALS = 8


def find_faces(model: Model, max_faces: int, image: Array) -> Float[Array, "max_faces row"]:
    """Packed `Faces`, best first. Outside `vmap`, empty slots cost nothing."""
    box, score = detect.propose_traced(model, jax.lax.stop_gradient(image), 2 * max_faces + _SPARE_PROPOSALS)
    levels = _pyramid(model, image)

    def measure_where(wanted: Array, box: Array) -> Faces:
        def one(slot: tuple[Array, Array]) -> Array:
            return jax.lax.cond(
                slot[0], lambda: _measure(model, levels, slot[1][None])[0], lambda: PADDING_ROW
            )

        return unpack(jax.lax.map(one, (wanted, box)))

    faces = measure_where(score > 0, box)
    if model.spec.landmarks:
        again = second_look.is_wanted(model, faces, box, score)
        merged = second_look.merged(pack(faces), pack(measure_where(again, faces.box)))
        faces = unpack(jnp.where(again[:, None], merged, pack(faces)))
    faces = detect.confirm(model, faces, score)
    faces = faces[jnp.argsort(~faces.valid, stable=True)[:max_faces]]
    return jnp.where(faces.valid[:, None], pack(faces), PADDING_ROW)


def measure_boxes(model: Model, image: Array, box: Float[Array, "n 4"]) -> Float[Array, "n row"]:
    """Packed `Faces`, one for each box."""
    return _measure(model, _pyramid(model, image), box)


def _pyramid(model: Model, image: Array) -> list[Array]:
    return pyramid.levels(pyramid.reduce(image, 0, model.spec.colour), warp.LEVELS)


def _measure(model: Model, levels: list[Array], box: Array) -> Array:
    size = model.spec.window_shape[0]
    placements = warp.place_window(box, model.spec.crop_size)
    windows = jax.lax.map(lambda placement: pyramid.gather_window(levels, placement, size), placements)
    return pack(pose.measure(model, windows, box))
