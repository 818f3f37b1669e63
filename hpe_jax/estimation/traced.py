"""The path for images inside a caller's `jit`, `vmap` or `grad`, on an accelerator, or in an exported file.

With `unrolled`, a program has no loop or branch, as suits a GPU or ONNX. Without it, as suits a CPU,
it takes one face at a time and skips the passes that are not needed.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Shaped

from hpe_jax.arrays import Array, select
from hpe_jax.estimation import checks, detect, tiles
from hpe_jax.estimation.compiling import each
from hpe_jax.estimation.detect import Find, Proposals
from hpe_jax.estimation.faces import Faces
from hpe_jax.estimation.step import KEEP_SCORE, MAX_PASSES, Pass, Query, step, surer
from hpe_jax.geometry.camera import Camera
from hpe_jax.geometry.pyramid import Pyramid
from hpe_jax.geometry.roi import Roi
from hpe_jax.geometry.windows import FlatPyramid, gather_windows
from hpe_jax.models.model import Model

_CANDIDATES = 2  # proposals that get a first pass, for each slot
_STAND_IN = np.array([0, 0, 1, 1], np.float32)  # for a box that is not measured, to keep gradients finite


@functools.partial(jax.jit, static_argnames=("model", "max_faces", "find", "min_size", "unrolled"))
def find_faces(
    model: Model,
    images: Shaped[Array, "*batch h w c"],
    max_faces: int,
    find: Find = "faces",
    min_size: float | None = None,
    camera: Camera | None = None,
    unrolled: bool = False,
) -> Faces:
    """Exactly `max_faces` slots for each image, best first."""

    def one_image(image: Array) -> Faces:
        pyramid = Pyramid(image)
        box, logit = _propose(model, pyramid, _CANDIDATES * max_faces, find, min_size, unrolled)
        wanted = logit >= detect.logit_of(model.min_proposal)
        repeat = functools.partial(
            _repeat, model, FlatPyramid.of(Pyramid.of(pyramid, model.spec.colour)), unrolled
        )
        state = repeat(_start(box, wanted, logit, camera), 1)

        state = _best(state, find, max_faces)
        if unrolled:
            state = repeat(state, MAX_PASSES - 1)
        else:
            state = jax.lax.cond(state.settled.all(), lambda s: s, lambda s: repeat(s, MAX_PASSES - 1), state)
        faces = detect.reported(state.faces, find, min_size)
        faces = faces[detect.descending(faces.valid.astype(float))]
        return select(faces.valid, faces, Faces.padding(max_faces))

    return _over_images(one_image, max_faces, unrolled, images)


@functools.partial(jax.jit, static_argnames=("model", "unrolled"))
def measure_boxes(
    model: Model,
    images: Shaped[Array, "*batch h w c"],
    box: Float[Array, "*batch n 4"],
    camera: Camera | None = None,
    unrolled: bool = False,
) -> Faces:
    """A face for each box."""

    def one_image(image: Array, box: Array) -> Faces:
        state = _start(box, checks.usable_boxes(box, *image.shape[:2]), None, camera)
        return _repeat(
            model, FlatPyramid.of(Pyramid(image, model.spec.colour)), unrolled, state, MAX_PASSES
        ).faces

    return _over_images(one_image, box.shape[-2], unrolled, images, box)


def _propose(
    model: Model, pyramid: Pyramid, count: int, find: Find, min_size: float | None, unrolled: bool
) -> Proposals:
    """The best `count` of `host.propose`, padded with logits of `NO_PEAK`."""
    plan = tiles.cover(pyramid, detect.first_level(model, min_size))
    found = [Proposals(_STAND_IN[None], np.full(1, detect.NO_PEAK, np.float32))]  # a tiny image has no tiles
    for shape in tiles.SHAPES:
        if alike := [tile for tile in plan if tile.shape == shape]:
            canvases = jax.lax.stop_gradient(jnp.stack([tiles.draw(tile, pyramid) for tile in alike]))
            cells = each(functools.partial(detect.cells, model.detector), canvases, unrolled=unrolled)
            found += [detect.in_image(tile, cells[index], find) for index, tile in enumerate(alike)]
    box, logit = map(jnp.concatenate, zip(*found, strict=True))
    logit, best = jax.lax.top_k(logit, min(len(logit), 4 * count + 16))  # a face peaks on up to three levels
    box = box[best]
    logit = jnp.where(detect.non_maxima(box), detect.NO_PEAK, logit)
    logit, best = jax.lax.top_k(jnp.pad(logit, (0, count), constant_values=detect.NO_PEAK), count)
    return Proposals(box.at[best].get(mode="clip"), logit)


def _start(
    box: Float[Array, "n 4"], wanted: Bool[Array, "n"], prior: Array | None, camera: Camera | None
) -> Pass:
    """The state before any pass. Slots that are not wanted count as settled."""
    roi = Roi.of_box(jnp.where(wanted[:, None], box, _STAND_IN))
    return Pass(Faces.padding(len(box)), Query.of(roi, False, prior, camera), ~wanted)


def _best(state: Pass, find: Find, count: int) -> Pass:
    """The `count` candidates that are likeliest to be reported, once each."""
    faces = state.faces
    hopeful = faces.valid & (faces.score >= KEEP_SCORE)
    wanted = detect.shows_face(faces) if find == "faces" else True
    order = detect.descending(hopeful * (1 + faces.score + wanted))
    state, hopeful = jax.tree.map(lambda field: field[order], (state, hopeful))
    hopeful &= ~detect.non_maxima(state.faces.box)
    state = Pass(dataclasses.replace(state.faces, valid=hopeful), state.next, state.settled | ~hopeful)
    order = detect.descending(hopeful.astype(float))[:count]
    return jax.tree.map(lambda field: field[order], state)


def _repeat(model: Model, pyramid: FlatPyramid, unrolled: bool, state: Pass, passes: int) -> Pass:
    """Up to `passes` more steps for the faces that have not settled."""

    def advance(state: Pass) -> Pass:
        windows = gather_windows(pyramid, model.spec.place_window(state.next.roi), model.spec.window_shape[0])
        later = step(model, windows, state.next)
        later = later._replace(faces=select(state.faces.valid, surer(state.faces, later.faces), later.faces))
        return select(state.settled, state, later)

    # A gradient repeats each pass, as to store its values would take twice as long to compile. Without the
    # inner checkpoint the branch would return them all, and without the outer the loop would copy the image.
    checkpoint = functools.partial(jax.checkpoint, prevent_cse=False)

    @checkpoint
    def if_needed(state: Pass, _: None) -> tuple[Pass, None]:
        return jax.lax.cond(state.settled[0], lambda same: same, checkpoint(advance), state), None

    def one_face(state: Pass) -> Pass:
        state, _ = jax.lax.scan(if_needed, jax.tree.map(lambda field: field[None], state), length=passes)
        return jax.tree.map(lambda field: field[0], state)

    if not unrolled:
        return jax.lax.map(one_face, state)
    for _ in range(passes):
        state = advance(state)
    return state


def _over_images(
    function: Callable[..., Faces], slots: int, unrolled: bool, images: Array, *more: Array
) -> Faces:
    """Maps a function of one image over any batch axes."""
    batch = images.shape[:-3]
    if not math.prod(batch) * slots:
        return jax.tree.map(jnp.asarray, Faces.padding(*batch, slots))
    if not batch:
        return function(images, *more)
    flat = (array.reshape(-1, *array.shape[len(batch) :]) for array in (images, *more))
    return jax.tree.map(
        lambda field: field.reshape(batch + field.shape[1:]), each(function, *flat, unrolled=unrolled)
    )
