"""Write a model for other runtimes."""

import importlib.util
import logging as python_logging
from collections.abc import Sequence
from pathlib import Path

from absl import logging

from hpe_jax import Model, estimate, load_model
from hpe_jax.commands.destinations import check_writable
from hpe_jax.commands.sources import find_sources
from hpe_jax.exporting import nets
from hpe_jax.limits import MAX_PIXELS
from hpe_jax.photos import read_photo

_NEEDS = {".onnx": "onnx", ".jax": "flatbuffers"}  # each format's package, from the `export` extra
_DEFAULT_FACES, _MAX_FACES = 4, 256
_CALIBRATION_PHOTOS = 100


def run(
    model: str,
    output: Path,
    overwrite: bool = False,
    size: tuple[int, int] | None = None,
    max_faces: int | None = None,
    unrolled: bool = False,
    int8: bool = False,
    photos: Sequence[str] = (),
) -> None:
    _check_flags(output, size, max_faces, unrolled, int8, photos)
    for package in [_NEEDS[output.suffix], *["onnxruntime"] * int8]:
        if not importlib.util.find_spec(package):
            raise ImportError(f"This needs {package}: in the hpe-jax folder, run `pip install '.[export]'`.")
    loaded = load_model(model)
    if size:
        files = {output: nets.whole_image(loaded, *size, max_faces or _DEFAULT_FACES, unrolled)}
    else:
        beside = output.with_suffix(f".detector{output.suffix}")
        files = {output: nets.pose_net(loaded), beside: nets.detector_net(loaded)}
    check_writable(files, overwrite)
    calibration = _calibration_photos(photos, loaded) if int8 else []
    contents = {
        path: _as_onnx(net, calibration) if output.suffix == ".onnx" else nets.as_jax(net)
        for path, net in files.items()
    }
    output.parent.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_bytes(content)
    logging.info("Wrote %s." if size else "Wrote the pose net to %s and the detector to %s.", *files)


def _check_flags(
    output: Path,
    size: tuple[int, int] | None,
    max_faces: int | None,
    unrolled: bool,
    int8: bool,
    photos: Sequence[str],
) -> None:
    if output.suffix not in _NEEDS:
        raise ValueError(f"--output must end in {' or '.join(_NEEDS)}.")
    if not size and (max_faces is not None or unrolled):
        raise ValueError("--max_faces and --unrolled need --size=WxH.")
    if size and size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"--size is over the limit of {MAX_PIXELS:,} pixels.")
    if max_faces is not None and not 1 <= max_faces <= _MAX_FACES:
        raise ValueError(f"--max_faces must be from 1 to {_MAX_FACES}.")
    if int8 and output.suffix != ".onnx":
        raise ValueError("--int8 is for ONNX files.")
    if int8 != bool(photos):
        raise ValueError("--int8 and the photos to calibrate it on go together, as in `--int8 photos/`.")


def _calibration_photos(arguments: Sequence[str], model: Model) -> list[Path]:
    """Photos from all through the list, each of which can be read. Videos are passed over."""
    sources = find_sources(arguments)
    if faulty := next((source for source in sources if source.fault), None):
        raise ValueError(f"{faulty.name}: {faulty.fault}")
    paths = [Path(source.location) for source in sources if not source.is_video]
    paths = paths[:: len(paths) // (_CALIBRATION_PHOTOS + 1) + 1]
    faces = 0
    for path in paths:
        try:
            faces += len(estimate(read_photo(path), model=model))
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error
    if not faces:
        raise ValueError("--int8 needs photos of faces, and found none in those given.")
    logging.info("Calibrating on %d faces in %d photos.", faces, len(paths))
    return paths


def _as_onnx(net: nets.Net, calibration: Sequence[Path]) -> bytes:
    from hpe_jax.exporting.translate import to_onnx

    graph = to_onnx(net.function, net.input_name, net.example)
    if calibration:
        from hpe_jax.exporting.quantise import quantise

        # The quantiser advises a step that fuses and folds, which the translator has done.
        python_logging.root.addFilter(lambda record: "pre-processing" not in record.getMessage())
        quantise(
            graph,
            lambda: ({net.input_name: x} for path in calibration for x in net.inputs_from(read_photo(path))),
        )
    return graph.SerializeToString()
