"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

import hpe_jax
from hpe_jax.photos import read_photo

PHOTO = Path(hpe_jax.__file__).parent / "assets/astronaut.jpg"
COMMAND = [sys.executable, "-m", "hpe_jax.main"]


def report(job: str, **figures: Any) -> None:
    rounded = {
        name: round(value, 3) if isinstance(value, float) else value for name, value in figures.items()
    }
    print(json.dumps({"job": job, **rounded}), flush=True)


def milliseconds(function: Callable[..., Any], *inputs: Iterable[Any]) -> np.ndarray:
    """The time of each call."""
    times = []
    for arguments in zip(*inputs, strict=True):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return 1e3 * np.array(times)


def process_cost(line: list[Any], **environment: str) -> tuple[float, float]:
    """A process's seconds, and its peak memory in megabytes."""
    probe = (  # a small parent, since a child's peak starts from its parent's size
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", probe, *map(str, line)], env=os.environ | environment
    )
    seconds, megabytes = map(float, output.split())
    return seconds, megabytes


def read_clip(path: Path) -> tuple[list[np.ndarray], list[float]]:
    with av.open(str(path)) as file:
        frames = [(frame.to_ndarray(format="rgb24"), frame.time) for frame in file.decode(video=0)]
    return [image for image, _ in frames], [time_s for _, time_s in frames]


def head(face_size: int) -> np.ndarray:
    """The bundled photo's head, twice as wide as its face."""
    return cv2.resize(read_photo(PHOTO)[25:225, 125:325], (2 * face_size,) * 2, interpolation=cv2.INTER_AREA)
