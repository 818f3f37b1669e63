"""Train, then evaluate."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from absl import logging
from ml_collections import ConfigDict

import hpe_datasets
from hpe_jax.commands.evaluate import folder_name, headline
from hpe_jax.evaluation import plots, report
from hpe_jax.models.model import load_model
from hpe_jax.training import loop, sources
from hpe_jax.training.workdir import read_history

_TRAINING_SAMPLE = 1000


def train_and_evaluate(config: ConfigDict, workdir: Path) -> None:
    loop.train(config, workdir)
    if jax.process_index():
        return
    if history := read_history(workdir):
        plots.loss_curves(history).savefig(workdir / "losses.png")
    for name, examples in _test_sets(config):
        summary = report.evaluate(load_model(workdir), examples, workdir / "evaluation" / folder_name(name))
        line = {"dataset": name} | headline(summary)
        if config.start_from:  # what the training has changed
            folder = workdir / "evaluation-before" / folder_name(name)
            line["before"] = headline(report.evaluate(load_model(config.start_from), examples, folder))
        print(json.dumps(line), flush=True)
    logging.info("The model is ready: pass --model=%s.", workdir)


def _test_sets(config: ConfigDict) -> Iterator[tuple[str, Any]]:
    """The config's test sets that are at hand. If none is, some training data, under its own name."""
    found = False
    for name in config.data.test:
        try:
            examples = sources.load(name, config.data)
        except hpe_datasets.MissingDataError as error:
            logging.warning("Not evaluating on %s. %s", name, error)
        else:
            found = True
            yield name, examples
    if config.data.test and not found:
        name = config.data.train[0] if config.task == "pose" else config.data.scenes
        logging.warning("With no test set at hand, the scores below are on training data.")
        if len(examples := sources.load(name, config.data)) > _TRAINING_SAMPLE:
            examples = sources.load(re.sub("@|$", rf"[:{_TRAINING_SAMPLE}]\g<0>", name, count=1), config.data)
        yield name, examples
