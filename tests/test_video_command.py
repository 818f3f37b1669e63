import contextlib
import dataclasses
import io
import signal
import socket
import struct
import subprocess
import sys
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pandas
import pytest
from PIL import Image
from samples import COMMAND, angles_of, drifting, head, posed, read_table, read_video, scene, write_video
from scipy.spatial.transform import Rotation
from test_photo_command import in_scratch, table  # noqa: F401

from hpe_jax.commands.estimate import run
from hpe_jax.commands.options import Options
from hpe_jax.commands.zeroing import Centre
from hpe_jax.media import udp, video
from hpe_jax.media.results import Result
from hpe_jax.media.tables import OpenFaceTable

UNEVEN = [0, 40, 80, 200, 230, 260, 400, 440, 480, 520]


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def write_gif(path, frames):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=80)
    return path


@pytest.mark.parametrize("smoothing", ["none", "forward", "backward"])
def test_rows_carry_real_timestamps(smoothing):
    rows = table(
        write_video("in.mkv", drifting(10), [1000 + t for t in UNEVEN]), smoothing=smoothing, plot="plot.png"
    )
    assert [(row["frame"], row["face_id"]) for row in rows] == [(str(i), "0") for i in range(10)]
    np.testing.assert_allclose(column(rows, "time_s") * 1000, UNEVEN)
    assert np.asarray(Image.open("plot.png")).std() > 10


def test_rotation_metadata_non_square_pixels_and_gifs_give_the_same_faces():
    frames = drifting(5)
    Path("in").mkdir()
    write_video("in/a.mp4", frames)
    for turns in (1, 2, 3):  # the metadata is the anticlockwise turn that a player applies
        write_video(f"in/turned{turns}.mp4", [np.rot90(f, -turns) for f in frames], rotation=90 * turns)
    write_video("in/squeezed.mp4", [cv2.resize(f, (240, 240)) for f in frames], aspect=Fraction(4, 3))
    write_gif("in/z.gif", frames)
    rows = table("in")
    assert len(rows) == 30 and np.ptp(angles_of(rows[4::5]), axis=0).max() < 2.5
    assert np.ptp(column(rows[4::5], "x0")) < 2 and np.ptp(column(rows[4::5], "y1")) < 2


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size"),
    [
        ("a.MOV", "libx264", "yuv420p10le", (240, 320)),
        ("a.mkv", "ffv1", "yuv422p10le", (240, 320)),
        ("a.webm", "libvpx-vp9", "yuv420p", (239, 317)),
        ("a.avi", "mjpeg", "yuvj420p", (239, 317)),
        ("a.mp4", "libx264", "yuv444p", (239, 317)),
    ],
)
def test_any_container_depth_and_size_gives_the_same_faces(name, codec, pixels, size):
    clean = table(write_video("clean.mp4", drifting(5)))
    frames = [frame[: size[0], : size[1]] for frame in drifting(5)]
    rows = table(write_video(name, frames, codec=codec, pixels=pixels), annotate="out.mp4")
    assert len(read_video("out.mp4")) == 5
    np.testing.assert_allclose(angles_of(rows), angles_of(clean), atol=1.5)
    np.testing.assert_allclose(column(rows, "x1"), column(clean, "x1"), atol=1.5)


def test_a_size_that_changes_on_the_way_keeps_the_identity_and_the_angles():
    frames = drifting(8)
    clean = table(write_video("clean.mp4", frames))
    parts = (
        write_video("a.h264", frames[:4]),
        write_video("b.h264", [cv2.resize(f, (480, 360)) for f in frames[4:]]),
    )
    Path("in.h264").write_bytes(b"".join(Path(part).read_bytes() for part in parts))
    rows = table("in.h264", annotate="out.mp4")
    assert column(rows, "face_id").tolist() == [0] * 8 and len(read_video("out.mp4")) == 8
    np.testing.assert_allclose(angles_of(rows), angles_of(clean), atol=1.5)
    np.testing.assert_allclose(column(rows, "x1"), column(clean, "x1") * np.repeat([1, 1.5], 4), atol=2.5)


