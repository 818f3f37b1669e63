import shutil
import sys

import generated
import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from samples import head

from hpe_datasets import MissingDataError, biwi, load
from hpe_datasets.faces_parquet import FacesParquet
from hpe_datasets.scenes_parquet import ScenesParquet
from hpe_datasets.the300w import parse_points
from hpe_jax import estimate
from hpe_jax.geometry import boxes, landmarks, rotations


def names(source):
    return [example["name"].decode() for example in source]


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_aflw2000_from_a_folder_or_an_archive(own_data, tmp_path, packing):
    source = shutil.make_archive(tmp_path / "copy", packing, own_data, "AFLW2000") if packing else own_data
    examples = load("aflw2000", source)
    assert len(examples) == 5  # the label of 370° is dropped
    np.testing.assert_allclose(examples[0]["rotation"], generated.matrix(generated.angles_of(0)), atol=1e-5)
    np.testing.assert_allclose(examples[0]["landmarks"], generated.points_of(0), atol=1e-3)
    assert examples[4]["angles"][1] == pytest.approx(95) and examples[0]["image"].shape == (120, 120, 3)
    assert "tensorflow" not in sys.modules


def test_tfds_finds_a_builder_by_name(own_data, tmp_path):
    examples = tfds.data_source(
        "aflw2000", split="test", data_dir=tmp_path, builder_kwargs={"source": own_data}
    )
    assert names(examples)[0] == "image00000"


def test_300w_lp_mirrors_each_view_and_keeps_a_photos_views_together(own_data):
    train, validation = (load(f"the300w_lp_pose:{split}", own_data) for split in ("train", "validation"))
    assert len(train) == 8 and {name[:5] for name in names(validation)} == {"AFW_1"}
    plain, flipped = train[0], train[1]
    np.testing.assert_allclose(
        rotations.to_angles(flipped["rotation"]), generated.angles_of(0) * [1, -1, -1], atol=1e-3
    )
    np.testing.assert_allclose(
        flipped["landmarks"][45, :2], plain["landmarks"][36, :2] * [-1, 1] + [119, 0], atol=1e-3
    )
    assert abs(flipped["image"][:, ::-1].astype(int) - plain["image"]).mean() < 3


def test_300w_from_folders_or_from_its_zip_files(own_data, tmp_path):
    for part in ("afw", "helen", "ibug"):
        shutil.make_archive(tmp_path / part, "zip", own_data / "300-W" / part)
    for source in (own_data, tmp_path):
        train = load("the300w:train", source)
        assert names(train) == ["afw/1_1", "trainset/2_1"] and len(load("the300w:test", source)) == 2
        np.testing.assert_allclose(train[0]["landmarks"][:, :2], generated.points_of(0)[:, :2], atol=1e-3)
        assert np.isnan(train[0]["rotation"]).all()


