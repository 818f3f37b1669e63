"""Training data from a CSV file, in the forms that spreadsheets give it."""

import re
import shutil
import unicodedata
from pathlib import Path

import generated
import numpy as np
import pytest
from PIL import Image
from samples import angles, angles_of, drifting, head, scene, write_video
from test_photo_command import in_scratch, table  # noqa: F401

from hpe_datasets import load
from hpe_datasets.faces_csv.table import read_table
from hpe_jax import estimate
from hpe_jax.geometry import rotations

NAMES = ["café.jpg", "b/über.jpg", "c.jpg", "d.jpg"]
CLEAN = generated.csv_text(NAMES)


def with_decimal_commas(text, delimiter=";"):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", delimiter))


SAVED = {
    "excel utf-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "excel windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "german": with_decimal_commas(CLEAN).encode(),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN).encode(),
    "title and gaps": ("sep=,\nMy labels,,\n\n" + CLEAN.replace("\n", ",,\n") + ",,,,\n").encode(),
    "typed header": CLEAN.replace("source,x0", "File name, X min").replace("pitch_deg", "Pitch (°)").encode(),
    "typographic minus": CLEAN.replace("-", "−").encode(),
    "en dash": CLEAN.replace("-", "–").encode("cp1252"),
    "total": (CLEAN + "Total,126,140,357,364,1,2,3\nMittelwert:,,,,,4,5,6\n").encode(),
    "total in another column": (re.sub("(?m)^(?=.)", ",", CLEAN) + "Grand Total,,,,,,4,5,6\n").encode(),
    "unlabelled picture": (CLEAN + "e.jpg,,,,,,,\n").encode(),
    "joined": "".join(generated.csv_text(NAMES).splitlines(True)[i] for i in (0, 1, 2, 0, 3, 4)).encode(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_saved_table_reads_as_the_clean_one(content):
    rows = read_table(content)
    assert [row.source for row in rows] == NAMES
    np.testing.assert_array_equal([row.box for row in rows], [[31.5, 35, 89.25, 91]] * 4)
    np.testing.assert_array_equal(
        [row.angles for row in rows], [generated.angles_of(i) + 0.125 for i in range(4)]
    )


HEADER = "source,x0,y0,x1,y1,pitch,yaw,roll\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a.jpg,0,0,50,50,0.1,1.2,0", "degrees or radians"),
        (
            HEADER + 'a.jpg,0,0,"50,125",50,10,20,0',
            "line 2: x1 '50,125' could hold a decimal mark or a thousands",
        ),
        (HEADER + "a.jpg,0,0,50,5,50,10,20,0", "more cells than the header"),
        (HEADER + "a.jpg,0,0,50,50,10,,0", "line 2: yaw '' is not a number"),
        (HEADER + "a.jpg,0,0,50,50,10,12.Mai,0", "'12.Mai' is not a number"),
        (HEADER + "a.jpg,0,0,50,50,10,12345,0", "decimal marks"),
        (HEADER + "a.jpg,200,200,50,50,10,20,0", "not a width and height"),
        (HEADER.replace("roll", "yaw"), "one column named yaw, and has 2"),
        (HEADER.replace("\n", ",x_mm\n"), "camera's frame"),
        ("a.jpg,0,0,50,50,10,20,0", "no header"),
    ],
)
def test_an_ambiguous_or_faulty_table_names_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        read_table(text.encode())


def test_valid_utf8_is_never_taken_for_windows_1252():
    for name in ["a.jpg", "Ã©.jpg", "é", "×.jpg", "№5.jpg", "顔.jpg", "total.jpg"]:
        (row,) = read_table(f"{HEADER}{name},0,0,50,50,−4.4,21.495,−12.153".encode())
        assert (row.source, row.angles.tolist()) == (name, [-4.4, 21.495, -12.153])


def test_labels_without_boxes_are_only_for_those_who_ask():
    generated.write(Path("a.jpg"), generated.encoded())
    Path("labels.csv").write_text("source,pitch,yaw,roll\na.jpg,10,20,30\n")
    assert np.isnan(load("faces_csv", "labels.csv", needs_boxes=False)[0]["box"]).all()
    with pytest.raises(ValueError, match=r"no columns x0.*--detect"):
        load("faces_csv", "labels.csv")
    Path("labels.csv").write_text("source,pitch,yaw,roll\na.jpg,10,20,30\na.jpg,0,9,0\n")
    with pytest.raises(ValueError, match="line 3 labels a second face"):
        load("faces_csv", "labels.csv", needs_boxes=False)


def test_a_label_may_be_on_any_page_of_a_tiff():
    first, *others = (Image.new("RGB", (60, 60), (shade,) * 3) for shade in (10, 20, 30))
    first.save("pages.tif", save_all=True, append_images=others)
    Path("labels.csv").write_text("frame," + HEADER + "2,pages.tif,9,9,50,50,10,20,30")
    assert (load("faces_csv", "labels.csv")[0]["image"] == 30).all()


def test_radians_are_converted():
    (row,) = read_table(b"source,x0,y0,x1,y1,pitch_rad,yaw_rad,roll_rad\na.jpg,0,0,9,9,0.5,-1,0")
    np.testing.assert_allclose(row.angles, np.degrees([0.5, -1, 0]))


def test_the_table_that_estimate_writes_is_training_data_even_after_a_move():
    generated.write(Path("in/=a.jpg"), generated.encoded(scene((head(50), 10, 50), (head(60), 170, 60))))
    generated.write(Path("in/large.jpg"), generated.encoded(head(600)))
    write_video("in/clip.mp4", drifting(3))
    rows = table("in", smoothing="none")
    shutil.move("out.csv", Path("in").rename("moved"))
    examples = sorted(load("faces_csv:all", "moved"), key=lambda e: int(e["name"].rpartition(b":")[2]))
    assert len(examples) == len(rows) == 6 and len(load("faces_csv:validation", "moved")) < 4
    for example, labelled in zip(examples, angles_of(rows), strict=True):
        np.testing.assert_allclose(rotations.to_angles(example["rotation"]), labelled, atol=1e-3)
        face = estimate(example["image"], boxes=example["box"][None])
        assert abs(angles(face) - labelled).max() < 3 and abs(face.box / example["box"] - 1).max() < 0.06


def test_images_are_found_under_other_systems_names_and_a_missing_one_is_named():
    generated.write(Path("b", unicodedata.normalize("NFD", "é.jpg")), generated.encoded())
    Path("labels.csv").write_text(generated.csv_text(["b\\é.jpg"]), "utf-8")
    assert len(load("faces_csv", "labels.csv")) == 1
    Path("labels.csv").write_text(generated.csv_text(["b/é.jpg", "b/gone.jpg"]), "utf-8")
    with pytest.raises(ValueError, match=r"labels\.csv: line 3: b/gone\.jpg is not in"):
        load("faces_csv", "labels.csv")
