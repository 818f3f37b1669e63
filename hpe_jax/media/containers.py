"""Opening each kind of location with FFmpeg, which may then reach nothing of another kind."""

import contextlib
import ssl
import sys
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from hpe_jax.media.locations import STANDARD_INPUT, Capture, Location, is_webcam

_MACOS_RATES = (30, 29.97, 25)  # AVFoundation takes only a rate that the camera lists, and has no default


def open_container(location: Location, capture: Capture) -> InputContainer:
    if isinstance(location, Path):
        return open_file(location)
    if location == STANDARD_INPUT:
        return _open("pipe:0", {"protocol_whitelist": "pipe"})
    return _open_webcam(location, capture) if is_webcam(location) else _open_address(location, capture)


def open_file(path: Path) -> InputContainer:
    """Opens a local file only: a playlist that names an address is not followed."""
    return _open(str(path.absolute()), {"protocol_whitelist": "file", "pattern_type": "none"})


def _open(name: str, options: dict[str, str], **settings: Any) -> InputContainer:
    # PyAV would make up missing timestamps, in the wrong order where there are B-frames.
    return av.open(name, "r", options=options, container_options={"fflags": "-genpts"}, **settings)


def _open_address(address: str, capture: Capture) -> InputContainer:
    options = {
        "protocol_whitelist": "http,https,tcp,tls,rtp,udp,crypto",
        "rtsp_flags": "prefer_tcp",
        "analyzeduration": "1000000",  # microseconds before the first frame
        "reconnect": "1",  # a download goes on from where it broke
        "reconnect_delay_max": str(int(min(capture.reconnect, capture.timeout))),
        "tls_verify": "1",
    }
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    return _open(address, options, timeout=capture.timeout)


def _open_webcam(location: str, capture: Capture) -> InputContainer:
    name = location.partition(":")[2] or "0" if location.startswith("webcam") else location
    options = {"video_size": "{}x{}".format(*capture.webcam_size)} if capture.webcam_size else {}
    if capture.webcam_rate:
        options["framerate"] = str(capture.webcam_rate)
    if capture.webcam_mjpeg:
        if sys.platform != "linux":
            raise ValueError("MJPEG can be asked for on Linux only. Here the size and the rate choose it.")
        options["input_format"] = "mjpeg"

    if sys.platform == "win32":
        return _open(f"video={name}", options, format="dshow")
    if sys.platform == "darwin":
        *others, last = [capture.webcam_rate] if capture.webcam_rate else _MACOS_RATES
        for rate in others:
            with contextlib.suppress(av.FFmpegError):
                return _open(f"{name}:none", options | {"framerate": str(rate)}, format="avfoundation")
        return _open(f"{name}:none", options | {"framerate": str(last)}, format="avfoundation")
    return _open(f"/dev/video{name}" if name.isdecimal() else name, options, format="v4l2")
