"""Model files: whole, old, damaged and too new."""

import json
import pickle
import zlib

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util
from samples import FACE_BOX, angles

from hpe_jax import estimate, load_model
from hpe_jax.models import model, store
from hpe_jax.models.detector import Detector
from hpe_jax.models.spec import DetectorSpec, PoseSpec


def write_raw(path, variables, **header):
    tensors = {
        name: np.asarray(value) for name, value in traverse_util.flatten_dict(variables, sep="/").items()
    }
    safetensors.numpy.save_file(tensors, path, {"hpe_jax": json.dumps(header)})


def test_the_shipped_weights_are_under_10_mb():
    assert 0 < sum(path.stat().st_size for path in model.SHIPPED.glob("*.safetensors")) < 10e6


def test_a_saved_model_loads_whole_and_is_reloaded_when_it_changes(tmp_path):
    shipped = load_model()
    store.save_weights(tmp_path / store.POSE_FILE, shipped.pose.variables, shipped.spec)
    loaded = load_model(tmp_path)
    assert loaded is load_model(tmp_path) and loaded.spec == shipped.spec
    jax.tree.map(np.testing.assert_array_equal, loaded.pose.variables, shipped.pose.variables)
    store.save_weights(
        tmp_path / store.POSE_FILE,
        shipped.pose.variables,
        PoseSpec(**vars(shipped.spec) | {"refine_steps": 7}),
    )
    assert load_model(tmp_path).spec.refine_steps == 7


def drawn(net, *shapes):
    """Variables that hang on their names and shapes alone, and so are the same in every release."""
    inputs = [np.zeros((1, *shape), np.float32) for shape in shapes]
    flat = traverse_util.flatten_dict(jax.eval_shape(net.init, jax.random.key(0), *inputs), sep="/")
    for name, leaf in flat.items():
        wave = np.sin(zlib.crc32(name.encode()) % 1000 + np.arange(leaf.size, dtype=float) ** 2).reshape(
            leaf.shape
        )
        spread = (
            (leaf.size / leaf.shape[-1]) ** -0.5 * (0.3 if "out_" in name else 1.4) if leaf.ndim > 1 else 0.1
        )
        flat[name] = (name.endswith(("var", "scale")) + spread * wave).astype(np.float32)
    return traverse_util.unflatten_dict(flat, sep="/")


# What the release that wrote each format computed from those variables, in one pass of each net:
# a row of the rotation, a landmark, the head logit and the log error; then a cell's logit and box.
RELEASED = {
    1: [0.9892, -0.0873, 0.1181, 0.0053, -0.0099, 0.0021, 0.068, 1.5376,
        -2.9363, 3.579, -2.7751, 29.4077, 18.3953],
    2: [0.9888, -0.0862, 0.1216, 0.0056, -0.0105, 0.0016, 0.0689, 1.537,
        -2.9363, 3.579, -2.7751, 29.4077, 18.3953],
    3: [0.9871, -0.1021, 0.1233, 0.0097, -0.0117, -0.0026, 0.0502, 1.5274,
        -3.0285, -3.0374, 4.7983, -4.7157, 27.837, 21.6046],
}  # fmt: skip
RELEASED[4] = RELEASED[3]  # its new field does not change a single pass


@pytest.mark.parametrize("version", RELEASED)
def test_files_of_each_released_format_give_the_outputs_that_they_gave(version, tmp_path, photo):
    fields = {
        "method": "agpe", "backbone": "tiny", "crop_size": 16, "colour": False, "straighten": "tsir",
        "tsir_backbone": "tiny", "tsir_halves_input": True, "end_to_end": False, "order": "reordered",
        "head_units": 0, "readout": "continuous", "landmarks": True, "confidence": True, "refine_share": 0.0,
        "refine_steps": 20,
    } | ({"tsir_reframes": True} if version > 1 else {})  # fmt: skip
    detector = None
    if version == 4:
        fields["back_zoom"] = 1.4
    if version >= 3:
        fields |= {"bins": False, "local_contrast": True, "tsir_limit": 1.0, "crop_margin": 1.25}
        detector = {"fine": [[16, 0], [32, 1]], "coarse": [32, 1], "contrast": "stretched", "heads": True}
    pose = drawn(model.pose_net(PoseSpec(**fields)), (32, 32, 1), (2, 3))
    pose |= {"mean_face": load_model().mean_face._asdict()}
    for name, variables, spec in (
        (store.POSE_FILE, pose, fields),
        (store.DETECTOR_FILE, drawn(Detector(DetectorSpec(**detector or {})), (16, 16, 1)), detector),
    ):
        checksum = store._checksum(traverse_util.flatten_dict(variables, sep="/"), spec)
        write_raw(
            tmp_path / name,
            variables,
            format_version=version,
            spec=spec,
            **{"crc32": checksum} if version > 1 else {},
        )

    loaded = load_model(tmp_path)
    jax.tree.map(np.testing.assert_array_equal, loaded.pose.variables, pose)
    y, x = np.mgrid[:32, :32]
    window = (128 + 100 * np.sin(x / 3) * np.cos(y / 5)).astype(np.float32)[None, ..., None]
    affine = np.array([[[10, 0, 15.5], [0, 10, 15.5]]], np.float32)
    heads = jax.jit(model.pose_net(loaded.spec).apply)(loaded.pose.variables, window, affine).heads
    logits, box = jax.jit(Detector(loaded.detector.spec).apply)(loaded.detector.variables, window)
    outputs = np.r_[
        heads.rotation[0, 0],
        heads.landmarks[0, 30],
        heads.head_logit,
        heads.log_error,
        logits[0, 1, 2],
        box[0, 1, 2],
    ]
    np.testing.assert_allclose(outputs, RELEASED[version], atol=2e-3)
    assert np.isfinite(angles(estimate(photo, boxes=FACE_BOX[None], model=tmp_path))).all()


def test_missing_damaged_and_newer_models_are_refused(tmp_path):
    path, shipped = tmp_path / store.POSE_FILE, load_model()
    whole = (model.SHIPPED / store.POSE_FILE).read_bytes()
    with pytest.raises(ValueError, match="No model at"):
        load_model(tmp_path)
    flipped = whole[:-5000] + bytes([whole[-5000] ^ 1]) + whole[-4999:]
    for content in (b"", whole[:-1], flipped, (model.SHIPPED / store.DETECTOR_FILE).read_bytes()):
        path.with_suffix(".new").write_bytes(content)
        path.with_suffix(".new").replace(path)
        with pytest.raises(ValueError, match=r"pose\.safetensors is damaged"):
            load_model(tmp_path)
    store.save_weights(path, shipped.pose.variables, PoseSpec(backbone="tiny"))
    with pytest.raises(ValueError, match="does not hold the net that it describes"):
        load_model(tmp_path)
    write_raw(path, {}, format_version=99)
    with pytest.raises(ValueError, match="upgrade"):
        load_model(tmp_path)


def test_a_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (tmp_path / store.POSE_FILE).write_bytes(pickle.dumps(Payload()))
    with pytest.raises(ValueError, match="not an hpe-jax model"):
        load_model(tmp_path)
    assert not (tmp_path / "ran").exists()
