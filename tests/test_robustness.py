"""The shipped models on turned, loosely boxed and hidden faces, and the second look that helps them."""

import dataclasses

import cv2
import numpy as np
import pytest
from samples import FACE_BOX, head, scene

from hpe_jax import estimate, load_model
from hpe_jax.estimation import host, pose, second_look
from hpe_jax.estimation.faces import unpack
from hpe_jax.geometry import boxes, rotations

BOXES = FACE_BOX[None]


def turned(photo, degrees):
    matrix = cv2.getRotationMatrix2D(boxes.centre(FACE_BOX).tolist(), -degrees, 1)
    return cv2.warpAffine(photo, matrix, (512, 512), flags=cv2.INTER_CUBIC)


@pytest.mark.parametrize("model", ["fast", "default", "accurate"])
@pytest.mark.parametrize("degrees", [-135, -90, 60, 180])
def test_a_face_at_any_turn_gives_the_upright_pose_turned(photo, model, degrees):
    expected = rotations.turn(estimate(photo, boxes=BOXES, model=model).rotation, np.float32(degrees))
    found = estimate(turned(photo, degrees), boxes=BOXES, model=model)
    assert rotations.geodesic_angle(found.rotation, expected) < (5 if model == "fast" else 3)


@pytest.mark.parametrize("degrees", [-90, 90])
def test_a_face_on_its_side_is_found(photo, degrees):
    (face,) = estimate(turned(photo, degrees))
    assert boxes.iou(face.box, FACE_BOX) > 0.8


@pytest.mark.parametrize("scale", [0.8, 1.6])
def test_another_detectors_box_gives_the_tight_ones_pose(photo, scale):
    loose = boxes.from_centre(boxes.centre(BOXES) + np.array([10, -10]), scale * boxes.extent(BOXES))
    found, expected = estimate(photo, boxes=loose), estimate(photo, boxes=BOXES)
    assert rotations.geodesic_angle(found.rotation, expected.rotation) < 2
    assert boxes.iou(found.box, expected.box) > 0.9


def test_the_expected_error_grows_from_a_clear_face_to_a_hidden_one_to_none(photo):
    hidden = cv2.rectangle(photo.copy(), (170, 125), (280, 185), (200, 200, 200), cv2.FILLED)
    clear, hidden, none = (
        estimate(image, boxes=BOXES).error_deg[0] for image in (photo, hidden, photo[250:])
    )
    assert clear < hidden < 30 < none


def test_a_face_that_tsir_leaves_upside_down_is_surer_after_further_looks(photo, monkeypatch):
    """TSIR is made blind to turns, so only the upended crop shows it an upright face."""
    model, expected = load_model(), estimate(photo, boxes=BOXES)
    variables = dict(model.pose.variables, params=dict(model.pose.variables["params"]))
    tsir = variables["params"]["tsir"]
    variables["params"]["tsir"] = tsir | {"out_turn": {k: 0 * v for k, v in tsir["out_turn"].items()}}
    blind = dataclasses.replace(model, pose=type(model.pose)(variables))

    monkeypatch.setattr(second_look, "_DOUBTFUL_DEG", 0)
    found = estimate(turned(photo, 180), boxes=BOXES, model=blind)
    assert rotations.geodesic_angle(found.rotation, rotations.turn(expected.rotation, np.float32(180))) < 2
    monkeypatch.setattr(second_look, "_DOUBTFUL_DEG", np.inf)
    assert estimate(turned(photo, 180), boxes=BOXES, model=blind).error_deg > found.error_deg


def test_an_upended_look_at_an_upside_down_face_is_the_plain_look_turned(photo):
    model, expected = load_model(), estimate(photo, boxes=BOXES)
    jobs = np.float32([[*FACE_BOX, pose.UPENDED]])
    rows = host.run_on_windows(host._compiled_measure(model), model.spec, [turned(photo, 180)], BOXES, jobs)
    found = unpack(rows[:, :-1])
    assert rotations.geodesic_angle(found.rotation, rotations.turn(expected.rotation, np.float32(180))) < 0.5
    assert (
        abs(2 * boxes.centre(FACE_BOX) - found.landmarks[..., :2] - expected.landmarks[..., :2]).max() < 0.5
    )


def test_the_fast_model_finds_faces_from_48_pixels():
    assert len(estimate(scene((head(48), 10, 50), (head(90), 130, 30)), model="fast")) == 2
