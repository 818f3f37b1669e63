"""Time and memory on large, many and long inputs, all made from the bundled photo.

python benchmarks/scale.py [start] [sizes] [mixed] [photo] [crowd] [faces] [hd] [long]
"""

import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
from common import COMMAND, PHOTO, head, milliseconds, process_cost, report
from PIL import Image

from hpe_jax import Tracker, estimate
from hpe_jax.commands import estimate as command
from hpe_jax.commands.options import Options
from hpe_jax.photos import read_photo


def start(folder: Path) -> None:
    """With Python's bytecode in place, as pip leaves it."""

    def seconds(cache: str) -> float:
        settings = {"JAX_COMPILATION_CACHE_DIR": str(folder / cache), "PYTHONDONTWRITEBYTECODE": ""}
        return process_cost([*COMMAND, "estimate", PHOTO], **settings)[0]

    seconds("other")
    first, *later = (seconds("cache") for _ in range(4))
    report("start", first_s=first, later_s=float(np.median(later)))


def sizes(folder: Path) -> None:
    """A thousand photos of one size, and of a thousand sizes with the same mean area."""
    photo, seconds = Image.open(PHOTO), {}
    shapes = {
        "one": [(640, 560)] * 1000,
        "many": [(440 + 10 * (i % 41), 440 + 10 * (i // 41)) for i in range(1000)],
    }
    for name, choices in shapes.items():
        (folder / name).mkdir()
        for index, size in enumerate(choices):
            photo.resize(size).save(folder / name / f"{index}.jpg")
        for cache in ("cold", "warm"):
            line = [*COMMAND, "estimate", folder / name]
            seconds[f"{name}_{cache}_s"] = process_cost(
                line, JAX_COMPILATION_CACHE_DIR=f"{folder}/{name}-cache"
            )[0]
    report("1,000 photos", **seconds)


def mixed(folder: Path) -> None:
    """1,000 photos of many formats and sizes, and 10,000, beside decoding and estimating in turn."""
    rng, originals = np.random.default_rng(0), []
    for index, suffix in enumerate(["jpg"] * 38 + ["png", "webp", "tif", "bmp", "heic", "avif"] * 2):
        originals.append(folder / f"{index}.{suffix}")
        Image.open(PHOTO).resize(rng.integers(300, 900, 2).tolist()).save(originals[-1])
    for count in (50, 1000, 10_000):  # the first compiles, so it is run twice to show the start-up
        (copies := folder / str(count)).mkdir()
        for index, original in zip(range(count), itertools.cycle(originals)):
            (copies / f"{index}{original.suffix}").hardlink_to(original)
        for _ in range(1 + (count == 50)):
            seconds, megabytes = process_cost([*COMMAND, "estimate", copies])
        report("mixed photos", photos=count, seconds=seconds, peak_mb=megabytes)
    in_turn = [milliseconds(lambda path: estimate(read_photo(path)), originals).mean() for _ in range(3)]
    report("decoding, then estimating", ms=min(in_turn))


def photo(folder: Path) -> None:
    for width, height in ((4000, 3000), (8000, 6000), (12_650, 9490)):
        Image.open(PHOTO).resize((width, height)).save(folder / "large.jpg")
        seconds, megabytes = process_cost([*COMMAND, "estimate", folder / "large.jpg"])
        ms = milliseconds(estimate, [read_photo(folder / "large.jpg")] * 2).min()
        report(
            "large photo", megapixels=round(width * height / 1e6), command_s=seconds, peak_mb=megabytes, ms=ms
        )


def crowd(_folder: Path) -> None:
    for rows in (15, 150):
        image = np.tile(head(32), (rows, 20, 1))
        report(
            "crowd", faces=20 * rows, found=len(estimate(image)), ms=milliseconds(estimate, [image] * 3).min()
        )


def swaying(count: int, faces: int, size: tuple[int, int], face_size: int) -> list[np.ndarray]:
    """A loop of frames in which heads sway before a textured wall."""
    wall = cv2.resize(np.random.default_rng(0).integers(90, 150, (45, 80, 3), np.uint8), size)
    patch, frames = head(face_size), [wall.copy() for _ in range(count)]
    for index, frame in enumerate(frames):
        for face in range(faces):
            x = round(size[0] * (0.1 + face % 2 / 2) + face_size / 4 * np.sin(2 * np.pi * index / count))
            y = size[1] // 20 + face // 2 * size[1] // 2
            frame[y : y + len(patch), x : x + len(patch)] = patch
    return frames


def faces(_folder: Path) -> None:
    def mean_ms(frames: list[np.ndarray], motion_regions: bool = True) -> float:
        trackers, times = (
            (Tracker(motion_regions=motion_regions) for _ in range(4)),
            np.arange(len(frames)) / 30,
        )
        return float(
            np.median([milliseconds(tracker.update, frames, times).mean() for tracker in trackers][1:])
        )

    one, four = (mean_ms(swaying(100, count, (640, 480), 80) * 3) for count in (1, 4))
    report("tracking four faces", one_ms=one, four_ms=four, ratio=four / one)
    frames = swaying(60, 1, (1920, 1080), 220) * 3
    report("tracking 1080p", with_regions_ms=mean_ms(frames), without_ms=mean_ms(frames, False))


def write_video(path: Path, frames: list[np.ndarray], count: int, **options: str) -> None:
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 30, options)
        stream.height, stream.width = frames[0].shape[:2]
        pictures = [av.VideoFrame.from_ndarray(frame).reformat(format="yuv420p") for frame in frames]
        for index in range(count):
            pictures[index % len(frames)].pts = index
            file.mux(stream.encode(pictures[index % len(frames)]))
        file.mux(stream.encode(None))


def hd(folder: Path) -> None:
    """1080p with sensor noise at 12 Mbit/s, as a phone records it. Start-up is left out of both times."""
    rng, path, count = np.random.default_rng(0), folder / "hd.mp4", 300
    frames = [cv2.add(f, rng.integers(0, 9, f.shape, np.uint8)) for f in swaying(60, 1, (1920, 1080), 220)]
    write_video(path, frames, count, preset="veryfast", b="12M")

    def decode(pixels: str | None) -> None:
        with av.open(str(path)) as file:
            file.streams.video[0].thread_type = "AUTO"
            for frame in file.decode(video=0):
                if pixels:
                    frame.to_ndarray(format=pixels)

    alone, as_rgb = (milliseconds(decode, [pixels] * 3).min() for pixels in (None, "rgb24"))
    whole = milliseconds(
        command.run, [[str(path)]] * 4, [Options(output=str(folder / "out.csv"), overwrite=True)] * 4
    ).min()
    rates = {
        name: 1e3 * count / ms for name, ms in (("decode", alone), ("decode_rgb", as_rgb), ("to_csv", whole))
    }
    report("1080p frames a second", **rates, share=alone / whole)


def long(_folder: Path) -> None:
    frames, tracker, megabytes, began = swaying(100, 1, (320, 240), 40), Tracker(), {}, time.perf_counter()
    for index in range(100_000):
        tracker.update(frames[index % len(frames)], index / 30)
        if index + 1 in (10_000, 100_000):
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            megabytes[f"mb_after_{index + 1}"] = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    report("long video", **megabytes, seconds=time.perf_counter() - began)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (start, sizes, mixed, photo, crowd, faces, hd, long)}
    for name in sys.argv[1:] or jobs:
        with tempfile.TemporaryDirectory() as scratch:
            jobs[name](Path(scratch))
