"""Downloading data sets, from a server on loopback."""

import functools
import hashlib
import http.server
import re
import shutil
import threading
from pathlib import Path

import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import checksums, downloader

from hpe_datasets import MissingDataError
from hpe_datasets.aflw2000 import Aflw2000
from hpe_datasets.the300w_lp import The300wLpPose


@pytest.fixture
def served(own_data, tmp_path, monkeypatch):
    """A folder that holds data.zip, and its address."""
    folder = Path(shutil.make_archive(tmp_path / "served/data", "zip", own_data, "AFLW2000")).parent
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def download(tmp_path, url, expected=None):
    """The number of faces, from a builder that is pointed at this address."""

    class Local(Aflw2000, skip_registration=True):
        name, DOWNLOAD_URL = "aflw2000", url
        url_infos = expected and {
            url: checksums.UrlInfo(len(expected), hashlib.sha256(expected).hexdigest(), None)
        }

    builder = Local(data_dir=tmp_path / "prepared")
    builder.download_and_prepare()
    return len(builder.as_data_source("test"))


@pytest.mark.parametrize(("builder", "theirs"), [(Aflw2000, "aflw2k3d"), (The300wLpPose, "the300w_lp")])
def test_the_checksums_are_read_and_are_those_that_tfds_publishes(builder, theirs):
    published = checksums.load_url_infos(tfds.core.tfds_path(f"datasets/{theirs}/checksums.tsv"))
    assert builder.url_infos[builder.DOWNLOAD_URL] == published[builder.DOWNLOAD_URL]


def test_a_failed_download_says_what_to_get(served, tmp_path):
    with pytest.raises(MissingDataError, match=r"failed.*Get AFLW2000-3D\.zip"):
        download(tmp_path, f"{served[1]}/gone.zip")


@pytest.mark.parametrize("has_checksum", [True, False])
def test_an_error_page_is_discarded_and_the_next_try_works(served, tmp_path, has_checksum):
    archive, url, page = served[0] / "data.zip", f"{served[1]}/data.zip", b"<html>Try again later</html>"
    content = archive.read_bytes()
    archive.write_bytes(page)
    with pytest.raises(MissingDataError, match=r"discarded.*Get AFLW2000-3D\.zip"):
        download(tmp_path, url, content if has_checksum else None)
    assert page not in [path.read_bytes() for path in (tmp_path / "prepared").rglob("*") if path.is_file()]
    archive.write_bytes(content)
    assert download(tmp_path, url, content if has_checksum else None) == 5


def test_a_sound_archive_with_another_checksum_is_refused(served, tmp_path):
    with pytest.raises(MissingDataError, match="discarded"):
        download(tmp_path, f"{served[1]}/data.zip", b"the official one")


def test_google_drives_confirmation_page_is_followed(served, tmp_path, monkeypatch):
    folder, address = served
    monkeypatch.setattr(downloader, "_DRIVE_URL", re.compile(re.escape(address)))
    (folder / "drive.html").write_text("<p>Quota exceeded</p>")
    with pytest.raises(MissingDataError, match=r"Get AFLW2000-3D\.zip"):
        download(tmp_path, f"{address}/drive.html")
    (folder / "drive.html").write_text('<form action="/data.zip"><input name="confirm" value="t"></form>')
    assert download(tmp_path, f"{address}/drive.html") == 5
