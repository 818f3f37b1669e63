"""Fits the tracker's distance between appearances, to rendered people and to neighbours in real photos.

    python -m hpe_jax.training.metric_learning DATA hpe_jax/models/weights/appearance.json

DATA holds `scenes`, and the folders that docs/rendering.md lists. It takes 14 minutes on one core.
"""

import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Bool, Float, Shaped, UInt8
from tqdm import trange

import hpe_datasets
from hpe_jax.arrays import Array, PyTree
from hpe_jax.estimation.estimate import estimate
from hpe_jax.estimation.step import REPORT_SCORE, is_lost
from hpe_jax.geometry import boxes
from hpe_jax.rendering.assets import Assets, load_assets
from hpe_jax.rendering.clips import random_clip
from hpe_jax.tracking import appearance
from hpe_jax.tracking.appearance import PART_COUNT, Descriptor, Metric
from hpe_jax.tracking.inputs import Scene

_SEEDS = (1000, 1400)  # of the clips. The benchmark's come before
_MIN_VISIBLE, _MIN_SIZE = 0.6, 24
_GREY_CLIPS = 0.15
_STEPS, _BATCH = 2000, 1024
_RIDGE = 1e-3  # holds the parts alike, so that none is relied on for a quirk of the renderer
_POSITIVE = ("weight", "light_from", "precision")  # which are fitted as logarithms
_locate = jax.jit(appearance.locate)


class Pair(NamedTuple):
    a: Descriptor
    b: Descriptor
    differ: Bool[Array, "*pairs"]


def pairs_from(assets: Assets, seed: int) -> list[Pair]:
    """Every two sightings in different shots of one clip."""
    return [
        Pair(a, b, np.array(person != other))
        for (shot, person, a), (later, other, b) in itertools.combinations(_sightings(assets, seed), 2)
        if shot != later
    ]


def pairs_in(photo: dict[str, Any]) -> list[Pair]:
    """Neighbours in a real photo. They are far more alike than rendered people, and share their light."""
    box = photo["boxes"][boxes.side(photo["boxes"]) > _MIN_SIZE]
    descriptors = _described(photo["image"], box).values() if len(box) > 1 else ()
    return [Pair(a, b, np.array(True)) for a, b in itertools.pairwise(descriptors)]


def fit(rendered: Sequence[Pair], real: Sequence[Pair]) -> Metric:
    """The metric of least cross-entropy. Half of each batch is of one person, and a quarter is real."""
    stacked = jax.tree.map(lambda *fields: np.array(fields, np.float32), *rendered, *real)
    same, differing = (np.flatnonzero(stacked.differ[: len(rendered)] == differ) for differ in (0, 1))
    quarters = same, same, differing, len(rendered) + np.arange(len(real))
    optimizer = optax.adam(optax.cosine_decay_schedule(0.03, _STEPS))

    def loss(free: PyTree, batch: Pair) -> Array:
        logits = appearance.distance(batch.a, batch.b, _constrained(free))
        spread = sum(((free[name] - free[name].mean(0)) ** 2).sum() for name in (*_POSITIVE, "light_on"))
        return optax.sigmoid_binary_cross_entropy(logits, batch.differ).mean() + _RIDGE * spread

    @jax.jit
    def step(free: PyTree, state: PyTree, batch: Pair) -> tuple[PyTree, PyTree]:
        updates, state = optimizer.update(jax.grad(loss)(free, batch), state)
        return optax.apply_updates(free, updates), state

    ones, spreads = jnp.ones((PART_COUNT, 4)), jnp.array([0.25, 0.03, 0.03, 0.1])
    free = {
        "weight": jnp.zeros(PART_COUNT),
        "light_from": 0 * ones,
        "light_on": 0.5 * ones,
        "mixing": jnp.eye(4),
        "precision": -jnp.log(spreads) * ones,
        "clothes_slack": jnp.ones(()),
        "odds": jnp.array([-10.0, 5, 4, 4]),
    }
    state, rng = optimizer.init(free), np.random.default_rng(0)
    for _ in range(_STEPS):
        rows = np.concatenate([rng.choice(members, _BATCH // 4) for members in quarters])
        free, state = step(free, state, jax.tree.map(lambda field, rows=rows: field[rows], stacked))
    return jax.device_get(_constrained(free))


def _constrained(free: PyTree) -> Metric:
    return Metric(**free | {name: jnp.exp(free[name]) for name in _POSITIVE})


def _sightings(assets: Assets, seed: int) -> Iterator[tuple[int, int, Descriptor]]:
    """The shot, the person and the descriptor of each head that is measured well."""
    rng = np.random.default_rng(seed)
    saturation = (rng.random() > _GREY_CLIPS) * rng.uniform(0.5, 1.1)
    for frame in random_clip(assets, seed, people=3 + seed % 3, shots=5, seconds=5, fps=2):
        people = np.flatnonzero(frame.scene.visible > _MIN_VISIBLE)
        image = _graded(frame.scene.image, saturation, np.random.default_rng([seed, frame.shot]))
        for index, descriptor in _described(image, frame.scene.boxes[people]).items():
            yield frame.shot, people[index], descriptor


def _described(image: Shaped[np.ndarray, "h w c"], box: Float[np.ndarray, "n 4"]) -> dict[int, Descriptor]:
    """The descriptors of the heads that are measured well, by their place among the boxes."""
    faces, black = estimate(image, boxes=box), Scene(image, 0).black
    bodies = [jax.device_get(_locate(face.landmarks, face.rotation)) for face in faces]
    return {
        index: appearance.describe(image, 1, black, bodies[index], bodies[:index] + bodies[index + 1 :])
        for index in np.flatnonzero((faces.score > REPORT_SCORE) & ~is_lost(faces)).tolist()
    }


def _graded(
    image: UInt8[np.ndarray, "h w 3"], saturation: float, rng: np.random.Generator
) -> Float[np.ndarray, "h w 3"]:
    """As another camera would show it, with its own gamma, exposure and white balance."""
    colour = (image / 255) ** rng.lognormal(0, 0.1) * rng.lognormal(0, 0.15) * rng.lognormal(0, 0.03, 3)
    grey = colour.mean(-1, keepdims=True)
    return (grey + saturation * (colour - grey)).astype(np.float32)


def main(folder: str, output: str) -> None:
    assets = load_assets(folder, "train")
    rendered = [pair for seed in trange(*_SEEDS, disable=None) for pair in pairs_from(assets, seed)]
    photos = hpe_datasets.load("scenes_parquet:train", folder)
    metric = fit(rendered, [pair for photo in photos for pair in pairs_in(photo)])
    fields = {name: values.astype(float).round(3).tolist() for name, values in metric._asdict().items()}
    Path(output).write_text(json.dumps(fields) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
