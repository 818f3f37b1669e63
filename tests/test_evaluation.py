import dataclasses
import json

import generated
import numpy as np
import pytest
from PIL import Image
from samples import angles, command, head, read_table, scene

import hpe_datasets
from hpe_jax import Faces, estimate, load_model
from hpe_jax.commands import evaluate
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
    faces = faces_with(valid=valid, landmarks=points + np.array([3, 4, 99])).with_rotation(
        generated.matrix(guess)
    )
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
        "boxes": np.float32([[0, 0, 50, 50], [60, 0, 110, 50], [0, 60, 20, 80]]),
        "ignore": np.float32([[200, 0, 230, 30]]),
    }
    found = faces_with(box=np.float32([[0, 0, 50, 50], [2, 2, 52, 52], [200, 0, 235, 35], [300, 0, 340, 40]]))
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


def scored(tmp_path, dataset, data, table):
    (tmp_path / "theirs.csv").write_text(table)
    evaluate.run(
        dataset, str(data), output=str(tmp_path), overwrite=True, predictions=str(tmp_path / "theirs.csv")
    )
    return json.loads((tmp_path / "metrics.json").read_text())


def test_another_methods_table_is_scored_and_so_is_the_reports_own(own_data, tmp_path):
    labelled = [example["angles"] for example in hpe_datasets.load("aflw2000", own_data)]
    rows = [f"C:\\data\\image{i:05}.jpg,{p + 1},{y - 2},{r + 6}\n" for i, (p, y, r) in enumerate(labelled)]
    summary = scored(tmp_path, "aflw2000", own_data, "file,pitch,yaw,roll\n" + "".join(rows[:0:-1]))
    assert (summary["faces"], summary["missed"], summary["landmark_error_percent"]) == (5, 1, None)
    assert summary["mae_deg"] == pytest.approx({"pitch": 1, "yaw": 2, "roll": 6, "mean": 3}, abs=1e-3)
    again = scored(tmp_path, "aflw2000", own_data, (tmp_path / "predictions.csv").read_text())
    assert again["missed"] == 1 and again["mae_deg"] == pytest.approx(summary["mae_deg"], abs=1e-3)


def test_predictions_for_several_faces_in_a_picture_are_paired_by_their_boxes(tmp_path):
    generated.write(tmp_path / "in/a.jpg", generated.encoded(scene()))
    header = "source,x0,y0,x1,y1,pitch,yaw,roll\n"
    labels = "in/a.jpg,10,10,50,50,0,10,0\nin/a.jpg,200,90,240,130,0,50,0\nin/a.jpg,100,10,140,50,0,9,0\n"
    (tmp_path / "labels.csv").write_text(header + labels)
    theirs = "a.jpg,202,92,244,134,0,54,0\na.jpg,130,40,170,80,0,0,0\na.jpg,8,8,50,50,0,8,0\n"
    summary = scored(tmp_path, "faces_csv", tmp_path / "labels.csv", header + theirs)
    assert summary["missed"] == 1 and summary["mae_deg"]["yaw"] == pytest.approx(3, abs=1e-3)


@pytest.mark.parametrize(
    ("dataset", "names", "message"),
    [
        ("aflw2000", ["other.jpg"], "No row.*'other.jpg'.*'image00000'"),
        ("aflw2000", ["image00001", "image00001"], "Lines 2 and 3"),
        ("aflw2000", ["a/image00001.jpg", "b/image00001.jpg"], "may or may not"),
        ("biwi:all", ["frame_00000_rgb.png"], "may or may not"),
    ],
)
def test_predictions_that_cannot_be_paired_are_refused(own_data, tmp_path, dataset, names, message):
    with pytest.raises(ValueError, match=message):
        scored(
            tmp_path, dataset, own_data, "source,pitch,yaw,roll\n" + "".join(f"{n},5,5,5\n" for n in names)
        )


def test_labels_without_boxes_are_for_each_pictures_largest_face(tmp_path):
    picture = scene((head(40)[:, ::-1], 10, 50), (head(70), 150, 40))
    generated.write(tmp_path / "two.png", generated.encoded(picture, "PNG"))
    generated.write(tmp_path / "none.png", generated.encoded(picture * 0, "PNG"))
    found = estimate(picture)
    pitch, yaw, roll = angles(found)[found.box[:, 0].argmax()]
    (tmp_path / "labels.csv").write_text(
        f"image,pitch,yaw,roll\ntwo.png,{pitch},{yaw + 9},{roll}\nnone.png,0,0,0"
    )
    evaluate.run("faces_csv:all", str(tmp_path / "labels.csv"), output=str(tmp_path), detect=True)
    summary = json.loads((tmp_path / "metrics.json").read_text())
    assert summary["missed"] == 1 and summary["mae_deg"]["mean"] == pytest.approx(3, abs=0.01)


def test_the_shipped_model_on_real_aflw2000(data):
    labels, faces = predict.predict(load_model(), hpe_datasets.load("aflw2000", data), detect=False)
    summary = metrics.summarise(labels, faces, metrics.face_errors(labels, faces))
    assert summary["faces"] == 1969 and summary["mae_deg"]["mean"] <= 3.40


def test_the_shipped_detector_on_the_validation_scenes(data, tmp_path):
    summary = report.evaluate(load_model(), hpe_datasets.load("scenes_parquet:validation", data), tmp_path)
    assert summary["found"] >= 0.93 and summary["false_faces_per_photo"] <= 0.05
