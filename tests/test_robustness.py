"""The shipped models on turned, loosely boxed and hidden faces, and the loop that helps them."""

import dataclasses

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from samples import FACE_BOX, head, scene

from hpe_jax import estimate, load_model
from hpe_jax.estimation import host
from hpe_jax.geometry import boxes, rotations
from hpe_jax.geometry.roi import Roi

BOXES = FACE_BOX[None]


def turned(photo, degrees):
    matrix = cv2.getRotationMatrix2D(boxes.centre(FACE_BOX).tolist(), -degrees, 1)
    return cv2.warpAffine(photo, matrix, (512, 512), flags=cv2.INTER_CUBIC)


@pytest.mark.parametrize("model", ["fast", "default", "accurate"])
@pytest.mark.parametrize("degrees", [-135, -90, 60, 180])
def test_a_face_at_any_turn_gives_the_upright_pose_turned(photo, model, degrees):
    expected = rotations.turn(estimate(photo, boxes=BOXES, model=model).rotation, np.float32(degrees))
    found = estimate(turned(photo, degrees), boxes=BOXES, model=model)
    assert rotations.geodesic_angle(found.rotation, expected) < 3


@pytest.mark.parametrize("degrees", [-90, 90])
def test_a_face_on_its_side_is_found(photo, degrees):
    (face,) = estimate(turned(photo, degrees))
    assert boxes.iou(face.box, FACE_BOX) > 0.8


@pytest.mark.parametrize("scale", [0.8, 1.6, 2.5])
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


def test_a_face_that_tsir_leaves_upside_down_is_retried_the_other_way_up(photo):
    """TSIR is made blind to in-plane rotation, so only the loop can stand the face upright."""
    model, expected = load_model(), estimate(photo, boxes=BOXES)
    variables = dict(model.pose.variables, params=dict(model.pose.variables["params"]))
    tsir = variables["params"]["tsir"]
    variables["params"]["tsir"] = tsir | {"out_turn": {k: 0 * v for k, v in tsir["out_turn"].items()}}
    blind = dataclasses.replace(model, pose=dataclasses.replace(model.pose, variables=variables))
    found = estimate(turned(photo, 180), boxes=BOXES, model=blind)
    assert rotations.geodesic_angle(found.rotation, rotations.turn(expected.rotation, np.float32(180))) < 2


def test_an_roi_at_180_degrees_on_an_upside_down_face_gives_the_upright_result_turned(photo):
    expected, roi = estimate(photo, boxes=BOXES), Roi.of_box(BOXES)._replace(angle=np.float32([180]))
    found = host.measure(load_model(), [turned(photo, 180)], roi)
    assert rotations.geodesic_angle(found.rotation, rotations.turn(expected.rotation, np.float32(180))) < 0.5
    assert (
        abs(2 * boxes.centre(FACE_BOX) - found.landmarks[..., :2] - expected.landmarks[..., :2]).max() < 0.5
    )


def test_a_dark_head_before_a_white_wall_keeps_its_pose(photo):
    inside = cv2.ellipse(np.zeros((512, 512), np.uint8), (225, 112), (75, 92), 0, 0, 360, 1, cv2.FILLED)
    backlit = np.where(inside[..., None], 0.12 * photo, 250).round().astype(np.uint8)
    (face,) = estimate(backlit)
    assert rotations.geodesic_angle(face.rotation, estimate(photo).rotation[0]) < 3


def test_the_fast_model_finds_faces_from_48_pixels():
    assert len(estimate(scene((head(48), 10, 50), (head(90), 130, 30)), model="fast")) == 2


def test_a_print_in_two_tones_is_no_face():
    """A skull, as on a shirt."""
    image = np.full((240, 320, 3), 40, np.uint8)
    cv2.ellipse(image, (160, 120), (55, 72), 0, 0, 360, (200,) * 3, cv2.FILLED, cv2.LINE_AA)
    for centre, radii in (((137, 105), (17, 13)), ((183, 105), (17, 13)), ((160, 132), (6, 10))):
        cv2.ellipse(image, centre, radii, 0, 0, 360, (40,) * 3, cv2.FILLED, cv2.LINE_AA)
    for x in range(136, 185, 8):
        cv2.line(image, (x, 152), (x, 166), (40,) * 3, 2)
    assert len(estimate(image)) == 0 and estimate(image, boxes=[105, 85, 215, 190]).score[0] < 0.5


def test_a_page_of_large_print_has_no_faces():
    page = Image.new("L", (900, 600), 235)
    lines = "Deep seeded reeds decode\nevery echo, 8 of 90 ago;\nQueen Coco doodles geese.\n" * 2
    ImageDraw.Draw(page).text((10, 10), lines, 20, font_size=72)
    assert len(estimate(page.filter(ImageFilter.GaussianBlur(3)))) == 0


def test_a_tight_crop_of_a_masked_face_is_found(photo):
    masked = cv2.ellipse(photo.copy(), (225, 148), (44, 30), 0, 0, 360, (30, 30, 35), cv2.FILLED)
    (face,) = estimate(masked[60:182, 172:280])
    assert boxes.iou(face.box, FACE_BOX - [172, 60] * 2) > 0.6
