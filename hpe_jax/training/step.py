"""One update, on every device at once."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import grain
import jax
import numpy as np
import optax

from hpe_jax.arrays import Array, PyTree
from hpe_jax.estimation.compiling import compiler_options, on_cpu
from hpe_jax.models import winograd
from hpe_jax.models.layers import DEVICE_AXIS
from hpe_jax.training.task import Task


class State(NamedTuple):
    variables: PyTree
    optimizer: optax.OptState


Step = Callable[[State, PyTree, Array], tuple[State, dict[str, Array]]]


def make_step(
    task: Task, optimizer: optax.GradientTransformation, weights: Mapping[str, float], seed: int
) -> Step:
    """`step(state, batch, positions)`, with a leading device axis on each argument."""

    def step(state: State, batch: PyTree, positions: Array) -> tuple[State, dict[str, Array]]:
        # An example's randomness hangs on its place in the stream, not on the device that it lands on.
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), positions)

        def loss_of(params: PyTree) -> tuple[Array, PyTree]:
            terms, statistics = task.loss_terms(state.variables | {"params": params}, batch, keys)
            means = {name: values.mean() for name, values in terms.items()}
            loss = sum(weights[name] * mean for name, mean in means.items() if weights[name])
            return loss, (means | {"loss": loss}, statistics)

        params = state.variables["params"]
        with winograd.enabled(on_cpu()):
            gradient, (metrics, statistics) = jax.grad(loss_of, has_aux=True)(params)
        gradient, metrics = jax.lax.pmean((gradient, metrics), DEVICE_AXIS)
        updates, optimizer_state = optimizer.update(gradient, state.optimizer, params)
        variables = state.variables | {
            "params": optax.apply_updates(params, updates),
            "batch_stats": statistics,
        }
        return State(variables, optimizer_state), metrics

    mapped = jax.pmap(step, DEVICE_AXIS, donate_argnums=0)
    if jax.process_count() > 1:  # compiled ahead of time, it would expect every host's share of the arguments
        return mapped
    programs: list[Step] = []

    def run(*arguments: PyTree) -> tuple[State, dict[str, Array]]:
        if not programs:  # ahead of time, as `pmap` itself takes no options
            programs.append(mapped.lower(*arguments).compile(compiler_options("training")))
        return programs[0](*arguments)

    return run


def batches(examples: grain.MapDataset, batch_size: int, start: int, threads: int) -> Iterator[PyTree]:
    """This host's (batch, positions) from step `start` on.

    Examples are dealt to the devices in turn, so any number of hosts and devices sees the same batches.
    """
    if batch_size % jax.device_count():
        raise ValueError(f"batch_size={batch_size} must be a multiple of the {jax.device_count()} devices.")
    local = jax.local_device_count()
    hands = np.arange(batch_size).reshape(-1, jax.device_count()).T[jax.process_index() * local :][:local]

    def read(step: int) -> PyTree:
        positions = step * batch_size + hands
        rows = [examples[position] for position in positions.ravel().tolist()]
        stacked = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
        batch = {name: column.reshape(*hands.shape, *column.shape[1:]) for name, column in stacked.items()}
        return batch, positions.astype(np.uint32)

    steps = grain.MapDataset.range(start, 2**31).map(read)
    return iter(steps.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads)))


def replicate(tree: PyTree) -> PyTree:
    """A copy on each device, laid out as the step returns it, so that the step compiles once."""
    stacked = jax.tree.map(lambda x: np.stack([x] * jax.local_device_count()), tree)
    return jax.pmap(lambda copy: copy, DEVICE_AXIS)(stacked)


def to_host(tree: PyTree) -> PyTree:
    """One device's copy of a replicated tree, in NumPy."""
    return jax.tree.map(lambda x: np.array(x.addressable_shards[0].data).reshape(-1, *x.shape[1:])[0], tree)
