import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from samples import PHOTO, angles, angles_of, command, read_table, scene

from hpe_jax import Camera, estimate
from hpe_jax.commands.estimate import run
from hpe_jax.commands.options import Options

COLUMNS = (
    "source,frame,time_s,face_id,score,x0,y0,x1,y1,pitch_deg,yaw_deg,roll_deg,error_deg,"
    "azimuth_deg,elevation_deg,tilt_deg"
)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(*inputs, status=0, **options):
    assert run([str(path) for path in inputs], Options(output="out.csv", overwrite=True, **options)) == status
    return read_table("out.csv")


def test_the_table_alone_goes_to_standard_output(photo):
    done = command("estimate", PHOTO, "--annotate=drawn.png")
    header, row = done.stdout.splitlines()
    assert done.returncode == 0 and header == COLUMNS
    np.testing.assert_allclose(np.array(row.split(",")[9:12], float), angles(estimate(photo))[0], atol=0.01)
    changed = (np.asarray(Image.open("drawn.png")) != photo).any(-1)
    assert changed[84:177, 177:274].mean() > 0.02 and not changed[260:].any()


def test_a_bad_file_is_reported_and_the_rest_still_run(caplog):
    Path("in/deep").mkdir(parents=True)
    Path("in/a.jpg").write_bytes(PHOTO.read_bytes()[:9000])
    Path("in/b.png").write_text("not a picture")
    Path("in/._c.jpg").write_text("a sidecar")
    Path("in/notes.txt").write_text("skipped")
    Image.fromarray(scene()).save("in/empty.png")
    shutil.copy(PHOTO, "in/deep/c.jpg")
    assert [row["source"] for row in table("in", status=1, annotate="drawn")] == ["in/deep/c.jpg"]
    assert "in/a.jpg" in caplog.text and "2 of 4 files failed" in caplog.text
    assert Path("drawn/deep/c.jpg.pose.jpg").exists()


@pytest.mark.parametrize("sign", "=+-@")
def test_a_name_that_looks_like_a_formula_stays_text_and_a_path(sign):
    shutil.copy(PHOTO, name := f'{sign}SUM(1,"é").jpg')
    assert table(name)[0]["source"] == f"./{name}"


@pytest.mark.parametrize("option", ["output", "annotate"])
def test_an_input_is_never_overwritten(option):
    shutil.copy(PHOTO, "a.jpg")
    with pytest.raises(ValueError, match="overwritten"):
        run(["a.jpg"], Options(overwrite=True, **{option: "./a.jpg"}))
    assert Path("a.jpg").read_bytes() == PHOTO.read_bytes()


def test_annotating_a_folder_in_place_can_be_repeated():
    shutil.copy(PHOTO, "a.jpg")
    assert len(table(".", annotate=".")) == len(table(".", annotate=".")) == 1


def test_json_lines_with_landmarks_and_a_camera(photo):
    assert run([str(PHOTO)], Options(output="out.jsonl", landmarks=True, fov=40)) == 0
    record = json.loads(Path("out.jsonl").read_text())
    faces = estimate(photo, camera=Camera.from_fov(40, 512, 512))
    np.testing.assert_allclose(record["landmarks"], faces.landmarks[0], atol=0.01)
    row = table(PHOTO, landmarks=True, fov=40)[0]
    assert (
        float(row["landmark_30_y"]) == record["landmarks"][30][1]
        and 500 < float(row["z_mm"]) == record["z_mm"]
    )
    assert list(row)[-4:] == ["landmark_67_z", "azimuth_deg", "elevation_deg", "tilt_deg"]


def test_a_calibration_file_gives_the_camera(photo):
    matrix, distortion = np.array([[400.0, 0, 250], [0, 400, 260], [0, 0, 1]]), np.array([-0.3, 0.1, 0, 0, 0])
    file = cv2.FileStorage("lens.yml", cv2.FILE_STORAGE_WRITE)
    file.write("camera_matrix", matrix)
    file.write("distortion_coefficients", distortion)
    file.release()
    rows, faces = (
        table(PHOTO, calibration="lens.yml"),
        estimate(photo, camera=Camera.from_matrix(matrix, distortion)),
    )
    np.testing.assert_allclose(angles_of(rows), angles(faces), atol=0.01)
    assert float(rows[0]["z_mm"]) == pytest.approx(faces.position_mm[0, 2], abs=0.01)
