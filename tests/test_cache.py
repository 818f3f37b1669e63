"""The compiled programs that the command keeps between runs."""

import functools
import os
import shutil
import stat
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from samples import COMMAND, PHOTO

from hpe_jax.commands import cache

NO_FLAX = "import sys; sys.modules['flax'] = None; from hpe_jax.main import run; run()"


def start_at_home(home, command=COMMAND, **settings):
    environment = {
        k: v for k, v in os.environ.items() if k not in ("JAX_COMPILATION_CACHE_DIR", "XDG_CACHE_HOME")
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [*command, "estimate", PHOTO], env=environment | {"HOME": str(home)} | settings, umask=0, **pipes
    )


def test_the_cache_is_private_and_no_state_of_it_does_harm(tmp_path):
    (tmp_path / "unwritable").touch()  # no folder can be made below a file, even by root
    homes = [tmp_path, tmp_path, tmp_path / "unwritable"]
    results = [process.communicate() for process in list(map(start_at_home, homes))]
    entries = list(tmp_path.rglob("*-cache"))
    assert entries and all(stat.S_IMODE(entry.parent.stat().st_mode) == 0o700 for entry in entries)
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:1000])
    results.append(start_at_home(tmp_path).communicate())
    assert len(set(results)) == 1 and results[0][0].count("\n") == 2 and results[0][1] == ""


def test_a_later_run_traces_nothing_even_if_jaxs_own_cache_holds_the_programs(tmp_path):
    chosen = tmp_path / "chosen"
    settings = {"JAX_COMPILATION_CACHE_DIR": str(chosen), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    first = start_at_home(tmp_path, **settings).communicate()
    shutil.rmtree(chosen / "hpe-jax")
    start_at_home(tmp_path, **settings).communicate()
    later = start_at_home(tmp_path, [sys.executable, "-c", NO_FLAX], **settings).communicate()
    assert later == first and first[0].count("\n") == 2
    assert list(tmp_path.iterdir()) == [chosen]


def scaled(factors, x):
    return x * jnp.asarray(factors)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_folder", lambda: tmp_path)
    return tmp_path


def run(factor, size=2):
    program = cache._cached(functools.partial(scaled, np.float32([factor])), "speed")
    return program(np.ones(size, np.float32)).tolist()


def test_other_weights_shapes_or_source_get_their_own_programs(folder, monkeypatch, tmp_path_factory):
    assert [run(2), run(3), run(2, size=1), run(2)] == [[2, 2], [3, 3], [2], [2, 2]]
    assert len(list(folder.iterdir())) == 3

    monkeypatch.setattr(cache, "_PACKAGE", package := tmp_path_factory.mktemp("package"))
    monkeypatch.setattr(cache, "_setting", cache._setting.__wrapped__)
    for source in ("x = 1", "x = 2", "x = 1"):
        (package / "net.py").write_text(source)
        run(2)
    assert len(list(folder.iterdir())) == 5


def test_a_program_is_found_again_whichever_shape_comes_first(folder):
    for sizes in ((1, 2), (2, 1)):
        program = cache._cached(functools.partial(scaled, np.float32([2])), "speed")
        assert [program(np.ones(size, np.float32)).sum() for size in sizes] == [2 * size for size in sizes]
    assert len(list(folder.iterdir())) == 2


def test_the_least_recently_used_programs_make_room(folder, monkeypatch):
    entries = []
    for factor in (2, 3):
        run(factor)
        entries += set(folder.iterdir()) - set(entries)
        os.utime(entries[-1], (factor, factor))
    monkeypatch.setattr(cache, "_MAX_BYTES", 2.5 * entries[0].stat().st_size)
    run(2)
    run(4)
    assert [entry.exists() for entry in entries] == [True, False] and len(list(folder.iterdir())) == 2
