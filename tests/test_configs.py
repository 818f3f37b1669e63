import importlib

import jax
import numpy as np
import pytest
from samples import FACE_BOX, ROOT, drifting

from hpe_jax import Camera, Tracker, estimate, load_model
from hpe_jax.training import loop
from hpe_jax.training.workdir import read_history

NAMES = sorted(path.stem for path in (ROOT / "configs").glob("[a-z]*.py"))


def reduced(name, data):
    config = importlib.import_module(f"hpe_configs.{name}").get_config()
    config.model.update(backbone="tiny", tsir_backbone="tiny", crop_size=16)
    config.data.update(path=str(data), validation="", threads=1)
    # Rendering has tests of its own, and the shipped model stands in for earlier runs.
    config.data.train = tuple(name.replace("rendered_heads", "faces_parquet") for name in config.data.train)
    config.data.update(
        calibration=(), **{key: "default" for key in ("teacher", "mistakes_of") if config.data[key]}
    )
    config.update(imagenet=False, start_from="", batch_size=8, max_steps=1)
    return config


@pytest.mark.parametrize("name", NAMES)
def test_every_config_takes_a_step_and_gives_a_usable_model(name, own_data, tmp_path, photo):
    config = reduced(name, own_data)
    state = loop.train(config, tmp_path)
    assert np.isfinite(read_history(tmp_path)[0]["loss"])
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    model = load_model(tmp_path)
    if config.task == "detector":
        assert model.detector is not load_model().detector and model.spec == load_model().spec
        return
    face = estimate(photo, boxes=FACE_BOX[None], model=tmp_path, camera=Camera(800, 800, 256, 256))[0]
    np.testing.assert_allclose(face.rotation @ face.rotation.T, np.eye(3), atol=1e-4)
    assert np.isnan(face.landmarks).all() != config.model.landmarks and np.isfinite(face.position_mm).all()

    if name == "benchmark_order":  # no landmarks and no confidence: the shipped nets find and follow
        found = estimate(photo, model=model)[0]
        assert abs(found.box - FACE_BOX).max() < 12 and np.isnan(found.landmarks).all()
        frame = drifting(1)[0]
        tracked = Tracker(model, smooth=False).update(frame, 0)
        assert tracked.yaw == pytest.approx(estimate(frame, boxes=tracked.box, model=model).yaw, abs=1)


def test_tsir_learns_to_stand_drawn_heads_upright(tmp_path):
    config = importlib.import_module("hpe_configs.quick").get_config()
    config.data.validation = ""
    config.augment.update(lighting=False, any_turn=1.0)
    config.update(tsir_only=True, anchor_share=0.0, batch_size=32, max_steps=1200, log_every=20)
    loop.train(config, tmp_path)
    first, *_, last = (np.sqrt(row["turn"]) for row in read_history(tmp_path))
    assert first > 50 and last < 20  # root-mean-square degrees


def test_the_error_on_drawn_heads_falls_in_bfloat16(tmp_path):
    config = importlib.import_module("hpe_configs.quick").get_config()
    config.model.update(crop_size=16, straighten="none")
    config.augment.lighting = False
    config.update(dtype="bfloat16", batch_size=16, max_steps=150, checkpoint_every=10, log_every=10)
    state = loop.train(config, tmp_path)
    errors = [row["geodesic"] for row in read_history(tmp_path) if row["split"] == "validation"]
    assert errors[-1] < 0.6 * errors[0]
    assert all(leaf.dtype == np.float32 for leaf in jax.tree.leaves(state.variables))
    assert list((tmp_path / "tensorboard").glob("events.*"))
