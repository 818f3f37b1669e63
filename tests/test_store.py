"""Model files: whole, old, damaged and too new."""

import json
import pickle

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util
from samples import FACE_BOX, angles

from hpe_jax import estimate, load_model
from hpe_jax.models import model, store
from hpe_jax.models.spec import PoseSpec
from hpe_jax.training.task import init_variables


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


def test_version_1_files_open_whole(tmp_path, photo):
    fields = {
        "method": "agpe", "backbone": "tiny", "crop_size": 16, "colour": False, "straighten": "tsir",
        "tsir_backbone": "tiny", "tsir_halves_input": True, "end_to_end": False, "order": "reordered",
        "head_units": 0, "readout": "continuous", "landmarks": True, "confidence": True, "refine_share": 0.0,
        "refine_steps": 20,
    }  # fmt: skip
    variables = init_variables(model.pose_net(PoseSpec(**fields)), jax.random.key(0), (32, 32, 1), (2, 3))
    variables |= {"mean_face": load_model().mean_face._asdict()}
    assert set(variables["params"]["tsir"]) == {"backbone", "out_turn"}
    write_raw(tmp_path / store.POSE_FILE, variables, format_version=1, spec=fields)
    write_raw(tmp_path / store.DETECTOR_FILE, load_model().detector.variables, format_version=1, spec=None)
    jax.tree.map(np.testing.assert_array_equal, load_model(tmp_path).pose.variables, variables)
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
