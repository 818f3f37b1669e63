"""The page that `--show` opens, served on loopback to whoever knows its secret address."""

import base64
import collections
import contextlib
import dataclasses
import http.server
import json
import secrets
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from hpe_jax.estimation.faces import Faces
from hpe_jax.geometry import rotations
from hpe_jax.media.drawing import draw
from hpe_jax.media.results import Result, ids_of

_MAX_SIDE = 960
_HISTORY = 600  # results that wait for a page that fell behind
_POLL_S, _LINGER_S = 2.0, 5.0
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; connect-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_FILES = {"": ("view.html", "text/html"), "view.js": ("view.js", "text/javascript")}


class Still(NamedTuple):
    """A picture that is converted only if the page asks for it."""

    size: tuple[int, int]
    rgb: Callable[[tuple[int, int]], np.ndarray]  # at a given width and height
    faces: Faces


class View:
    """`show` only keeps a reference. Scaling, drawing and encoding run in the server's threads."""

    def __init__(self) -> None:
        self.centre_wanted = threading.Event()
        self._changed, self._saw_end = threading.Condition(), threading.Event()
        self._history: collections.deque[tuple[float, Result]] = collections.deque(maxlen=_HISTORY)
        self._count, self._ended = 0, False
        self._still: Still | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="hpe-jax-", ignore_cleanup_errors=True)
        self._server = _Server(self)
        self.address = f"http://{self._server.host}/{self._server.secret}/"
        threading.Thread(
            target=self._server.serve_forever, args=[0.1], name="hpe-jax-view", daemon=True
        ).start()

    def open_in_browser(self) -> None:
        """By way of a private file, since other users can read a process's arguments."""
        page = Path(self._folder.name, "open.html")
        page.write_text(f'<meta http-equiv="refresh" content="0; url={self.address}">', "utf-8")
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        opener = [sys.executable, "-I", "-m", "webbrowser", "-t", page.as_uri()]
        threading.Thread(
            target=subprocess.Popen(opener, start_new_session=True, **quiet).wait, daemon=True
        ).start()

    def show(self, result: Result, still: Still) -> None:
        with self._changed:
            self._history.append((time.monotonic(), result))
            self._count, self._still = self._count + 1, still
            self._changed.notify_all()

    def finish(self) -> None:
        """Gives the page a moment to fetch the last picture, as a short input can end before it opens."""
        with self._changed:
            self._ended = True
            self._changed.notify_all()
        self._saw_end.wait(_LINGER_S if self._count else 0)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._folder.cleanup()

    def send_state(self, seen: int, send: Callable[[bytes], None]) -> None:
        """Waits for more than `seen` results, then sends the newest picture and the angles since."""
        with self._changed:
            self._changed.wait_for(lambda: self._count > seen or self._ended, _POLL_S)
            history, count, still, ended = list(self._history), self._count, self._still, self._ended
        state: dict[str, Any] = {"count": count, "ended": ended}
        if still and count > seen:
            recent = [moment for moment, _ in history if moment > history[-1][0] - 2]
            state["rate"] = (len(recent) - 1) / (recent[-1] - recent[0] or 1)
            state["source"] = source = history[-1][1].source
            state["centred"] = history[-1][1].origins is not None
            state["samples"] = [_sample(new) for _, new in history[seen - count :] if new.source == source]
            state["picture"] = base64.b64encode(_jpeg(still)).decode()
        send(json.dumps(state).encode())
        if ended:
            self._saw_end.set()


def _sample(result: Result) -> dict[str, Any]:
    angles = rotations.to_direction(result.faces.rotation).astype(float).round(1).tolist()
    return {"time": result.time_s, "faces": dict(zip(ids_of(result.faces), angles, strict=True))}


def _jpeg(still: Still) -> bytes:
    scale = _MAX_SIDE / max(still.size)  # small pictures grow, so that the lines stay sharp
    image = still.rgb((max(1, round(still.size[0] * scale)), max(1, round(still.size[1] * scale))))
    faces = dataclasses.replace(
        still.faces, box=still.faces.box * scale, landmarks=still.faces.landmarks * scale
    )
    bgr = cv2.cvtColor(draw(image, faces), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, view: View) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.view, self.secret = view, secrets.token_urlsafe(24)
        self.host = f"127.0.0.1:{self.server_address[1]}"


class _Handler(http.server.BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # the page was closed
            super().handle()

    def log_message(self, *_: Any, **__: Any) -> None:
        pass

    def do_GET(self) -> None:
        name, _, seen = (self._resource() or "refused").removeprefix("/").partition("?seen=")
        if name in _FILES:
            file, kind = _FILES[name]
            self._send(Path(__file__).with_name(file).read_bytes(), kind)
        elif name == "state" and seen.isdecimal() and len(seen) < 16:
            self.server.view.send_state(int(seen), self._send)
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        if self._resource() == "/centre":
            self.server.view.centre_wanted.set()
            self._send(b"{}")
        else:
            self.send_error(404)

    def _resource(self) -> str | None:
        """The path after the secret. The host's name shuts out a site whose own name resolves to loopback."""
        prefix = f"/{self.server.secret}"
        knows_secret = secrets.compare_digest(self.path[: len(prefix)].encode(), prefix.encode())
        return self.path[len(prefix) :] if knows_secret and self.headers["Host"] == self.server.host else None

    def _send(self, body: bytes, kind: str = "application/json") -> None:
        self.send_response(200)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        for name, value in (_HEADERS | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
