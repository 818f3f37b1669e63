"""Each command's flags and help."""

import argparse
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Flag(NamedTuple):
    """`usage` is `--switch`, `--name=VALUE` or `--name=one|of|these`."""

    usage: str
    meaning: str
    parse: Callable[[str], Any] = str
    required: bool = False

    @property
    def name(self) -> str:
        return self.usage.partition("=")[0]


class Command(NamedTuple):
    usage: str
    summary: str
    example: str
    flags: Sequence[Flag]
    positional: str | None = None  # the keyword under which the arguments that are not flags go


def size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)[x×]([1-9]\d*)", text.lower())):
        raise argparse.ArgumentTypeError(f"expected a width and a height, such as 640x480, got {text!r}")
    return int(match[1]), int(match[2])


_MODEL = Flag("--model=NAME", "default, fast, accurate, or a training workdir.")
_OVERWRITE = Flag("--overwrite", "Replace outputs that exist already.")
_DATA = Flag("--data=PATH", "The data set's archive, folder or CSV file, or a folder that holds several.")

COMMANDS = {
    "estimate": Command(
        "estimate PATH...",
        "Photos, folders, videos, streams or `webcam` to a table of head poses.",
        "estimate photos/ talk.mp4 --output=poses.csv --annotate=drawn/",
        [
            Flag("--output=FILE", "The table. Without it, standard output."),
            Flag("--format=csv|jsonl|openface", "By default, as --output ends."),
            Flag("--landmarks", "Add the 68 landmarks to the table."),
            Flag("--rates", "Add angular velocities to the table."),
            Flag("--absent", "Add empty rows for people out of view, and for frames with nobody."),
            Flag("--summary=FILE", "A table with a row for each source and person."),
            Flag("--annotate=OUT", "A photo, video or folder for the input with its poses drawn."),
            Flag("--plot=OUT", "A picture or folder for a video's angles over time."),
            Flag("--show", "Open a live view in the browser."),
            _OVERWRITE,
            Flag("--resume", "Go on with an interrupted run, from the file that it had reached."),
            _MODEL,
            Flag("--find=faces|heads", "heads also finds those that show no face."),
            Flag("--people=N", "How many people each video shows in all.", int),
            Flag("--max_faces=N", "Report at most this many faces in a picture.", int),
            Flag("--min_size=PIXELS", "The smallest face to report. A small one looks closer.", float),
            Flag("--smoothing=forward|none|backward", "backward also uses later frames, in files."),
            Flag("--fov=DEGREES", "The camera's horizontal field of view.", float),
            Flag("--intrinsics=FX,FY,CX,CY", "The camera, in pixels.", lambda text: text.split(",")),
            Flag("--calibration=FILE", "The camera and its distortion, from OpenCV's YAML, XML or JSON."),
            Flag("--zero=SECONDS", "Give angles relative to the pose at this moment of the video.", float),
            Flag("--udp=HOST:PORT", "Send the pose to opentrack, whose port is 4242."),
            Flag("--webcam_size=WxH", "The size to ask of a webcam.", size),
            Flag("--webcam_rate=FPS", "The frame rate to ask of a webcam.", float),
            Flag("--webcam_mjpeg", "Ask a webcam for MJPEG, which allows higher rates. Linux only."),
            Flag("--timeout=SECONDS", "How long an address has to answer: 10 by default.", float),
            Flag(
                "--reconnect=SECONDS", "How long a lost live stream has to come back: 60 by default.", float
            ),
        ],
        positional="paths",
    ),
    "evaluate": Command(
        "evaluate --dataset=NAME",
        "A model's metrics and plots on labelled faces.",
        "evaluate --dataset=aflw2000 --data=AFLW2000-3D.zip --model=fast",
        [
            Flag("--dataset=NAME", "NAME[/CONFIG][:SPLIT], such as aflw2000 or faces_csv.", required=True),
            _DATA,
            _MODEL,
            Flag("--predictions=FILE", "Score another method's table of poses in place of a model."),
            Flag("--detect", "Find the faces with the detector, not from the labelled boxes."),
            Flag("--output=FOLDER", "The report. By default, a folder under evaluation/."),
            _OVERWRITE,
        ],
    ),
    "export": Command(
        "export --output=FILE [PHOTOS...]",
        "A model for ONNX runtimes or for jax.export.",
        "export --output=model.onnx --size=640x480 --max_faces=4",
        [
            Flag("--output=FILE", "NAME.onnx or NAME.jax.", required=True),
            Flag("--size=WxH", "One file, from a uint8 RGB image of this size to faces.", size),
            Flag("--max_faces=N", "The most faces that it returns, with --size. By default, 4.", int),
            Flag("--unrolled", "With --size, leave out loops and branches, for runtimes that lack them."),
            Flag("--int8", "Quantise to 8 bits, calibrated on PHOTOS, which may be folders."),
            _MODEL,
            _OVERWRITE,
        ],
        positional="photos",
    ),
    "train": Command(
        "[train] --config=FILE [--config.KEY=VALUE...]",
        "Train a model, then evaluate it.",
        "--config=quick --workdir=my-model --config.max_steps=500",
        [
            Flag(
                "--config=FILE", "A config file, or the name of one that comes with hpe-jax.", required=True
            ),
            _DATA,
            Flag("--workdir=FOLDER", "The run's folder. By default, workdirs/ and the config's name."),
            Flag("--distributed", "Join the other hosts of a Slurm job or a TPU pod."),
            Flag("--coordinator=HOST:PORT", "The first host, where there is no scheduler."),
            Flag("--hosts=N", "The number of hosts, with --coordinator.", int),
            Flag("--host_id=I", "This host's number, from 0, with --coordinator.", int),
        ],
        positional="overrides",
    ),
}
