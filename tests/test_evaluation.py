import dataclasses
import json

import generated
import numpy as np
import pytest
from PIL import Image
from samples import command, read_table

import hpe_datasets
from hpe_jax import Faces, load_model
from hpe_jax.evaluation import metrics, predict, report


def faces_with(**fields):
    count = len(next(iter(fields.values())))
    return dataclasses.replace(Faces.padding(count), **({"valid": np.ones(count, bool)} | fields))


def test_errors_match_a_worked_example():
    truth = np.array([[0.0, 10, 179], [0, -70, 0], [0, 40, 0]])
    guess = np.array([[0.0, 10, -175], [0, -67, 0], [50, 50, 50]])
    box, points = np.tile([0.0, 0, 50, 200], (3, 1)), np.zeros((3, 68, 3))
    labels = predict.Labels(["a", "b", "c"], box, generated.matrix(truth), truth, points)
    valid = np.array([True, True, False])
    faces = faces_with(valid=valid, rotation=generated.matrix(guess), landmarks=points + np.array([3, 4, 99]))
    summary = metrics.summarise(labels, faces, metrics.face_errors(labels, faces))
    assert (summary["faces"], summary["missed"]) == (3, 1)
    assert summary["mae_deg"] == pytest.approx({"pitch": 0, "yaw": 1.5, "roll": 3, "mean": 1.5}, abs=1e-3)
    assert summary["geodesic_deg"] == pytest.approx(4.5, abs=1e-3)
    assert summary["arem_percent"] == pytest.approx(100 * 4.5 / 270, abs=1e-3)
    assert summary["landmark_error_percent"] == pytest.approx(5)
    bands = summary["bands"]["yaw"]
    assert [band["faces"] for band in bands] == [1, 0, 0, 1, 1, 0] and bands[4]["missed"] == 1
    assert bands[0]["angle_error_deg"] == pytest.approx(3, abs=1e-3) and bands[4]["mae_deg"] is None


def test_repeats_are_false_faces_and_ignored_regions_are_not():
    scene = {
        "boxes": np.array([[0, 0, 50, 50], [60, 0, 110, 50], [0, 60, 20, 80]]),
        "ignore": np.array([[200, 0, 230, 30]]),
    }
    found = faces_with(box=np.array([[0, 0, 50, 50], [2, 2, 52, 52], [200, 0, 235, 35], [300, 0, 340, 40]]))
    summary = metrics.summarise_detections([(scene, found)])
    assert (summary["faces"], summary["missed"], summary["false_faces_per_photo"]) == (2, 1, 2)


def test_missed_faces_are_counted_and_listed(own_data, tmp_path):
    summary = report.evaluate(load_model(), hpe_datasets.load("biwi:all", own_data), tmp_path, detect=True)
    assert (summary["faces"], summary["missed"]) == (8, 4)
    rows = read_table(tmp_path / "predictions.csv")
    assert [row["found"] for row in rows] == ["1", "0"] * 4 and rows[1]["yaw_deg"] == ""


def test_the_command_writes_metrics_predictions_and_plots(own_data, tmp_path):
    done = command("evaluate", "--dataset=aflw2000", f"--data={own_data}", f"--output={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert (
        json.loads(done.stdout)["mae_deg"] == json.loads((tmp_path / "metrics.json").read_text())["mae_deg"]
    )
    assert len(read_table(tmp_path / "predictions.csv")) == 5
    for name in ("error_by_band", "arem", "best_and_worst"):
        assert np.asarray(Image.open(tmp_path / f"{name}.png")).std() > 10


def test_the_shipped_model_on_real_aflw2000(data):
    labels, faces = predict.predict(load_model(), hpe_datasets.load("aflw2000", data), detect=False)
    summary = metrics.summarise(labels, faces, metrics.face_errors(labels, faces))
    assert summary["faces"] == 1969 and summary["mae_deg"]["mean"] <= 3.40


def test_the_shipped_detector_on_the_validation_scenes(data, tmp_path):
    summary = report.evaluate(load_model(), hpe_datasets.load("scenes_parquet:validation", data), tmp_path)
    assert summary["found"] >= 0.93 and summary["false_faces_per_photo"] <= 0.05
