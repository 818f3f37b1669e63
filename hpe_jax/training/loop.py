"""The training loop."""

import dataclasses
import itertools
from pathlib import Path

import jax
import numpy as np
from absl import logging
from jax.experimental import multihost_utils
from ml_collections import ConfigDict
from tqdm import tqdm

from hpe_jax.models import store
from hpe_jax.models.model import load_model
from hpe_jax.stopping import Stopped, stop_requests
from hpe_jax.training import optimizer as optimizers
from hpe_jax.training import sources
from hpe_jax.training.calibration import calibrate
from hpe_jax.training.detector_task import DetectorTask
from hpe_jax.training.pose_task import PoseTask
from hpe_jax.training.step import State, batches, make_step, replicate, to_host
from hpe_jax.training.task import Task
from hpe_jax.training.workdir import Workdir, check_workdir


def make_task(config: ConfigDict) -> Task:
    if config.task not in ("pose", "detector"):
        raise ValueError(f"task is {config.task!r}; it must be 'pose' or 'detector'.")
    return PoseTask(config) if config.task == "pose" else DetectorTask(config)


def train(config: ConfigDict, path: Path) -> State:
    """Trains in a workdir, going on from its last checkpoint, and returns the final state."""
    _check_settings(config)
    check_workdir(path, config)  # before the data is prepared, which can take long
    task = make_task(config)
    steps_per_epoch = max(1, task.epoch_size // config.batch_size)
    total = config.max_steps or config.epochs * steps_per_epoch
    rate = optimizers.schedule(config.optimizer, total, steps_per_epoch)
    whole = optimizers.optimizer(config.optimizer, rate)
    optimizer = optimizers.only_for("tsir", whole) if config.tsir_only else whole
    update = make_step(task, optimizer, config.loss, config.seed)
    variables = task.init(jax.random.key(config.seed))
    saved = jax.device_get(State(variables, jax.jit(optimizer.init)(variables["params"])))

    with Workdir(path, config, task) as workdir, stop_requests() as stop:
        if start := workdir.step:
            earlier = []
            if config.tsir_only:  # version 2 held the state of TSIR's optimiser bare
                earlier.append(
                    saved._replace(optimizer=jax.device_get(whole.init(variables["params"]["tsir"])))
                )
            saved = workdir.restore(saved, *earlier)
            logging.info("Resuming from step %d of %d.", start, total)
        state, recent = replicate(saved), []
        stream = batches(task.examples, config.batch_size, start, config.data.threads)
        quiet = None if jax.process_index() == 0 else True
        progress = tqdm(range(start + 1, total + 1), "Training", total, initial=start, disable=quiet)
        for step in progress:
            state, metrics = update(state, *next(stream))
            recent.append(to_host(metrics))
            if not np.isfinite(recent[-1]["loss"]):
                raise workdir.diverged(step)
            stopping = _on_any_host(stop.is_set())
            if step % config.log_every == 0 or step == total:
                means = {name: float(np.mean([row[name] for row in recent])) for name in recent[0]}
                workdir.log(step, "train", means | {"learning_rate": float(rate(step - 1))})
                progress.set_postfix(loss=f"{means['loss']:.3f}")
                recent = []
            if step % config.checkpoint_every == 0 or step == total or stopping:
                workdir.save(step, saved := to_host(state))
                if stopping:
                    raise Stopped(f"Saved step {step} of {total}. The same command goes on from there.")
                held_out = task.validate(saved.variables)
                workdir.log(step, "validation", held_out)
                logging.info(
                    "Step %d of %d. %s", step, total, ", ".join(f"{k} {v:.3f}" for k, v in held_out.items())
                )
        if config.data.calibration and jax.process_index() == 0:
            _calibrate(config, path)
    return saved


def _calibrate(config: ConfigDict, path: Path) -> None:
    """Fits the trained pose net's score, beside the detector that it is to be used with."""
    model = dataclasses.replace(load_model(config.data.mistakes_of or "default"), pose=load_model(path).pose)
    scenes = itertools.chain.from_iterable(
        sources.load(name, config.data) for name in config.data.calibration
    )
    spec = dataclasses.replace(model.spec, calibration=calibrate(model, scenes))
    store.save_weights(path / store.POSE_FILE, model.pose.variables, spec)


def _check_settings(config: ConfigDict) -> None:
    for name in (
        "batch_size",
        "max_steps" if config.max_steps else "epochs",
        "log_every",
        "checkpoint_every",
    ):
        if config[name] < 1:
            raise ValueError(f"{name} is {config[name]}; it must be at least 1.")
    if config.data.calibration and not (config.task == "pose" and config.model.confidence):
        raise ValueError("data.calibration needs a pose net with model.confidence=True.")
    if config.dtype not in ("float32", "bfloat16"):
        raise ValueError(f"dtype is {config.dtype!r}; it must be 'float32' or 'bfloat16'.")


def _on_any_host(flag: bool) -> bool:
    return bool(multihost_utils.process_allgather(np.array(flag)).any()) if jax.process_count() > 1 else flag
