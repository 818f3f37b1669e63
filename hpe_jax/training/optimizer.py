"""Optimisers and learning-rate schedules."""

import jax
import optax
from ml_collections import ConfigDict

from hpe_jax.arrays import PyTree


def schedule(config: ConfigDict, total_steps: int, steps_per_epoch: int) -> optax.Schedule:
    rate = config.learning_rate
    match config.schedule:
        case "steps":  # the papers': a tenth every so many epochs
            return optax.exponential_decay(rate, config.decay_epochs * steps_per_epoch, 0.1, staircase=True)
        case "linear":
            warm_up = min(200, 1 + total_steps // 20)
            rising = optax.linear_schedule(rate / warm_up, rate, warm_up)
            falling = optax.linear_schedule(rate, 0, max(1, total_steps - warm_up))
            return optax.join_schedules([rising, falling], [warm_up])
    raise ValueError(f"optimizer.schedule is {config.schedule!r}; it must be 'steps' or 'linear'.")


def optimizer(config: ConfigDict, rate: optax.Schedule) -> optax.GradientTransformation:
    match config.name:
        case "adam":
            return optax.adamw(rate, weight_decay=config.weight_decay)
        case "muon":
            return optax.contrib.muon(
                rate,
                weight_decay=config.weight_decay,
                adam_learning_rate=lambda step: 0.3 * rate(step),
                muon_weight_dimension_numbers=_hidden_matrices,
            )
    raise ValueError(f"optimizer.name is {config.name!r}; it must be 'adam' or 'muon'.")


def only_for(part: str, optimizer: optax.GradientTransformation) -> optax.GradientTransformation:
    """The optimiser for one part of a net. The other parts do not even decay."""

    def labels(params: PyTree) -> PyTree:
        return {name: "trained" if name == part else "frozen" for name in params}

    return optax.partition({"trained": optimizer, "frozen": optax.set_to_zero()}, labels)


def _hidden_matrices(params: PyTree) -> PyTree:
    """Muon takes the hidden layers' kernels, and Adam the output layers, biases and scales."""

    def axes(path: PyTree, value: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
        if path[-1].key != "kernel" or path[-2].key.startswith("out_"):
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(value.ndim - 1)), value.ndim - 1)

    return jax.tree.map_with_path(axes, params)
