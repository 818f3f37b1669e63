"""The exported nets, run as a consumer would, against `estimate`."""

import dataclasses
import shutil

import cv2
import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from samples import FACE_BOX, PHOTO, ROOT, angles, command, head, scene
from test_project import run_examples

from hpe_jax import estimate, load_model
from hpe_jax.commands import export
from hpe_jax.exporting import nets
from hpe_jax.exporting.translate import to_onnx
from hpe_jax.geometry import boxes, rotations
from hpe_jax.models.model import pose_net


def runner(path):
    if path.suffix == ".jax":
        return jax.export.deserialize(bytearray(path.read_bytes())).call
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(
        zip(names, session.run(None, {session.get_inputs()[0].name: batch}), strict=True)
    )


def angles_in(outputs):
    return np.stack([outputs[name] for name in ("pitch", "yaw", "roll")], -1)


def crops_of(photo, side):
    grey = cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY).astype(np.float32)
    crop = cv2.resize(grey[33:227, 128:322], (side, side), interpolation=cv2.INTER_AREA)
    return np.stack([crop, crop[:, ::-1], crop / 4])[..., None]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files of the manual's commands."""
    folder = tmp_path_factory.mktemp("exported")
    export.run("default", folder / "model.onnx")
    export.run("default", folder / "model.jax")
    export.run("default", folder / "faces.onnx", size=(640, 480), max_faces=4)
    return folder


@pytest.mark.parametrize("suffix", [".onnx", ".jax"])
def test_the_two_nets_agree_with_estimate_at_any_batch_size(photo, folder, suffix):
    pose, detector = runner(folder / f"model{suffix}"), runner(folder / f"model.detector{suffix}")
    side = load_model().spec.window_shape[0]
    crops = crops_of(photo, side)
    for batch in (crops, crops[:1]):
        found = pose(batch)
        expected = estimate(batch, boxes=np.tile([1, 1, 3, 3], (len(batch), 1, 1)) * side / 4)[:, 0]
        np.testing.assert_allclose(angles_in(found), angles(expected), atol=0.05)
        for name in ("rotation", "landmarks", "score", "error_deg"):
            np.testing.assert_allclose(found[name], getattr(expected, name), atol=0.01)

    tiles = np.zeros((3, 256, 256, 1), np.float32)
    tiles[1, :128, :128, 0] = cv2.resize(photo.mean(-1), (128, 128), interpolation=cv2.INTER_AREA)
    cells = detector(tiles)
    assert cells["score"][0].max() < 0.1 and cells["score"][1].max() > 0.6
    assert boxes.iou(4 * np.asarray(cells["box"][1, cells["score"][1].argmax()]) + 1.5, FACE_BOX) > 0.7


def test_the_detectors_convolutions_follow_each_other_with_nothing_but_activations_between(folder):
    nodes = onnx.load(folder / "model.detector.onnx").graph.node
    convolved = {node.output[0] for node in nodes if node.op_type == "Conv"}
    assert {node.op_type for node in nodes if convolved.intersection(node.input)} == {"Relu"}
    joined = {node.output[0] for node in nodes if node.op_type in ("Relu", "Add")}
    assert all(node.input[0] in joined for node in [node for node in nodes if node.op_type == "Conv"][1:])


def assert_same_faces(found, image, max_faces):
    expected = estimate(image, max_faces=max_faces)
    np.testing.assert_array_equal(found["valid"], expected.valid)
    ours, theirs = (np.argsort(box[:, 0]) for box in (found["box"], expected.box))  # scores can tie
    np.testing.assert_allclose(angles_in(found)[ours], angles(expected)[theirs], atol=0.05)
    for name in ("score", "box", "rotation", "landmarks", "error_deg"):
        np.testing.assert_allclose(found[name][ours], getattr(expected, name)[theirs], atol=0.05)


def test_the_whole_image_file_agrees_with_estimate(folder):
    onnx.checker.check_model(folder / "faces.onnx", full_check=True)
    find = runner(folder / "faces.onnx")
    heads = [(head(100), -30, 20), (np.rot90(head(50)), 300, 40), (head(36)[:, ::-1], 500, 380)]
    for count in (0, 1, 3):
        image = scene(size=(480, 640))
        for pixels, x, y in heads[:count]:
            image[y : y + len(pixels), max(x, 0) : x + len(pixels)] = pixels[:, max(-x, 0) :]
        found = find(image)
        assert found["valid"].sum() == count
        assert_same_faces(found, image, 4)


def test_an_unrolled_file_has_no_loop_and_agrees_too(tmp_path):
    done = command("export", f"--output={tmp_path}/a.onnx", "--size=161x121", "--max_faces=1", "--unrolled")
    assert done.returncode == 0, done.stderr
    assert not {"Loop", "If"} & {node.op_type for node in onnx.load(tmp_path / "a.onnx").graph.node}
    image = scene((head(50), 30, 10), size=(121, 161))
    assert_same_faces(runner(tmp_path / "a.onnx")(image), image, 1)