@pytest.mark.parametrize(("name", "sound"), [("in.mp4", "aac"), ("in.mkv", "pcm_s16le")])
def test_the_annotated_video_keeps_timing_and_sound(name, sound):
    table(write_video(name, drifting(10), UNEVEN, sound=sound), annotate="out.mp4")
    frames = read_video("out.mp4")
    np.testing.assert_allclose([1000 * time for _, time in frames], UNEVEN, atol=1)
    assert (abs(frames[0][0].astype(int) - drifting(1)[0]).max(-1) > 80).sum() > 50
    with av.open("out.mp4") as file:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    assert len(samples) / 48000 == pytest.approx(0.56, abs=0.06)
    assert abs(np.fft.rfft(samples)).argmax() * 48000 / len(samples) == pytest.approx(440, abs=4)


def grainy(count):
    rng = np.random.default_rng(0)
    return [
        (frame + rng.normal(0, 4, frame.shape)).clip(0, 255).astype(np.uint8) for frame in drifting(count)
    ]


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.avi", "in.gif"])
@pytest.mark.parametrize("kept", [0.6, 0.85])
def test_a_truncated_video_gives_its_rows_a_message_and_a_failure(name, kept, caplog):
    options = {"movflags": "faststart"} if name == "in.mp4" else None
    path = Path(
        write_gif(name, grainy(30)) if name == "in.gif" else write_video(name, grainy(30), options=options)
    )
    assert len(table(path)) == 30
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert 8 < len(table(path, status=1, annotate="out.mp4")) == len(read_video("out.mp4")) < 30
    assert "damaged or cut short" in caplog.text


@pytest.mark.parametrize("smoothing", ["forward", "backward"])
def test_rows_go_on_after_damage_in_the_middle(smoothing, caplog):
    content = bytearray(Path(write_video("in.mp4", grainy(30), coding={"g": "5"})).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 20000] = bytes(20000)
    Path("in.mp4").write_bytes(content)
    rows = table("in.mp4", status=1, smoothing=smoothing)
    assert len(rows) > 20 and rows[-1]["time_s"] == "1.16" and "cut short at 0." in caplog.text


def interrupted(arguments, number, is_due):
    process = subprocess.Popen([*COMMAND, "estimate", *arguments])
    while process.poll() is None and not is_due():
        time.sleep(0.01)
    process.send_signal(number)
    return process.wait(60)


def lines_in(name):
    return Path(name).read_bytes().count(b"\n") if Path(name).exists() else 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends Unix's signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_a_signal_leaves_a_valid_table_and_a_playable_video(name):
    write_video("in.mp4", drifting(1) * 1000)
    arguments = ["in.mp4", "--output=out.csv", "--annotate=out.mp4", "--summary=summary.csv"]
    assert interrupted(arguments, getattr(signal, name), lambda: lines_in("out.csv") > 3) == 130
    assert 0 < len(angles_of(read_table("out.csv"))) == len(read_video("out.mp4")) < 1000
    assert read_table("summary.csv")[0]["status"] == "stopped"


def test_zero_makes_angles_relative_to_that_moment(caplog):
    def rolled(degrees):
        return cv2.warpAffine(
            scene((head(60), 100, 60)), cv2.getRotationMatrix2D((160, 120), -degrees, 1), (320, 240)
        )

    write_video("in.mp4", [rolled(2 * i) for i in range(11)])
    zeroed = angles_of(table("in.mp4", zero=0.2))
    np.testing.assert_allclose(zeroed[5], 0, atol=0.01)
    np.testing.assert_allclose(zeroed[[0, 10], 2], [-10, 10], atol=2)
    assert len(table("in.mp4", zero=9, status=1)) == 11 and "--zero=9" in caplog.text  # the old table


