"""Damaged and oversized input gives a result or a ValueError, which the command shows as one line."""

import contextlib
import io
import shutil
import subprocess
import sys
import tarfile
import zipfile

import generated
import numpy as np
import pytest
from samples import drifting, write_video

from hpe_datasets import biwi
from hpe_datasets.archives import open_files
from hpe_datasets.faces_csv.table import read_table
from hpe_datasets.the300w import parse_points
from hpe_jax.limits import MAX_FILE_BYTES
from hpe_jax.media.video import Video
from hpe_jax.models import store
from hpe_jax.models.spec import PoseSpec
from hpe_jax.photos import read_photo


def damaged_copies(content, count):
    """Cut short, or with a run of bytes overwritten, dropped or repeated."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        start = int(len(content) * rng.random() ** 2)  # headers come first, and hold most of what is parsed
        stop = start + int(rng.geometric(0.3))
        middle = [
            rng.bytes(stop - start),
            b"",
            content[start:stop] * 3,
            rng.choice([b",", b'"', b"\n", b"e9"]),
        ]
        yield (
            content[:start]
            if rng.random() < 0.15
            else content[:start] + middle[rng.integers(4)] + content[stop:]
        )


def outcomes(parse, content, folder, count=150):
    """The results. Each file is new, as what is read may be cached by its name."""
    results = []
    for index, copy in enumerate([content, *damaged_copies(content, count)]):
        (path := folder / f"copy-{index}").write_bytes(copy)
        try:
            results.append(parse(path))
        except ValueError as error:
            assert index and str(error)
    assert len(results) <= count
    return results


def test_label_files(tmp_path):
    tables = outcomes(lambda p: read_table(p.read_bytes()), generated.csv_text("abc").encode(), tmp_path, 400)
    assert all(np.isfinite([*row.box, *row.angles]).all() and row.source for rows in tables for row in rows)
    points = outcomes(lambda p: parse_points(p.read_bytes()), generated.pts_text(0).encode(), tmp_path)
    poses = outcomes(
        lambda p: biwi._numbers(p.read_bytes(), 12), b"1 0 0\n0 1 0\n0 0 1\n\n1.5 2 750\n", tmp_path
    )
    assert np.isfinite(points).all() and np.isfinite(poses).all()


def test_model_files_are_whole_or_refused(tmp_path):
    store.save_weights(tmp_path / "whole", {"a": {"b": np.arange(9, dtype=np.float32)}}, PoseSpec())
    whole = (tmp_path / "whole").read_bytes()
    for weights in outcomes(lambda path: store.read_weights(path, PoseSpec), whole, tmp_path, 400):
        assert weights.spec == PoseSpec() and weights.variables["a"]["b"].tolist() == list(range(9))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "HEIF", "AVIF"])
@pytest.mark.filterwarnings("ignore")
def test_photos(kind, tmp_path):
    images = outcomes(read_photo, generated.encoded(kind=kind), tmp_path, 60)
    assert all(image.dtype == np.uint8 and image.shape[2:] == (3,) for image in images)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_videos(name, tmp_path):
    def times(path):
        with contextlib.closing(Video(path)) as video:
            return [frame.time_s for frame in video if frame.luma().size]

    content = write_video(tmp_path / name, [frame[::4, ::4] for frame in drifting(4)]).read_bytes()
    assert all((np.diff(found) > 0).all() for found in outcomes(times, content, tmp_path, 100))


def read_all(path):
    with open_files(path, "") as files:
        return {name.partition("/")[2]: files.read(name) for name in files.names}


@pytest.mark.parametrize("packing", ["zip", "gztar", "tar", "bztar"])
def test_archives(packing, own_data, tmp_path):
    with open(shutil.make_archive(tmp_path / "whole", packing, own_data / "hpdb/01"), "rb") as file:
        assert len(outcomes(read_all, file.read(), tmp_path)[0]) == 5


def test_an_archive_writes_nothing_under_its_members_names(tmp_path, monkeypatch):
    (inner := tmp_path / "a/b").mkdir(parents=True)
    monkeypatch.chdir(inner)
    with tarfile.open("x.tar", "w") as archive:
        link = tarfile.TarInfo("link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        for name in ("../up", str(tmp_path / "absolute"), "link/through"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    assert len(read_all(inner / "x.tar")) == 3
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["x.tar"]


@pytest.mark.skipif(sys.platform != "linux", reason="sets Linux's limits")
def test_archive_bombs_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "one.zip", "w") as one,
        zipfile.ZipFile(tmp_path / "many.zip", "w") as many,
    ):
        for archive, count, size in ((one, 1, 2**33), (many, 99, MAX_FILE_BYTES)):
            for index in range(count):
                archive.writestr(member := zipfile.ZipInfo(str(index)), b"0")
                member.file_size = size  # as the directory will declare it
    (header := tarfile.TarInfo("huge")).size = 2**32
    (tmp_path / "one.tar").write_bytes(header.tobuf() + bytes(4096))
    code = """
import pathlib, resource, signal, sys
from hpe_datasets.archives import open_files
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26, used + 2**26))
signal.alarm(10)
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        open_files(path, "").__enter__()
    except ValueError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert done.stdout.count("over the limit") == 3
