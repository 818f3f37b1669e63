"""Each command's flags, and its help."""

import textwrap
from typing import NamedTuple

from absl import flags
from ml_collections import config_flags


class Command(NamedTuple):
    usage: str
    summary: str
    example: str
    flags: dict[str, str]  # what each means for this command


_MODEL = "default, fast, accurate, or a training workdir."
_OVERWRITE = "Replace outputs that exist already."
_DATA = "The data set's archive, folder or CSV file, or a folder that holds several."

COMMANDS = {
    "estimate": Command(
        "estimate PATH...",
        "Photos, folders, videos or `webcam` to a table of head poses.",
        "estimate photos/ talk.mp4 --output=poses.csv --annotate=drawn/",
        {
            "output=FILE": "The table. Without it, standard output.",
            "format=NAME": "csv, jsonl or openface. By default, as --output ends.",
            "landmarks": "Add the 68 landmarks to the table.",
            "annotate=OUT": "A photo, video or folder for the input with its poses drawn.",
            "plot=OUT": "A picture or folder for a video's angles over time.",
            "overwrite": _OVERWRITE,
            "model=NAME": _MODEL,
            "smoothing=KIND": "forward, none, or backward, which adds a pass that removes the lag.",
            "fov=DEGREES": "The camera's horizontal field of view.",
            "intrinsics=FX,FY,CX,CY": "The camera, in pixels.",
            "zero=SECONDS": "Give angles relative to the pose at this moment of the video.",
            "udp=HOST:PORT": "Send the pose to opentrack, whose port is 4242.",
        },
    ),
    "evaluate": Command(
        "evaluate --dataset=NAME",
        "A model's metrics and plots on labelled faces.",
        "evaluate --dataset=aflw2000 --data=AFLW2000-3D.zip --model=fast",
        {
            "dataset=NAME": "NAME[/CONFIG][:SPLIT], such as aflw2000 or faces_csv.",
            "data=PATH": _DATA,
            "model=NAME": _MODEL,
            "detect": "Find the faces with the detector, not from the labelled boxes.",
            "output=FOLDER": "The report. By default, a folder under evaluation/.",
            "overwrite": _OVERWRITE,
        },
    ),
    "export": Command(
        "export --output=FILE",
        "The pose net and the detector, for ONNX runtimes or for jax.export.",
        "export --output=model.onnx --model=fast",
        {
            "output=FILE": "NAME.onnx or NAME.jax for the pose net. The detector goes beside it.",
            "model=NAME": _MODEL,
            "overwrite": _OVERWRITE,
        },
    ),
    "train": Command(
        "[train] --config=FILE",
        "Train a model, then evaluate it.",
        "--config=quick --workdir=my-model --config.max_steps=500",
        {
            "config=FILE": "A config file, or the name of one that comes with hpe-jax.",
            "config.KEY=VALUE": "Override one of its settings.",
            "data=PATH": _DATA,
            "workdir=FOLDER": "The run's folder. By default, workdirs/ and the config's name.",
            "distributed": "Join the other hosts of a Slurm job or a TPU pod.",
            "coordinator=HOST:PORT": "The first host, where there is no scheduler.",
            "hosts=N": "The number of hosts, with --coordinator.",
            "host_id=I": "This host's number, from 0, with --coordinator.",
        },
    ),
}


def flag_names(command: str) -> set[str]:
    return {flag.partition("=")[0] for flag in COMMANDS[command].flags if "." not in flag}


def define_flags() -> None:
    see = "See `hpe-jax COMMAND --help`."
    flags.DEFINE_string("model", "default", see)
    flags.DEFINE_enum("format", None, ["csv", "jsonl", "openface"], see)
    flags.DEFINE_enum("smoothing", "forward", ["none", "forward", "backward"], see)
    flags.DEFINE_list("intrinsics", None, see)
    config_flags.DEFINE_config_file("config", None, see, lock_config=True)
    for name in ("output", "data", "annotate", "plot", "udp", "dataset", "workdir", "coordinator"):
        flags.DEFINE_string(name, None, see)
    for name in ("landmarks", "overwrite", "detect", "distributed"):
        flags.DEFINE_bool(name, False, see)
    for name in ("fov", "zero"):
        flags.DEFINE_float(name, None, see)
    for name in ("hosts", "host_id"):
        flags.DEFINE_integer(name, None, see)


def help_text(name: str | None) -> str:
    """One command's flags, or with None the list of commands."""
    if name is None:
        listing = _table({command.usage: command.summary for command in COMMANDS.values()})
        return (
            f"usage: hpe-jax COMMAND [FLAGS]\n\nHead pose estimation.\n\n{listing}\n\n"
            f"example:\n  hpe-jax {COMMANDS['estimate'].example}\n\n"
            "`hpe-jax COMMAND --help` lists a command's flags. `python -m hpe_jax.main` is the same program."
        )
    usage, summary, example, meanings = COMMANDS[name]
    listing = _table({f"--{flag}": meaning for flag, meaning in meanings.items()})
    return f"usage: hpe-jax {usage} [FLAGS]\n\n{summary}\n\n{listing}\n\nexample:\n  hpe-jax {example}"


def _table(rows: dict[str, str]) -> str:
    indent = 4 + max(map(len, rows))
    return "\n".join(
        textwrap.fill(text, 100, initial_indent=f"  {term}".ljust(indent), subsequent_indent=" " * indent)
        for term, text in rows.items()
    )