def test_openfaces_table_has_its_columns_units_and_failure_rows():
    write_video("in.mp4", [scene()] * 2 + drifting(10))
    ours = table("in.mp4", landmarks=True, fov=60)
    rows = table("in.mp4", format="openface", fov=60)
    header = Path("out.csv").read_text().splitlines()[0]
    assert header.startswith(
        "frame, face_id, timestamp, confidence, success, pose_Tx, pose_Ty, pose_Tz, pose_Rx, "
    )
    assert header.endswith("y_67") and len(rows[0]) == 11 + 136
    assert column(rows, "frame").tolist() == list(range(1, 13)) and column(rows, "success")[:2].tolist() == [
        0,
        0,
    ]
    radians = [float(rows[-1][f"pose_R{axis}"]) for axis in "xyz"]
    np.testing.assert_allclose(np.degrees(radians), angles_of(ours)[-1] * [-1, 1, 1], atol=0.04)
    for theirs, mine in (("pose_Tz", "z_mm"), ("x_8", "landmark_8_x"), ("y_8", "landmark_8_y")):
        assert float(rows[-1][theirs]) == pytest.approx(float(ours[-1][mine]), abs=0.06)


def test_openface_has_no_success_past_profile():
    faces = posed([0, 80, 100, -170])
    OpenFaceTable(file := io.StringIO()).write(Result("a", 0, 0.0, faces))
    assert pandas.read_csv(io.StringIO(file.getvalue()), skipinitialspace=True).success.tolist() == [
        1,
        1,
        0,
        0,
    ]


def sent_to_opentrack(count, **options):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(5)
        rows = table("in.mp4", udp=f"127.0.0.1:{listener.getsockname()[1]}", **options)
        return rows, np.array([struct.unpack("<6d", listener.recv(100)) for _ in range(count)])


def test_opentrack_gets_the_necks_pose_for_each_frame():
    write_video("in.mp4", drifting(5))
    rows, received = sent_to_opentrack(5)
    pose = Rotation.from_euler("XYZ", angles_of(rows) * [-1, 1, 1], degrees=True)
    pivot = np.stack([column(rows, f"{axis}_mm") for axis in "xyz"], -1) + pose.apply([0, 0, 100])
    np.testing.assert_allclose(received[:, :3], pivot * [0.1, -0.1, 0.1], atol=1e-3)
    np.testing.assert_allclose(received[:, 3:], pose.as_euler("YXZ", degrees=True) * [1, -1, 1], atol=0.01)
    _, centred = sent_to_opentrack(4, zero=0.04)
    np.testing.assert_allclose(centred[0], 0, atol=1e-3)
    assert np.linalg.norm(centred[-1, :3]) == pytest.approx(
        np.linalg.norm(pivot[-1] - pivot[1]) / 10, abs=0.01
    )
    with pytest.raises(ValueError, match="HOST:PORT"):
        run(["in.mp4"], Options(udp="4242"))


def test_a_pure_turn_about_the_neck_moves_nothing_in_opentrack():
    faces = posed([10, 40])
    faces = dataclasses.replace(faces, position_mm=[50, 0, 700] - 100 * faces.rotation[..., 2])
    turned = Centre(faces[:1]).relative(Result("a", 1, 0.1, faces[1:]))
    np.testing.assert_allclose(struct.unpack("<6d", udp.datagram(faces[1])), [5, 0, 70, 40, 0, 0], atol=1e-3)
    centred = struct.unpack("<6d", udp.datagram(turned.faces[0], turned.origins[0]))
    np.testing.assert_allclose(centred, [0, 0, 0, 30, 0, 0], atol=1e-3)


@pytest.mark.parametrize(
    ("sizes", "scores", "followed", "chosen"),
    [
        ([100, 90], [0.55, 0.99], None, 1),  # a doubtful face is a little larger
        ([30, 100], [1.0, 0.7], 0, 1),  # a poster was in view before the user
        ([100, 90], [0.99, 0.9], 1, 1),
        ([90, 100], [0.99, 0.9], None, 1),
    ],
)
def test_opentrack_follows_the_surest_large_face(sizes, scores, followed, chosen):
    faces = dataclasses.replace(posed([0, 0]), box=np.outer(sizes, [0.0, 0, 1, 1]), score=np.array(scores))
    assert udp.choose(faces, followed) == chosen


def test_tags_that_are_not_utf_8_do_no_harm(tmp_path):
    path = Path(write_video(tmp_path / "old.avi", drifting(2), codec="mpeg4"))
    content = path.read_bytes()
    assert b"Lavf" in content  # the encoder's tag
    path.write_bytes(content.replace(b"Lavf", "Café".encode("latin-1")))
    with contextlib.closing(video.Video(path)) as clip:
        assert len(list(clip)) == 2
