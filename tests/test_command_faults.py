"""The command as a process: help, mistakes, outputs that must not be lost, and a machine that says no."""

import dataclasses
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from samples import COMMAND, PHOTO, ROOT, command, drifting, write_video
from test_photo_command import in_scratch  # noqa: F401

import jax_hpe
from hpe_jax.commands import catalogue, evaluate
from hpe_jax.commands.configs import read_config
from hpe_jax.commands.estimate import run
from hpe_jax.commands.options import Options
from hpe_jax.commands.parsing import parse


def refusal(*arguments):
    with pytest.raises(SystemExit) as stop:
        parse(["hpe-jax", *arguments])
    return stop.value.code


@pytest.mark.parametrize("name", catalogue.COMMANDS)
def test_help_shows_a_commands_own_flags_and_an_example_that_parses(name, capsys):
    own = catalogue.COMMANDS[name]
    assert refusal("--help") == 0 and name in capsys.readouterr().out
    assert refusal(name, "--help") == 0
    text = capsys.readouterr().out
    assert set(re.findall(r"^  (--\w+)", text, re.M)) == {"--helpfull", *(flag.name for flag in own.flags)}
    assert own.example in text and parse(["hpe-jax", *own.example.split()])[0] == name


def test_flags_and_paths_come_in_any_order():
    given = parse(["hpe-jax", "--fov", "60", "estimate", "a", "-", "--landmarks", "b"])
    assert given == ("estimate", {"paths": ["a", "-", "b"], "fov": 60, "landmarks": True})
    assert {flag.name[2:] for flag in catalogue.COMMANDS["estimate"].flags} == set(
        dataclasses.asdict(Options())
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give a command"),
        ("estimat", "'estimate'"),
        ("estimate --detect", "not apply"),
        ("estimate a.jpg --outptu=a.csv", "did you mean --output?"),
        ("estimate a.jpg --logtostder", "Unknown flag --logtostder. See"),
        ("estimate a.jpg --format=xls", "jsonl"),
        ("evaluate", "needs --dataset"),
        ("evaluate --dataset=biwi extra", "Unexpected"),
        ("export --output=a.onnx --size=640", "640x480"),
        ("rtsp://me:secret@camera/live", "'rtsp://camera/live'"),
    ],
)
def test_a_mistyped_command_line_gets_one_line(arguments, message):
    assert message in refusal(*arguments.split())


def test_the_version_is_the_packages(capsys):
    assert refusal("--version") == 0 and capsys.readouterr().out == f"hpe-jax {jax_hpe.__version__}\n"


@pytest.mark.parametrize("name", ["quick", str(ROOT / "configs/quick.py")])
def test_a_config_takes_overrides_and_no_folder_hides_it(name):
    Path("quick").mkdir()
    _, given = parse(["hpe-jax", f"--config={name}", "--config.max_steps=7", "--config.seed", "3"])
    config, label = read_config(given["config"], given["overrides"])
    assert (config.max_steps, config.seed, label) == (7, 3, "quick")
    with pytest.raises(ValueError, match="max_step"):
        read_config(name, ["--config.max_step=7"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["estimate", "absent.jpg"], "does not exist"),
        (["estimate", PHOTO, "--intrinsics=a,b"], "four numbers"),
        (["export", "--output=model.bin"], ".onnx"),
        (["--config=absent.py"], "--config"),
        (["--config=quick", "--config.batch_size=0"], "batch_size is 0"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(arguments, message):
    done = command(*arguments)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("options", "existing"),
    [
        ({"output": "a.csv"}, "a.csv"),
        ({"annotate": "out", "output": "new.csv"}, "out/clip.mp4.pose.mp4"),
        ({"plot": "out"}, "out/clip.mp4.pose.png"),
        ({"output": "out", "format": "openface"}, "out/photo.jpg.pose.csv"),
    ],
)
def test_an_existing_output_is_replaced_only_on_request(options, existing):
    inputs = [shutil.copy(PHOTO, "photo.jpg"), write_video("clip.mp4", drifting(2))]
    Path("out").mkdir()
    Path(existing).write_text("precious")
    before = sorted(Path().rglob("*"))
    with pytest.raises(ValueError, match="--overwrite"):
        run(inputs, Options(**options))
    assert Path(existing).read_text() == "precious" and sorted(Path().rglob("*")) == before
    assert run(inputs, Options(overwrite=True, **options)) == 0 and Path(existing).stat().st_size > 100


def test_an_existing_report_is_replaced_only_on_request():
    Path("metrics.json").write_text("precious")
    with pytest.raises(ValueError, match="--overwrite"):
        evaluate.run("synthetic_heads", None, "default", ".", detect=False)
    assert Path("metrics.json").read_text() == "precious"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_not_overwritten_through_a_link(link):
    Path("out").mkdir()
    link(Path(shutil.copy(PHOTO, "a.jpg")).absolute(), "out/a.jpg.pose.jpg")
    with pytest.raises(ValueError, match="one of the inputs"):
        run(["a.jpg"], Options(annotate="out", overwrite=True))
    assert Path("a.jpg").read_bytes() == PHOTO.read_bytes()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("flags", [[], ["--output=/dev/full"], ["--annotate=out", "--output=/dev/null"]])
def test_a_full_disk_gives_one_line(flags):
    inputs = [write_video(name, drifting(3)) for name in ("a.mp4", "b.mp4")]
    Path("out").mkdir()
    Path("out/a.mp4.pose.mp4").symlink_to("/dev/full")
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [*COMMAND, "estimate", *inputs, *flags], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "No space left" in done.stderr


def test_a_closed_pipe_gives_one_line():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*COMMAND, "estimate", PHOTO, PHOTO], stdout=writer, stderr=subprocess.PIPE, text=True
    )
    os.close(writer)
    assert done.returncode == 141 and done.stderr.count("\n") == 1 and "pipe was closed" in done.stderr
