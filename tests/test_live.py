"""Webcams, addresses and standard input. Every server here is the test's own, on loopback."""

import itertools
import shutil
import ssl
import subprocess
import threading
import time
from pathlib import Path

import av
import numpy as np
import pytest
from samples import command, drifting, read_table, write_video
from servers import LOGIN, rtsp, send_mjpeg, serving, web
from test_photo_command import in_scratch, table  # noqa: F401

from hpe_jax import track
from hpe_jax.media import containers
from hpe_jax.media.addresses import without_secrets
from hpe_jax.media.clips import open_clip
from hpe_jax.media.locations import Capture


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def flat(shade):
    return np.full((32, 32, 3), shade, np.uint8)


def send_file(content):
    return lambda request, _: request.wfile.write(
        b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(content), content)
    )


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://me:p@ss/w#rd@camera:554/live", "rtsp://camera:554/live"),
        ("http://camera/video.cgi?user=me&pwd=a@b&size=2", "http://camera/video.cgi?user=me&pwd=***&size=2"),
        ("rtsp://camera/user=me_password=abc_channel=1", "rtsp://camera/user=me_password=***"),
        ("rtsp://me:Password=1@camera/live", "rtsp://camera/live"),
        ("https://host/a.mp4?X-Signature=abc", "https://host/a.mp4?X-Signature=***"),
        ("photos/me@home key=1.jpg", "photos/me@home key=1.jpg"),
    ],
)
def test_secrets_are_taken_out_of_addresses(address, shown):
    assert without_secrets(address) == shown


def test_a_file_on_a_server_loses_no_frame_and_its_password_shows_nowhere(caplog):
    content = Path(write_video("a.ts", drifting(8))).read_bytes()
    with serving(web(send_file(content))) as host:
        good, wrong, unknown = (
            f"http://{LOGIN}@{host}/a",
            f"http://{LOGIN}2@{host}/b",
            f"ftp://{LOGIN}@{host}/c",
        )
        rows = table(good, wrong, unknown, status=1, summary="s.csv", plot="out", resume=True)
    assert [(row["source"], row["frame"]) for row in rows] == [(f"http://{host}/a", str(i)) for i in range(8)]
    assert "401" in caplog.text and "must begin with" in caplog.text and "s3cret" not in caplog.text
    for path in filter(Path.is_file, Path().rglob("*")):
        assert b"s3cret" not in bytes(path) + path.read_bytes()


