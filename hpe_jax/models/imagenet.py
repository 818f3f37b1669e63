"""ImageNet weights for the ResNets, from timm's copies on Hugging Face."""

from collections.abc import Mapping

import huggingface_hub
import numpy as np
import safetensors.numpy
from flax import traverse_util

from hpe_jax.arrays import PyTree
from hpe_jax.models.spec import PoseSpec

REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}
_TORCH_NAMES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}


def download(backbone: str) -> dict[str, np.ndarray]:
    if backbone not in REPOSITORIES:
        raise ValueError(f"Only the ResNets have ImageNet weights, not {backbone!r}: set imagenet=False.")
    try:
        path = huggingface_hub.hf_hub_download(REPOSITORIES[backbone], "model.safetensors")
    except OSError as error:
        raise OSError(
            f"Could not get {REPOSITORIES[backbone]} from Hugging Face. Connect once, so that it is cached, "
            "or train from scratch with --config.imagenet=False."
        ) from error
    return safetensors.numpy.load_file(path)


def load_backbones(variables: PyTree, spec: PoseSpec) -> PyTree:
    """A pose model's variables, with ImageNet weights in each of its ResNets."""
    nets = {("landmark_cnn",) if spec.method == "chain" else ("agpe", "backbone"): spec.backbone}
    if spec.straighten == "tsir" and spec.tsir_backbone in REPOSITORIES:
        nets["tsir", "backbone"] = spec.tsir_backbone
    for scope, backbone in nets.items():
        variables = fill(variables, scope, download(backbone))
    return variables


def fill(variables: PyTree, scope: tuple[str, ...], state: Mapping[str, np.ndarray]) -> PyTree:
    """Replaces the variables of the ResNet at `scope` with those of a PyTorch state dict."""
    flat = traverse_util.flatten_dict(variables)
    for path, old in flat.items():
        if path[1:-3] == scope:
            layer, part, leaf = path[-3:]
            value = state[f"{_torch_module(layer, part)}.{_TORCH_NAMES[leaf]}"]
            if leaf == "kernel":
                value = value.transpose(2, 3, 1, 0)
                value = value if old.shape[2] == value.shape[2] else value.sum(2, keepdims=True)  # grey input
            flat[path] = value.astype(np.float32).reshape(old.shape)
    return traverse_util.unflatten_dict(flat)


def _torch_module(layer: str, part: str) -> str:
    if layer.endswith("downsample"):
        return f"{layer}.{int(part == 'norm')}"
    return f"{layer[:-1]}{'bn' if part == 'norm' else 'conv'}{layer[-1]}"
