"""The command as a process: help, mistakes, outputs that must not be lost, and a machine that says no."""

import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
from samples import COMMAND, PHOTO, command, drifting, write_video
from test_photo_command import in_scratch  # noqa: F401

from hpe_jax.commands import catalogue, evaluate
from hpe_jax.commands.estimate import run
from hpe_jax.commands.options import Options


def test_help_shows_a_commands_own_flags_and_an_example():
    done = command("evaluate", "--help")
    assert done.returncode == 0 and done.stdout.strip() == catalogue.help_text("evaluate")
    assert "--dataset" in done.stdout and "--udp" not in done.stdout
    assert all(
        f"  hpe-jax {c.example}" in catalogue.help_text(name) for name, c in catalogue.COMMANDS.items()
    )
    assert all(name in catalogue.help_text(None) for name in catalogue.COMMANDS)
    assert catalogue.flag_names("estimate") == set(vars(Options()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["estimate", "absent.jpg"], "does not exist"),
        (["estimat"], "Unexpected"),
        (["estimate", "--detect"], "not apply"),
        (["estimate", PHOTO, "--outptu=a.csv"], "Did you mean: output"),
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


def start_at_home(home):
    environment = {
        k: v for k, v in os.environ.items() if k not in ("JAX_COMPILATION_CACHE_DIR", "XDG_CACHE_HOME")
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [*COMMAND, "estimate", PHOTO], env=environment | {"HOME": str(home)}, umask=0, **pipes
    )


def test_the_cache_is_private_and_no_state_of_it_does_harm(tmp_path):
    Path("unwritable").touch()  # no folder can be made below a file, even by root
    homes = [tmp_path, tmp_path, tmp_path / "unwritable"]
    results = [process.communicate() for process in list(map(start_at_home, homes))]
    entries = list(tmp_path.rglob("*-cache"))
    assert entries and all(stat.S_IMODE(entry.parent.stat().st_mode) == 0o700 for entry in entries)
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:1000])
    results.append(start_at_home(tmp_path).communicate())
    assert len(set(results)) == 1 and results[0][0].count("\n") == 2 and results[0][1] == ""