@pytest.mark.parametrize("can_resume", [True, False])
def test_a_broken_download_goes_on_or_is_reported(can_resume):
    content = Path(write_video("a.flv", drifting(60), coding={"g": "1"})).read_bytes()

    def respond(request, connection):
        start, size = int(request.headers["Range"][6:].partition("-")[0]) * can_resume, len(content)
        span = f"Content-Range: bytes {start}-{size - 1}/{size}" if can_resume else "Accept-Ranges: none"
        status = "206 Partial" if can_resume else "200 OK"
        request.wfile.write(f"HTTP/1.0 {status}\r\n{span}\r\nContent-Length: {size - start}\r\n\r\n".encode())
        request.wfile.write(content[start : None if connection else size * 3 // 4])

    with serving(web(respond)) as host, open_clip(f"http://{LOGIN}@{host}/") as clip:
        if can_resume:
            assert len(list(clip)) == 60
        else:
            with pytest.raises(ValueError, match="cut short"):
                list(clip)


def test_a_slow_consumer_gets_the_newest_frame():
    sent = []

    def frames():
        for shade in range(0, 256, 2):
            sent.append(shade)
            yield flat(shade)

    camera, taken = web(lambda request, _: send_mjpeg(request, frames(), 0.03)), []
    with serving(camera) as host, open_clip(f"http://{LOGIN}@{host}/") as clip:
        for frame in itertools.islice(clip, 5):
            taken.append((frame.number, frame.time_s, (sent[-1] - frame.rgb().mean()) / 2))
            time.sleep(0.3)
    numbers, times, frames_behind = np.transpose(taken[1:])
    assert frames_behind.max() <= 3 and np.diff(numbers).min() > 3 and np.diff(times).mean() > 0.2


def test_a_lost_stream_is_taken_up_again_until_it_stays_away(caplog):
    def respond(request, connection):
        if connection in (0, 2):
            send_mjpeg(request, [flat(100 * connection)] * 10, 0.02)
        if connection == 0:
            time.sleep(30)  # silent, not closed

    frames = []
    with (
        serving(web(respond)) as host,
        open_clip(f"http://{LOGIN}@{host}/", Capture(timeout=0.5, reconnect=3)) as clip,
        pytest.raises(ValueError, match="did not come back within 3 s"),
    ):
        frames.extend(clip)
    assert (frames[-1].number, round(frames[-1].rgb().mean() / 100)) == (19, 2)
    steps = np.diff([frame.time_s for frame in frames])
    assert (
        steps.min() >= 0 and steps.max() > 1 and "Reconnecting" in caplog.text and "s3cret" not in caplog.text
    )


def test_a_silent_address_times_out():
    with (
        serving(web(lambda *_: time.sleep(30))) as host,
        pytest.raises(ValueError, match="in time") as caught,
    ):
        next(track(f"http://{LOGIN}@{host}/", timeout=0.3))
    assert host in str(caught.value) and "s3cret" not in str(caught.getrepr(style="native")).replace(
        "{LOGIN}", ""
    )


def test_stopping_does_not_wait_for_a_silent_stream():
    def respond(request, _):
        send_mjpeg(request, [flat(0)] * 10, 0.01)
        time.sleep(60)

    stop = threading.Event()
    with (
        serving(web(respond)) as host,
        open_clip(f"http://{LOGIN}@{host}/", Capture(timeout=50), stop) as clip,
    ):
        threading.Timer(0.5, stop.set).start()
        start = time.monotonic()
        assert list(clip) and time.monotonic() - start < 25


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_is_verified(monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=127.0.0.1"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("cert", "key")
    with serving(web(send_file(Path(write_video("a.mkv", [flat(9)] * 3)).read_bytes())), tls) as host:
        with pytest.raises(ValueError, match="cannot be opened"):
            open_clip(f"https://{LOGIN}@{host}/")
        monkeypatch.setenv("SSL_CERT_FILE", str(Path("cert").absolute()))
        with open_clip(f"https://{LOGIN}@{host}/") as clip:
            assert len(list(clip)) == 3


def test_an_rtsp_camera_is_tracked():
    with serving(rtsp(write_video("a.h264", drifting(5)))) as host:
        frames = list(itertools.islice(track(f"rtsp://{host}/live"), 4))
    assert [frame.faces.id.tolist() for frame in frames] == [[0]] * 4 and frames[0].image.shape == (
        240,
        320,
        3,
    )
    assert (np.diff([frame.time_s for frame in frames]) > 0.03).all()


def test_standard_input_loses_no_frame():
    with open(write_video("a.mkv", drifting(6)), "rb") as file:
        assert command("estimate", "-", "--output=out.csv", stdin=file).returncode == 0
    assert [(row["source"], row["frame"]) for row in read_table("out.csv")] == [
        ("./-", str(i)) for i in range(6)
    ]


@pytest.fixture
def webcam(monkeypatch):
    """A device that, like many, offers 29.97 frames a second and not 30. Gives what it was asked for."""
    asked, real_open, clip = [], av.open, write_video("camera.mkv", drifting(4))

    def device(name, mode, format, options, **_):
        asked.append((name, format, options))
        if options.get("framerate") == "30":
            raise av.error.OSError(5, "Input/output error")
        return real_open(clip)

    monkeypatch.setattr(containers.av, "open", device)
    return asked


@pytest.mark.parametrize(
    ("platform", "name", "capture", "expected"),
    [
        ("linux", "webcam:2", Capture((1280, 720), 60, True),
         ("/dev/video2", "v4l2", {"video_size": "1280x720", "framerate": "60", "input_format": "mjpeg"})),
        ("darwin", "webcam", Capture(), ("0:none", "avfoundation", {"framerate": "29.97"})),
        ("win32", "webcam:USB Camera", Capture(webcam_rate=25),
         ("video=USB Camera", "dshow", {"framerate": "25"})),
    ],
)  # fmt: skip
def test_each_platforms_webcam_is_asked_in_its_own_terms(
    platform, name, capture, expected, webcam, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(containers.sys, "platform", platform)
        containers.open_container(name, capture).close()
    assert webcam[-1] == expected


def test_a_webcam_is_tracked_to_its_last_frame(webcam, caplog):
    rows = table("webcam:2")
    assert (rows[-1]["source"], rows[-1]["frame"]) == ("webcam:2", "3")
    table("webcam", smoothing="backward", status=1)
    assert "not for live sources" in caplog.text
