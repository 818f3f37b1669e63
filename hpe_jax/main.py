"""The `hpe-jax` command: flags, then one call for each command.

Each command imports only what it needs, so that `estimate` starts quickly.
"""

import gc
import io
import sys
from pathlib import Path
from typing import Any

from absl import app, flags

from hpe_jax.commands import parsing, reporting


def _prepare_to_estimate(is_short: bool = False) -> None:
    """Settings for the whole process, which the library leaves to its callers."""
    import jax

    from hpe_jax.commands.cache import replace_jaxs_cache
    from hpe_jax.estimation.programs import compile_on_demand

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # we wait for each result anyway
    gc.freeze()  # or the collector would search all that was imported, while tracing and again at exit
    compile_on_demand("start" if is_short else "speed", replace_jaxs_cache())


def _estimate(paths: list[str], **given: Any) -> int:
    gc.disable()  # importing makes no garbage, and the search for it takes a sixth of the time
    try:
        from hpe_jax.commands import estimate, options, sources

        _prepare_to_estimate(sources.are_few_photos(paths))
    finally:
        gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):  # file names pass through, whatever the console's encoding
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    return estimate.run(paths, options.Options(**given))


def _evaluate(**given: Any) -> None:
    from hpe_jax.commands import evaluate

    _prepare_to_estimate()
    evaluate.run(**given)


def _export(output: str, model: str = "default", **given: Any) -> None:
    from hpe_jax.commands import export

    export.run(model=model, output=Path(output), **given)


def _train(
    config: str,
    overrides: list[str],
    data: str | None = None,
    workdir: str | None = None,
    distributed: bool = False,
    coordinator: str | None = None,
    hosts: int | None = None,
    host_id: int | None = None,
) -> None:
    import jax

    import hpe_datasets  # noqa: F401  Where training cannot run, this says so before anything else fails.
    from hpe_jax.commands.configs import read_config

    settings, name = read_config(config, overrides)
    if distributed or coordinator:  # before any import can start JAX's backend
        jax.distributed.initialize(coordinator, hosts, host_id)
    from hpe_jax.commands import train

    if data:
        settings.data.path = data
    train.train_and_evaluate(settings, Path(workdir or Path("workdirs") / name))


def main(parsed: tuple[str, dict[str, Any]]) -> int:
    from hpe_jax.photos import lift_pillows_limit

    name, given = parsed
    command: Any = {"estimate": _estimate, "evaluate": _evaluate, "export": _export, "train": _train}[name]
    lift_pillows_limit()
    return reporting.exit_status(lambda: command(**given), flags.FLAGS.verbosity > 0)


def run() -> None:
    app.run(main, flags_parser=parsing.parse)


if __name__ == "__main__":
    run()
