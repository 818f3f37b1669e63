"""Head pose estimation.

  hpe-jax estimate PATH... [--output=CSV] [--annotate=OUT]   photos, folders, videos, or `webcam`
  hpe-jax evaluate --dataset=NAME --data=PATH                metrics and plots
  hpe-jax --config=FILE [--data=PATH] [--workdir=DIR]        train, then evaluate

`python -m hpe_jax.main` is the same command. --config.KEY=VALUE overrides a setting.
"""

import dataclasses
import io
import logging as python_logging
import os
import sys
from pathlib import Path

import jax
import platformdirs
from absl import app, flags, logging
from ml_collections import config_flags

from hpe_jax.commands.options import Options
from hpe_jax.stopping import Stopped

FLAGS = flags.FLAGS
flags.DEFINE_string("model", "default", "'default', 'fast', 'accurate' or a training workdir.")
flags.DEFINE_string(
    "output", None, "estimate: the table, else standard output. evaluate: the report's folder."
)
flags.DEFINE_string("data", None, "The data set's archive or folder, or a folder that holds several.")

flags.DEFINE_enum("format", None, ["csv", "jsonl", "openface"], "estimate: by default, as --output ends.")
flags.DEFINE_bool("landmarks", False, "estimate: add the 68 landmarks to the table.")
flags.DEFINE_string(
    "annotate", None, "estimate: a photo, video or folder for the input with its poses drawn."
)
flags.DEFINE_string("plot", None, "estimate: a picture or folder for a video's angles over time.")
flags.DEFINE_string("udp", None, "estimate: HOST:PORT of opentrack, such as 127.0.0.1:4242.")
flags.DEFINE_enum(
    "smoothing",
    "forward",
    ["none", "forward", "backward"],
    "estimate: 'backward' adds a pass that removes the lag.",
)
flags.DEFINE_float("fov", None, "estimate: the camera's horizontal field of view, in degrees.")
flags.DEFINE_list("intrinsics", None, "estimate: the camera's FX,FY,CX,CY in pixels.")
flags.DEFINE_float("zero", None, "estimate: give angles relative to the pose at this second of the video.")

flags.DEFINE_string("dataset", None, "evaluate: NAME[/CONFIG][:SPLIT], such as aflw2000.")
flags.DEFINE_bool("detect", False, "evaluate: find the faces with the detector, not from the labelled boxes.")

config_flags.DEFINE_config_file("config", None, "train: the experiment's config file.", lock_config=True)
flags.DEFINE_string("workdir", None, "train: the run's folder. By default, workdirs/<the config's name>.")
flags.DEFINE_bool("distributed", False, "train: join the other hosts of a Slurm job or a TPU pod.")
flags.DEFINE_string("coordinator", None, "train: HOST:PORT of the first host, where there is no scheduler.")
flags.DEFINE_integer("hosts", None, "train: the number of hosts, with --coordinator.")
flags.DEFINE_integer("host_id", None, "train: this host's number, from 0, with --coordinator.")

_ESTIMATE_FLAGS = tuple(field.name for field in dataclasses.fields(Options))
_FLAGS_OF = {
    "estimate": _ESTIMATE_FLAGS,
    "evaluate": ("dataset", "data", "model", "output", "detect"),
    "train": ("config", "data", "workdir", "distributed", "coordinator", "hosts", "host_id"),
}


# Each command imports only what it needs, so that `estimate` starts quickly.
def _estimate(paths: list[str]) -> int:
    from hpe_jax.commands import estimate

    _cache_compiled_code()
    if isinstance(sys.stdout, io.TextIOWrapper):  # file names pass through, whatever the console's encoding
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    return estimate.run(paths, Options(*(getattr(FLAGS, name) for name in _ESTIMATE_FLAGS)))


def _evaluate() -> None:
    from hpe_jax.commands import evaluate

    _cache_compiled_code()
    evaluate.run(FLAGS.dataset, FLAGS.data, FLAGS.model, FLAGS.output, FLAGS.detect)


def _train() -> None:
    if FLAGS.distributed or FLAGS.coordinator:
        jax.distributed.initialize(FLAGS.coordinator, FLAGS.hosts, FLAGS.host_id)
    from hpe_jax.commands import train

    if FLAGS.data:
        FLAGS.config.data.path = FLAGS.data
    name = Path(config_flags.get_config_filename(FLAGS["config"])).name.replace(".py", "").replace(":", "-")
    train.train_and_evaluate(FLAGS.config, Path(FLAGS.workdir or Path("workdirs") / name))


def _cache_compiled_code() -> None:
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update(
            "jax_compilation_cache_dir", str(platformdirs.user_cache_path("hpe-jax") / "compiled")
        )
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


def main(argv: list[str]) -> int:
    command, *paths = argv[1:] or ["train"]
    if command not in _FLAGS_OF or (paths and command != "estimate"):
        raise app.UsageError(f"Unexpected argument {argv[-1] if command in _FLAGS_OF else command!r}.")
    for name in {name for names in _FLAGS_OF.values() for name in names} - set(_FLAGS_OF[command]):
        if FLAGS[name].present:
            raise app.UsageError(f"--{name} does not apply to {command}.")
    if (command == "train" and FLAGS.config is None) or (command == "evaluate" and not FLAGS.dataset):
        raise app.UsageError("Give a command with its inputs: PATH to estimate, --dataset or --config.")

    _log_plainly()
    try:
        if command == "estimate":
            return _estimate(paths)
        (_evaluate if command == "evaluate" else _train)()
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Stopped, KeyboardInterrupt) as stop:
        logging.warning("%s", str(stop) or "Interrupted.")
        return 130
    except (ValueError, OSError, FloatingPointError) as error:
        logging.error("Error: %s", error, exc_info=FLAGS.verbosity > 0)
        return 1
    return 0


def _log_plainly() -> None:
    """Shows our own messages without a prefix, and only the warnings of libraries, short of --verbosity=1."""
    handler, package = logging.get_absl_handler(), str(Path(__file__).parent)
    handler.setFormatter(python_logging.Formatter("%(message)s"))
    if FLAGS.verbosity <= 0:
        handler.addFilter(
            lambda record: record.levelno >= python_logging.WARNING or record.pathname.startswith(package)
        )


def _parse_flags(argv: list[str]) -> list[str]:
    try:
        return app.parse_flags_with_usage(argv)
    except (KeyError, AttributeError, OSError) as error:  # how ml_collections reports a bad key or file
        sys.exit(f"Error in --config: {error}")


def run() -> None:
    sys.modules["__main__"].__doc__ = __doc__  # absl takes its usage text from there
    for flag in FLAGS.flags_by_module_dict().get(__name__, []):  # and lists only that module's flags
        FLAGS.register_key_flag_for_module(sys.argv[0], flag)
    app.run(main, flags_parser=_parse_flags)


if __name__ == "__main__":
    run()
