"""The page of `--show`: who may see it, and what it shows in a real browser."""

import base64
import contextlib
import http.client
import io
import itertools
import json
import logging
import os
import re
import shutil
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from samples import drifting, posed
from servers import LOGIN, send_mjpeg, serving, web
from test_photo_command import in_scratch, table  # noqa: F401

from hpe_jax.media.results import Result
from hpe_jax.media.view import Still, View

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


@pytest.fixture
def view():
    with contextlib.closing(View()) as view:
        yield view


def ask(view, path, method="GET", **headers):
    with contextlib.closing(
        http.client.HTTPConnection(urlsplit(view.address).netloc, timeout=30)
    ) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers


def test_only_the_secret_address_on_loopback_is_answered(view):
    address = urlsplit(view.address)
    assert address.hostname == "127.0.0.1" and len(address.path) > 30
    status, _, headers = ask(view, address.path)
    assert status == 200 and "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert "Access-Control-Allow-Origin" not in headers
    for path in ("/", "/state?seen=0", f"{address.path[:-2]}/", f"{address.path}view.py"):
        assert ask(view, path)[0] == 404
    assert ask(view, address.path, Host="example.org")[0] == 404
    assert ask(view, "/centre", "POST")[0] == 404 and not view.centre_wanted.is_set()


def test_the_secret_reaches_the_browser_in_a_private_file(view, monkeypatch):
    launched, real = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess,
        "Popen",
        lambda arguments, **_: launched.append(arguments) or real([sys.executable, "-c", ""]),
    )
    view.open_in_browser()
    page = Path(urlsplit(launched[0][-1]).path)
    assert view.address not in str(launched) and view.address in page.read_text()
    assert stat.S_IMODE(page.parent.stat().st_mode) == 0o700


def test_only_the_picture_that_the_page_asks_for_is_converted(view):
    converted = []

    def rgb(size):
        converted.append(threading.current_thread())
        return np.zeros((*size[::-1], 3), np.uint8)

    for frame in range(5):
        view.show(Result("a", frame, frame / 10, posed([frame])), Still((64, 48), rgb, posed([])))
    state = json.loads(ask(view, urlsplit(view.address).path + "state?seen=3")[1])
    assert [sample["faces"] for sample in state["samples"]] == [{"0": [3, 0, 0]}, {"0": [4, 0, 0]}]
    assert len(converted) == 1 and converted[0] is not threading.current_thread()


class Browser:
    """Headless Chromium, driven through the DevTools protocol on descriptors 3 and 4."""

    def __init__(self, profile):
        flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --no-proxy-server"
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 0</dev/null 1>&2', "sh", CHROMIUM, *flags.split(),
             "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe",
             "--window-size=1280,800", f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True,
        )  # fmt: skip
        self._ids, self._session, self.errors = itertools.count(1), {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Runtime.enable")

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while True:
            reply = json.loads(
                b"".join(itertools.takewhile(lambda byte: byte > b"\0", iter(self._byte, None)))
            )
            if reply.get("method") == "Runtime.exceptionThrown":
                self.errors.append(reply)
            if reply.get("id") == request["id"]:
                return reply["result"]

    def wait_for(self, pattern):
        """Until the page's text matches."""
        for _ in range(600):
            text = self.call("Runtime.evaluate", expression="document.body?.innerText ?? ''")["result"].get(
                "value", ""
            )
            if match := re.search(pattern, text):
                return match
            time.sleep(0.2)
        raise AssertionError(text)

    def close(self):
        self._process.terminate()
        self._process.communicate()

    def _byte(self):
        return self._process.stdout.read(1)


@pytest.mark.skipif(not CHROMIUM or os.name != "posix", reason="needs Chromium")
def test_the_page_shows_a_stream_and_centres_on_a_key(tmp_path, monkeypatch, caplog):
    tilted = np.asarray(Image.fromarray(drifting(30)[-1]).rotate(-25, Image.Resampling.BICUBIC))
    done, opened, rows = threading.Event(), [], []
    frames = itertools.takewhile(lambda _: not done.is_set(), itertools.repeat(tilted))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(View, "open_in_browser", lambda view: opened.append(view.address))
    caplog.set_level(logging.INFO, "absl")

    with (
        contextlib.closing(Browser(tmp_path / "profile")) as browser,
        serving(web(lambda request, _: send_mjpeg(request, frames, 0.1))) as host,
    ):
        address = f"http://{LOGIN}@{host}/<b>door"
        job = threading.Thread(target=lambda: rows.extend(table(address, show=True, reconnect=0, status=1)))
        job.start()
        try:
            while job.is_alive() and not opened:
                time.sleep(0.05)
            browser.call("Page.navigate", url=opened[0])
            browser.wait_for(rf"http://{host}/<b>door\s+1 face\s+[\d.]+ frames/s")
            assert int(browser.wait_for(r"clockwise\s+#0 (-?\d+)°")[1]) > 15
            browser.call("Input.dispatchKeyEvent", type="keyDown", key="c")
            browser.wait_for(r"(?s)centred.*clockwise\s+#0 -?[01]°")
            screenshot = Image.open(
                io.BytesIO(base64.b64decode(browser.call("Page.captureScreenshot")["data"]))
            )
            screenshot.save("page.png")
        finally:
            done.set()
            job.join()
        browser.wait_for("Finished")
    picture = np.asarray(screenshot.convert("RGB"), int)[60:, :700]
    green_axis = abs(picture - [60, 230, 60]).max(-1) < 50
    assert green_axis.sum() > 100 and not browser.errors and opened[0] in caplog.text
    assert float(rows[-1]["tilt_deg"]) > 15  # the table is not centred
