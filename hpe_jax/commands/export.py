"""Write a model for other runtimes."""

import importlib.util
from pathlib import Path

from absl import logging

from hpe_jax import exporting
from hpe_jax.commands.destinations import check_writable
from hpe_jax.models.model import load_model

# Each suffix's converter, and the module of the `export` extra that it needs.
_FORMATS = {".onnx": (exporting.as_onnx, "jax2onnx"), ".jax": (exporting.as_jax, "flatbuffers")}


def run(model: str, output: Path, overwrite: bool) -> None:
    if output.suffix not in _FORMATS:
        raise ValueError(f"--output must end in {' or '.join(_FORMATS)}.")
    convert, needed = _FORMATS[output.suffix]
    if not importlib.util.find_spec(needed):
        raise ImportError("export needs its extra: in the hpe-jax folder, run `pip install '.[export]'`.")
    loaded = load_model(model)
    nets = {
        output: exporting.pose_net(loaded),
        output.with_suffix(f".detector{output.suffix}"): exporting.detector_net(loaded),
    }
    check_writable(nets, overwrite)
    contents = {path: convert(net) for path, net in nets.items()}
    output.parent.mkdir(parents=True, exist_ok=True)
    for path, content in contents.items():
        path.write_bytes(content)
    logging.info("Wrote the pose net to %s and the detector to %s.", *nets)
