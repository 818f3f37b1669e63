"""The `hpe-jax` command: flags, then one call for each command."""

import dataclasses
import importlib.util
import io
import sys
from pathlib import Path
from typing import NoReturn

import jax
from absl import app, flags
from ml_collections import config_flags

from hpe_jax.commands import catalogue, reporting
from hpe_jax.commands.cache import cache_compiled_code

FLAGS = flags.FLAGS


# Each command imports only what it needs, so that `estimate` starts quickly.
def _estimate(*paths: str) -> int:
    from hpe_jax.commands import estimate, options

    cache_compiled_code()
    if isinstance(sys.stdout, io.TextIOWrapper):  # file names pass through, whatever the console's encoding
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    values = {field.name: getattr(FLAGS, field.name) for field in dataclasses.fields(options.Options)}
    return estimate.run(paths, options.Options(**values))


def _evaluate() -> None:
    from hpe_jax.commands import evaluate

    cache_compiled_code()
    evaluate.run(FLAGS.dataset, FLAGS.data, FLAGS.model, FLAGS.output, FLAGS.detect, FLAGS.overwrite)


def _export() -> None:
    from hpe_jax.commands import export

    export.run(FLAGS.model, Path(FLAGS.output), FLAGS.overwrite)


def _train() -> None:
    if FLAGS.distributed or FLAGS.coordinator:
        jax.distributed.initialize(FLAGS.coordinator, FLAGS.hosts, FLAGS.host_id)
    from hpe_jax.commands import train

    if FLAGS.data:
        FLAGS.config.data.path = FLAGS.data
    name = Path(config_flags.get_config_filename(FLAGS["config"])).name.replace(".py", "").replace(":", "-")
    train.train_and_evaluate(FLAGS.config, Path(FLAGS.workdir or Path("workdirs") / name))


def main(argv: list[str]) -> int:
    from hpe_jax.media.photos import lift_pillows_limit

    command, *paths = argv[1:] or ["train"]
    if command not in catalogue.COMMANDS:
        _refuse(f"Unexpected argument {command!r}: the commands are {', '.join(catalogue.COMMANDS)}.")
    if paths and command != "estimate":
        _refuse(f"Unexpected argument {paths[0]!r}.", command)
    for name in set().union(*map(catalogue.flag_names, catalogue.COMMANDS)) - catalogue.flag_names(command):
        if FLAGS[name].present:
            _refuse(f"--{name} does not apply to {command}.", command)
    needed = {"evaluate": "dataset", "export": "output", "train": "config"}.get(command)
    if needed and not FLAGS[needed].value:
        _refuse(
            f"{command} needs --{needed}." if argv[1:] else "Give a command.", command if argv[1:] else ""
        )

    lift_pillows_limit()
    others = {"evaluate": _evaluate, "export": _export, "train": _train}
    return reporting.exit_status(others.get(command, lambda: _estimate(*paths)), FLAGS.verbosity > 0)


def _refuse(message: str, command: str = "") -> NoReturn:
    sys.exit(f"Error: {message} See `{' '.join(['hpe-jax', *command.split(), '--help'])}`.")


def _parse_flags(argv: list[str]) -> list[str]:
    command = next((argument for argument in argv[1:] if argument in catalogue.COMMANDS), None)
    if {"-h", "-?", "-help", "--help", "--helpshort", "--helpfull"} & set(argv):
        training = any(argument.startswith("--config") for argument in argv)
        print(catalogue.help_text(command or ("train" if training else None)))
        sys.exit(0)
    try:
        return FLAGS(list(map(_with_bundled_config, argv)))
    except flags.Error as error:
        _refuse(f"{str(error).rstrip('.?')}.", command or "")
    except Exception as error:  # a bad key, or whatever the user's config file raises
        sys.exit(f"Error in --config: {error}")


def _with_bundled_config(argument: str) -> str:
    """`--config=NAME[:VARIANT]` stands for a config that is installed with the package."""
    name, colon, variant = argument.removeprefix("--config=").partition(":")
    if not argument.startswith("--config=") or Path(name).exists() or Path(f"{name}:{variant}").exists():
        return argument
    bundled = importlib.util.find_spec(f"hpe_configs.{name}") if name.isidentifier() else None
    if not bundled:
        _refuse(f"--config={name} is neither a file nor a config of the package.", "train")
    return f"--config={bundled.origin}{colon}{variant}"


def run() -> None:
    catalogue.define_flags()
    app.run(main, flags_parser=_parse_flags)


if __name__ == "__main__":
    run()
