"""How much the input pipeline slows training, and how preparing a data set scales.

    python benchmarks/input_pipeline.py DATA

DATA holds its training data.
"""

import itertools
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pyarrow.parquet as pq
from common import process_cost, report

from hpe_configs import default
from hpe_jax.training import loop, optimizer, step


def feeding(data: Path) -> None:
    """The default config's steps, fed by the pipeline and by one batch that is already in memory."""
    config = default.get_config()
    config.data.path = str(data)
    task, rule = loop.make_task(config), optimizer.optimizer(config.optimizer, lambda _: 1e-3)
    update, variables = step.make_step(task, rule, config.loss, 0), task.init(jax.random.key(0))
    state = step.replicate(jax.device_get(step.State(variables, jax.jit(rule.init)(variables["params"]))))
    stream = step.batches(task.examples, config.batch_size, 0, config.data.threads)

    def step_ms(batches: Iterator[Any], count: int = 20) -> float:
        nonlocal state
        start = time.perf_counter()
        for batch in itertools.islice(batches, count):
            state, metrics = update(state, *batch)
            step.to_host(metrics)
        return 1e3 * (time.perf_counter() - start) / count

    ready = itertools.repeat(next(stream))
    step_ms(ready, 3)
    alone, fed = np.median([(step_ms(ready), step_ms(stream)) for _ in range(3)], 0)
    report("training step", ready_ms=alone, fed_ms=fed, slowdown_percent=100 * (fed / alone - 1))


def preparing(data: Path) -> None:
    table = pq.read_table(sorted((data / "faces").glob("train*.parquet"))[0])
    for count in (1, 4000, 40_000):  # one row gives the start-up cost
        with tempfile.TemporaryDirectory() as folder:
            rows = table.take(np.arange(count) % len(table))
            pq.write_table(rows, f"{folder}/train.parquet", use_dictionary=False)
            code = f"import hpe_datasets; hpe_datasets.load('faces_parquet:train', {folder!r})"
            seconds, megabytes = process_cost(
                [sys.executable, "-c", code], TFDS_DATA_DIR=f"{folder}/.prepared"
            )
        report("preparing", faces=count, seconds=seconds, peak_mb=megabytes)


if __name__ == "__main__":
    feeding(Path(sys.argv[1]))
    preparing(Path(sys.argv[1]))