def test_a_whole_image_file_for_jax(tmp_path):
    export.run("default", tmp_path / "a.jax", size=(161, 121), max_faces=1)
    image = scene((head(50), 30, 10), size=(121, 161))
    assert_same_faces(jax.device_get(runner(tmp_path / "a.jax")(image)), image, 1)


@pytest.mark.parametrize("size", [None, (320, 240)])
def test_eight_bit_files_stay_close(photo, folder, tmp_path, size):
    for index, pixels in enumerate([photo, photo[:300, ::-1] // 2]):
        Image.fromarray(pixels).save(tmp_path / f"{index}.jpg")
    export.run("default", tmp_path / "a.onnx", size=size, int8=True, photos=[str(tmp_path)])
    if size:
        image = scene((head(60), 100, 50))
        found, expected = runner(tmp_path / "a.onnx")(image), estimate(image, max_faces=4)
        assert found["valid"].tolist() == [True, False, False, False]
        assert 0.001 < rotations.geodesic_angle(found["rotation"][0], expected.rotation[0]) < 1.5
        return
    crops = crops_of(photo, load_model().spec.window_shape[0])
    small, exact = (runner(path)(crops)["rotation"] for path in (tmp_path / "a.onnx", folder / "model.onnx"))
    assert 0.001 < rotations.geodesic_angle(small, exact).max() < 1.5
    assert (tmp_path / "a.detector.onnx").stat().st_size < (folder / "model.detector.onnx").stat().st_size / 3


@pytest.mark.parametrize(
    "changes",
    [
        {"method": "chain", "straighten": "none", "confidence": False, "refine_share": 1.0},
        {"backbone": "shufflenet_v2", "colour": True, "straighten": "svd", "bins": True, "readout": "bins"},
    ],
    ids=["chain", "shufflenet"],
)
def test_the_papers_nets_export(changes):
    shipped, rng = load_model(), np.random.default_rng(0)
    spec = dataclasses.replace(shipped.spec, **{"backbone": "tiny", "crop_size": 32} | changes)
    inputs = np.ones((1, *spec.window_shape), np.float32), np.ones((1, 2, 3), np.float32)

    def random(path, leaf):
        name = jax.tree_util.keystr(path)
        if "out_landmarks" in name and "bias" in name:
            return 2 * shipped.mean_face.points.ravel()
        spread = 0.1 / np.sqrt(np.prod(leaf.shape[:-1]))
        return (rng.normal(0, spread, leaf.shape) + ("'var'" in name or "'scale'" in name)).astype(np.float32)

    variables = jax.tree.map_with_path(
        random, jax.eval_shape(pose_net(spec).init, jax.random.key(0), *inputs)
    )
    variables["mean_face"] = shipped.pose.variables["mean_face"]
    pose = dataclasses.replace(shipped.pose, variables=variables, spec=spec)
    net = nets.pose_net(dataclasses.replace(shipped, pose=pose))
    session = onnxruntime.InferenceSession(to_onnx(net.function, "crops", net.example).SerializeToString())
    crops = rng.uniform(0, 255, (2, *spec.window_shape)).astype(np.float32)
    (rotation,) = session.run(["rotation"], {"crops": crops})
    assert rotations.geodesic_angle(rotation, jax.jit(net.function)(crops)["rotation"]).max() < 0.05


def test_the_manuals_examples_agree_with_estimate(photo, folder, monkeypatch):
    monkeypatch.chdir(folder)
    shutil.copy(PHOTO, "photo.jpg")
    manual, expected = run_examples(ROOT / "docs/export.md"), estimate(photo)
    assert abs(angles_in(manual) - angles(expected)).max() < 2
    assert abs(angles_in(manual["faces"]) - angles(expected)).max() < 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "--overwrite"),
        ({"max_faces": 2}, "need --size"),
        ({"size": (64, 64), "max_faces": 0}, "from 1 to"),
        ({"size": (20000, 20000)}, "limit"),
        ({"int8": True}, "go together"),
        ({"int8": True, "photos": ["blank.png"], "overwrite": True}, "found none"),
        ({"int8": True, "photos": ["blank.png", "gone.png"], "overwrite": True}, "gone.png"),
    ],
)
def test_bad_flags_are_refused_and_nothing_is_lost(tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (64, 64)).save("blank.png")
    (tmp_path / "a.onnx").write_text("mine")
    with pytest.raises(ValueError, match=message):
        export.run("default", tmp_path / "a.onnx", **flags)
    assert (tmp_path / "a.onnx").read_text() == "mine"
