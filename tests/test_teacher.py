"""Relabelling by a teacher, mining, calibrating the score, and the refinement's share of an answer."""

import dataclasses

import cv2
import generated
import numpy as np
import pytest
from samples import FACE_BOX, head, scene
from scipy.special import expit

import hpe_datasets
from hpe_jax import estimate, load_model
from hpe_jax.geometry import boxes, rotations
from hpe_jax.geometry.refine import refine
from hpe_jax.training import calibration, mining
from hpe_jax.training.teacher import relabelled

NOTHING = {"rotation": np.full((3, 3), np.nan), "landmarks": np.full((68, 3), np.nan), "box": FACE_BOX}


def test_a_coarsely_labelled_head_takes_the_teachers_pose_unless_they_disagree(own_data, photo):
    coarse, unknown = hpe_datasets.load("heads_parquet:train", own_data)
    expected = estimate(coarse["image"])[0]
    assert boxes.iou(coarse["box"], expected.box) > 0.6 and np.isnan(unknown["azimuth_deg"])
    for example in (coarse, unknown):
        labelled = relabelled(load_model(), example)
        assert rotations.geodesic_angle(labelled["rotation"], expected.rotation) < 2
        assert abs(labelled["landmarks"] - expected.landmarks).mean() < 1
    for example in (coarse | {"azimuth_deg": 170.0}, NOTHING | {"image": photo[250:]}):
        assert relabelled(load_model(), example) is example


def test_an_exact_rotation_is_kept_and_a_steep_model_labelled_one_moves(photo):
    face = estimate(photo)[0]
    steep = rotations.from_direction(np.array([face.azimuth, -23, face.tilt], np.float32))
    example = NOTHING | {"image": photo, "rotation": steep}
    exact, modelled = (relabelled(load_model(), example | {"sigma_deg": sigma}) for sigma in (0, 3))
    assert exact["rotation"] is steep and np.isfinite(exact["landmarks"]).all()
    before, after = (rotations.geodesic_angle(r, face.rotation) for r in (steep, modelled["rotation"]))
    assert after < 0.5 * before


def test_the_face_that_the_model_doubts_most_is_mined_with_its_azimuth(tmp_path):
    blurred = cv2.GaussianBlur(head(60), (0, 0), 5)
    photo = {
        "image": generated.encoded(scene((head(60), 10, 60), (blurred, 170, 60))),
        "boxes": [[41, 95, 99, 151], [201, 95, 259, 151]],
        "rotations": [generated.matrix([0, yaw, 0]).ravel().tolist() for yaw in (-10, 20)],
    }
    generated.write_parquet(tmp_path / "scenes", train=[photo])
    model = load_model()
    (record,) = mining.hard_positives(hpe_datasets.load("scenes_parquet:train", tmp_path), model.spec, model)
    assert record["is_head"] and record["azimuth_deg"] == pytest.approx(20, abs=1e-3)
    assert np.isnan(record["rotation"]).all()


def test_logistic_regression_recovers_the_weights_that_drew_the_labels():
    rng = np.random.default_rng(0)
    features, weights = np.c_[np.ones(20_000), rng.normal(size=(20_000, 3))], [1, 2, -0.5, 0]
    labels = rng.random(20_000) < expit(features @ weights)
    np.testing.assert_allclose(calibration.logistic_regression(features, labels), weights, atol=0.08)


def test_a_calibrated_score_is_the_share_of_such_proposals_that_are_heads():
    image, none = scene((head(60), 100, 60)), np.empty((0, 4))
    labels = [estimate(image).box] * 3 + [none]  # the same face, called background once in four
    model = load_model()
    fitted = calibration.calibrate(model, [{"image": image, "boxes": box, "ignore": none} for box in labels])
    pose = dataclasses.replace(model.pose, spec=dataclasses.replace(model.spec, calibration=fitted))
    assert estimate(image, model=dataclasses.replace(model, pose=pose)).score == pytest.approx(
        [0.75], abs=0.02
    )


def test_refine_share_moves_the_answer_towards_the_fit_to_its_landmarks(photo):
    model, plain = load_model(), estimate(photo, boxes=FACE_BOX)
    pose = dataclasses.replace(model.pose, spec=dataclasses.replace(model.spec, refine_share=0.5))
    halfway = estimate(photo, boxes=FACE_BOX, model=dataclasses.replace(model, pose=pose)).rotation
    fit = refine(
        (plain.landmarks[..., :2] - boxes.centre(FACE_BOX)) / 70, plain.rotation, model.mean_face
    ).rotation
    gap = rotations.geodesic_angle(plain.rotation, fit).item()
    assert gap > 0.2
    for end in (plain.rotation, fit):
        assert rotations.geodesic_angle(halfway, end)[0] == pytest.approx(gap / 2, rel=0.2)
