"""Pictures and videos made from the bundled photo, and a way to run the command."""

import csv
import dataclasses
import functools
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from scipy.spatial.transform import Rotation

import hpe_jax
from hpe_jax.photos import read_photo

ROOT = Path(__file__).parent.parent
PHOTO = Path(hpe_jax.__file__).parent / "assets/astronaut.jpg"
FACE_BOX = np.array([177, 84, 274, 177], np.float32)
COMMAND = [sys.executable, "-m", "hpe_jax.main"]


@functools.cache
def astronaut():
    return read_photo(PHOTO)


def head(face_size):
    """The astronaut's head and collar, twice as wide as her face."""
    return cv2.resize(astronaut()[25:225, 125:325], (2 * face_size,) * 2, interpolation=cv2.INTER_AREA)


def scene(*heads, size=(240, 320), shade=110):
    """A plain picture with each (head, x, y) pasted with its top-left corner there, later ones in front."""
    canvas = np.empty((*size, 3), np.uint8)
    canvas[:] = (shade + np.linspace(-40, 40, size[1]))[:, None]
    for patch, x, y in heads:
        target = canvas[y : y + len(patch), x : x + len(patch)]
        target[:] = patch[: target.shape[0], : target.shape[1]]
    return canvas


def drifting(count=20):
    return [scene((head(60), 40 + 2 * i, 50)) for i in range(count)]


def write_video(
    path,
    frames,
    times=None,
    codec="libx264",
    sound=None,
    rotation=0,
    aspect=None,
    options=None,
    pixels="yuv420p",
    coding=None,
    prepare=None,
):
    """`times` are in milliseconds; `sound` names an audio codec; `prepare` is called with the stream."""
    times = [40 * i for i in range(len(frames))] if times is None else times
    with av.open(str(path), "w", options=options or {}) as file:
        stream = file.add_stream(
            codec, 25, ({"crf": "14", "bf": "0"} if codec == "libx264" else {}) | (coding or {})
        )
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        if prepare:
            prepare(stream)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if sound:
            audio = file.add_stream(sound, rate=48000, layout="mono")
            tone = 0.3 * np.sin(
                np.arange(48 * (times[-1] + 40), dtype=np.float32) * (2 * np.pi * 440 / 48000)
            )
            samples = av.AudioFrame.from_ndarray(tone[None], format="flt", layout="mono")
            samples.sample_rate, samples.pts = 48000, 0
            file.mux(audio.encode(samples) + audio.encode(None))
        for frame, time in zip(frames, times, strict=True):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")
            picture.pts, picture.time_base = time, Fraction(1, 1000)
            file.mux(stream.encode(picture))
        file.mux(stream.encode(None))
    return path


def read_video(path):
    with av.open(str(path)) as file:
        return [(frame.to_ndarray(format="rgb24"), frame.time) for frame in file.decode(video=0)]


def read_table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, skipinitialspace=True))


def angles_of(rows):
    return np.array([[float(row[f"{name}_deg"]) for name in ("pitch", "yaw", "roll")] for row in rows])


def angles(faces):
    return np.stack([faces.pitch, faces.yaw, faces.roll], -1)


def posed(azimuths, ids=None):
    """Tracked faces that look level, each in its direction."""
    count = len(azimuths)
    rotation = (
        Rotation.from_euler("y", np.reshape(azimuths, (-1, 1)), degrees=True).as_matrix() if count else []
    )
    faces = hpe_jax.Faces.padding(count).with_rotation(np.reshape(rotation, (-1, 3, 3)).astype(np.float32))
    ids = np.array(range(count) if ids is None else ids, np.int32)
    return dataclasses.replace(faces, valid=np.ones(count, bool), id=ids)


def command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options
    )