@pytest.mark.parametrize(
    ("name", "folder"),
    [("aflw2000", "AFLW2000"), ("the300w:all", "300-W"), ("biwi:all", "hpdb"), ("faces_parquet", "faces")],
)
def test_litter_and_windows_line_ends_change_nothing(own_data, tmp_path, name, folder):
    copy = shutil.copytree(own_data / folder, tmp_path / folder)
    for path in [path for path in copy.rglob("*") if path.is_file()]:
        if path.suffix in (".txt", ".cal", ".pts"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        for litter in (f"._{path.name}", ".DS_Store", "Thumbs.db", "._afw.zip", f".Trashes/{path.name}"):
            generated.write(path.parent / litter, b"\0\5\26\7")
    (copy / "circle").symlink_to(copy)
    (copy / "broken").symlink_to("nowhere")
    for clean, messy in zip(load(name, own_data), load(name, copy), strict=True):
        np.testing.assert_equal(messy, clean)


@pytest.mark.parametrize(("kind", "added"), [(FacesParquet, "sigma_deg"), (ScenesParquet, "azimuths_deg")])
def test_data_prepared_by_the_first_release_still_opens(kind, added, own_data, tmp_path):
    class FirstRelease(kind, skip_registration=True):
        name, VERSION, SUPPORTED_VERSIONS = kind.name, tfds.core.Version("1.0.0"), []

        def _features(self):
            return {key: value for key, value in super()._features().items() if key != added}

        def _example(self, name, row):
            return {key: value for key, value in super()._example(name, row).items() if key != added}

    FirstRelease(source=own_data, data_dir=tmp_path).download_and_prepare()
    builder = kind(source=own_data, data_dir=tmp_path, version="1.0.0")
    assert names(builder.as_data_source("train")) == names(load(f"{kind.name}:train", own_data))


def test_pts_files_as_windows_saves_them():
    text = generated.pts_text(0)
    windows = text.replace("\n", " \r\n").encode("utf-8-sig")
    np.testing.assert_array_equal(parse_points(windows), parse_points(text.encode()))
    with pytest.raises(ValueError, match="68 points"):
        parse_points(text[:200].encode())


def test_biwi_keeps_every_frame_and_applies_the_calibration_on_request(own_data):
    examples, raw = load("biwi:all", own_data), load("biwi/person0_uncalibrated:all", own_data)
    assert [bool(example["detected"]) for example in examples] == [True, False] * 4
    pose = generated.matrix(generated.angles_of(0))
    np.testing.assert_allclose(raw[0]["rotation"], pose, atol=1e-5)
    np.testing.assert_allclose(examples[0]["rotation"], generated.BIWI_TO_COLOUR @ pose, atol=1e-5)
    np.testing.assert_allclose(examples[1]["box"], [130, 90, 190, 150], atol=0.2)


def test_biwis_splits_keep_each_person_on_one_side():
    frames = [f"hpdb/{sequence:02}/frame_{frame}" for sequence in range(1, 25) for frame in range(10)]
    tests = []
    for seed in range(3):
        split_of = biwi.splitter(frames, "person", seed)
        tests.append({frame[5:7] for frame in frames if split_of(frame) == "test"})
        assert all(split_of(frame) == "test" for frame in frames if frame[5:7] in tests[-1])
        twins = [("02", "21"), ("03", "15"), ("05", "18"), ("07", "22")]
        assert all((a in tests[-1]) == (b in tests[-1]) for a, b in twins)
        assert len(tests[-1] - {b for _, b in twins}) == 6
    assert tests[0] != tests[1] != tests[2]
    assert list(map(biwi.splitter(frames, "frame", 0), frames)).count("test") == 72


def test_changed_data_is_prepared_again(tmp_path):
    for count in (2, 3):
        generated.write_parquet(tmp_path, train=generated.face_rows(count))
        assert len(load("faces_parquet:train", tmp_path)) == count


def test_own_faces_may_have_only_a_box_and_any_kind_of_image(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    images = [
        generated.encoded(np.rot90(head(60)), exif=exif, quality=98),
        generated.encoded(np.dstack([head(60), np.full((120, 120), 255, np.uint8)]), "PNG"),
    ]
    rows = [
        {"image": image, "rotation": np.eye(3).ravel().tolist(), "box": [30, 35, 90, 90]} for image in images
    ]
    for example in load("faces_parquet:train", generated.write_parquet(tmp_path, train=rows)):
        assert (
            abs(example["image"].astype(int) - head(60)).mean() < 4 and np.isnan(example["landmarks"]).all()
        )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rotation": [1.0] * 9}, "not a rotation"),
        ({"landmarks": [0.0] * 10}, "68"),
        ({"image": b"?"}, "cannot be read"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    good, bad = generated.face_rows(2)
    with pytest.raises(ValueError, match=f"row 1.*{message}"):
        load("faces_parquet:train", generated.write_parquet(tmp_path, train=[good, bad | change]))


@pytest.mark.parametrize("name", ["aflw2000", "the300w_lp_pose", "the300w", "biwi", "faces_parquet"])
def test_missing_data_says_what_to_get(tmp_path, name):
    for source in (tmp_path, tmp_path / "absent"):
        with pytest.raises(MissingDataError, match=r"(Get|Make) .*--data=PATH"):
            load(name, source)


def test_an_incomplete_copy_is_refused(own_data, tmp_path):
    shutil.copytree(own_data / "AFLW2000", tmp_path / "copy")
    archive = tmp_path / shutil.make_archive(tmp_path / "cut", "zip", tmp_path / "copy")
    archive.write_bytes(archive.read_bytes()[:5000])
    (tmp_path / "copy/image00001.jpg").unlink()
    with pytest.raises(ValueError, match=r"lacks 1 files.*image00001"):
        load("aflw2000", tmp_path / "copy")
    with pytest.raises(ValueError, match="damaged"):
        load("aflw2000", archive)


def test_real_300w_lp_labels_agree_with_the_pictures(data):
    examples = list(load("the300w_lp_pose:all", data / "300W-LP-sample.zip"))
    assert len(examples) == 130
    found = [estimate(example["image"], boxes=example["box"][None])[0] for example in examples]
    errors = [
        rotations.geodesic_angle(f.rotation, e["rotation"]) for f, e in zip(found, examples, strict=True)
    ]
    misses = [
        landmarks.radius(f.landmarks[:, :2] - e["landmarks"][:, :2])
        for f, e in zip(found, examples, strict=True)
    ]
    assert np.mean(errors) < 7 and np.mean(misses) < 12


def test_real_biwi_frames_get_their_detected_faces(data):
    examples = list(load("biwi:train", data / "biwi-sample.tgz"))
    assert len(examples) == 4 and all(example["detected"] for example in examples)
    for example in examples:
        face = estimate(example["image"], boxes=example["box"][None])[0]
        assert rotations.geodesic_angle(face.rotation, example["rotation"]) < 15
        assert boxes.iou(face.box, example["box"]) > 0.7
    with pytest.raises(MissingDataError, match="no 'test' split"):  # one person cannot be on both sides
        load("biwi:test", data / "biwi-sample.tgz")
