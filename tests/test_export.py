"""The exported nets, run as a consumer would, against `estimate`."""

import shutil

import cv2
import jax
import numpy as np
import onnxruntime
import pytest
from samples import FACE_BOX, PHOTO, ROOT, angles
from test_project import run_examples

from hpe_jax import estimate
from hpe_jax.commands import export
from hpe_jax.geometry import boxes


def runner(path):
    if path.suffix == ".jax":
        return jax.export.deserialize(bytearray(path.read_bytes())).call
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(
        zip(names, session.run(None, {session.get_inputs()[0].name: batch}), strict=True)
    )


@pytest.mark.parametrize("suffix", [".onnx", ".jax"])
def test_exported_nets_agree_with_jax_at_any_batch_size(photo, tmp_path, suffix, monkeypatch):
    export.run("default", tmp_path / f"model{suffix}", overwrite=False)
    pose, detector = runner(tmp_path / f"model{suffix}"), runner(tmp_path / f"model.detector{suffix}")
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY).astype(np.float32)

    crop = cv2.resize(grey[33:227, 128:322], (128, 128), interpolation=cv2.INTER_AREA)
    crops = np.stack([crop, crop[:, ::-1], np.rot90(crop), np.rot90(crop, 2), crop / 4])[..., None]
    for batch in (crops, crops[:1]):
        found, expected = (
            pose(batch),
            estimate(batch, boxes=np.tile([32, 32, 96, 96], (len(batch), 1, 1)))[:, 0],
        )
        np.testing.assert_allclose(
            np.c_[found["pitch"], found["yaw"], found["roll"]], angles(expected), atol=0.05
        )
        for name in ("rotation", "landmarks", "score", "error_deg"):
            np.testing.assert_allclose(found[name], getattr(expected, name), atol=0.01)

    tiles = np.zeros((3, 256, 256, 1), np.float32)
    tiles[1, :128, :128, 0] = cv2.resize(grey, (128, 128), interpolation=cv2.INTER_AREA)
    cells = detector(tiles)
    assert cells["score"][0].max() < 0.25 and cells["score"][1].max() > 0.6
    assert boxes.iou(4 * np.asarray(cells["box"][1, cells["score"][1].argmax()]) + 1.5, FACE_BOX) > 0.7

    if suffix == ".onnx":
        monkeypatch.chdir(tmp_path)
        shutil.copy(PHOTO, "photo.jpg")
        manual = run_examples(ROOT / "docs/export.md")
        assert abs(np.c_[manual["pitch"], manual["yaw"], manual["roll"]] - angles(estimate(photo))).max() < 2
    with pytest.raises(ValueError, match="--overwrite"):
        export.run("default", tmp_path / f"model{suffix}", overwrite=False)
