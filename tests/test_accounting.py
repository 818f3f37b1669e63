"""Every frame accounted for: absences, rates, summaries, plots, and batches that are interrupted."""

import io
import json
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pandas
import pytest
from PIL import Image
from samples import PHOTO, drifting, head, posed, read_table, read_video, scene, write_video
from scipy import stats
from test_photo_command import in_scratch, table  # noqa: F401
from test_video_command import interrupted, lines_in

from hpe_jax.commands.estimate import run
from hpe_jax.commands.options import Options
from hpe_jax.media import summary, timeline
from hpe_jax.media.results import Result
from hpe_jax.media.tables import Layout, Table

# Person 0 turns through 180° at 50° a second, and leaves. Person 3 comes, goes and comes back.
TIMES = [0, 0.1, 0.2, 0.4, 0.5, 0.6]
SCENE = [posed([]), posed([170]), posed([175, 20], [0, 3]), posed([-175]), posed([]), posed([30], [3])]
RESULTS = [Result("=a.mp4", i, TIMES[i], faces, 0.1) for i, faces in enumerate(SCENE)]


def written(**layout):
    sink = Table(file := io.StringIO(), Layout(json_lines=True, **layout))
    for result in RESULTS:
        sink.write(result)
    return [json.loads(line) for line in file.getvalue().splitlines()]


def test_absent_people_and_empty_frames_get_empty_rows():
    rows = written(absent=True, landmarks=True)
    assert [(row["frame"], row["face_id"], row["score"] is not None) for row in rows] == [
        (0, None, False), (1, 0, True), (2, 0, True), (2, 3, True), (3, 0, True), (3, 3, False),
        (4, 0, False), (4, 3, False), (5, 0, False), (5, 3, True),
    ]  # fmt: skip
    assert [row["face_id"] for row in written(absent=True, people=2) if row["frame"] == 0] == [0, 1]


def test_rates_follow_the_real_times_and_do_not_span_an_absence():
    rows = written(rates=True)
    for name in ("azimuth_deg_s", "speed_deg_s"):
        assert [row[name] for row in rows] == pytest.approx([None, 50, None, 50, None], abs=0.01)


def test_the_summary_has_circular_statistics_and_the_time_in_view():
    sink = summary.Summary("=a.mp4")
    for result in RESULTS:
        sink.write(result)
    sink.finish(file := io.StringIO(), "ok", "")
    rows = pandas.read_csv(io.StringIO(file.getvalue()), names=summary.COLUMNS)
    assert rows.source.tolist() == ["./=a.mp4"] * 2 and rows.face_id.tolist() == [0, 3]
    assert rows.in_view_s.tolist() == [0.4, 0.3] and rows.duration_s[0] == 0.7
    azimuths, circle = [170, 175, -175], {"low": -180, "high": 180}
    assert rows.azimuth_mean_deg[0] == pytest.approx(stats.circmean(azimuths, **circle), abs=0.01)
    assert rows.azimuth_sd_deg[0] == pytest.approx(stats.circstd(azimuths, **circle), abs=0.01)
    assert rows.rms_speed_deg_s[0] == pytest.approx(50, abs=0.01) and np.isnan(rows.rms_speed_deg_s[1])


def test_a_plot_spans_the_video_and_keeps_its_gaps_in_flat_memory(monkeypatch):
    monkeypatch.setattr(timeline, "_MAX_FRAMES", 50)
    plot, present, absent = timeline.Timeline(Path("a.png"), "$\\a$ 写真\udcff"), posed([10]), posed([])
    for frame in range(1000):
        plot.write(
            Result("a", frame, frame / 10, present if 200 <= frame < 700 and frame != 401 else absent, 0.1)
        )
    figure = plot.figure()
    x, y = figure.axes[0].lines[0].get_data()
    assert figure.axes[0].get_xlim() == pytest.approx((0, 100)) and figure.get_suptitle().startswith("$\\a$")
    assert len(x) < 50 and np.isnan(y).sum() == 1 and np.nanmax(abs(y - 10)) < 1e-3
    plot.close()


def test_flags_choose_the_faces_in_photos_and_videos():
    pair = scene((head(70), 10, 40), (head(40), 200, 80))
    Image.fromarray(pair).save("a.png")
    inputs = "a.png", write_video("a.mp4", [pair])
    assert len(table(*inputs, find="heads")) == 4 and len(table(*inputs, max_faces=1)) == 2
    assert [float(row["x1"]) < 160 for row in table(*inputs, min_size=55)] == [True, True]
    assert [row["face_id"] for row in table("a.mp4", people=3, absent=True)] == ["0", "1", "2"]
    with pytest.raises(ValueError, match="--people"):
        Options(people=0)


def test_the_command_lists_every_source(caplog):
    write_video("empty.mp4", [scene()] * 2)
    write_video("talk.mp4", drifting(3))
    Path("bad.mp4").write_text("not a video")
    rows = table(
        "bad.mp4", "empty.mp4", "talk.mp4", PHOTO, absent=True, rates=True, summary="s.csv", status=1
    )
    assert [row["face_id"] for row in rows] == ["", "", "0", "0", "0", "0"]
    assert [bool(row["speed_deg_s"]) for row in rows] == [False, False, False, True, True, False]
    listed = read_table("s.csv")
    assert [(row["status"], row["frames"], row["in_view_s"]) for row in listed] == [
        ("failed", "0", ""), ("no face", "2", ""), ("ok", "3", "0.12"), ("ok", "1", "0.0"),
    ]  # fmt: skip
    assert "not a photo or a video" in listed[0]["message"] and "empty.mp4: no face found" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGKILL")
def test_a_killed_batch_resumes_to_the_table_of_an_uninterrupted_one():
    Path("in").mkdir()
    Path("in/a.jpg").write_text("not a photo")
    shutil.copy(PHOTO, "in/b.jpg")
    write_video("in/c.mp4", drifting(1) * 250)
    shutil.copy(PHOTO, "in/d.jpg")
    assert run(["in"], Options(output="whole.csv", summary="whole-summary.csv")) == 1
    flags = {"output": "out.csv", "summary": "summary.csv", "annotate": "drawn"}
    arguments = ["in", *(f"--{name}={value}" for name, value in flags.items())]
    assert interrupted(arguments, signal.SIGKILL, lambda: lines_in("out.csv") > 20) == -signal.SIGKILL
    assert lines_in("out.csv") < 250

    Path("drawn/b.jpg.pose.jpg").write_text("finished, so not written again")
    for _ in range(2):
        assert run(["in"], Options(resume=True, **flags)) == 1
        assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()
        assert Path("summary.csv").read_bytes() == Path("whole-summary.csv").read_bytes()
    assert Path("drawn/b.jpg.pose.jpg").read_text().startswith("finished")
    assert len(read_video("drawn/c.mp4.pose.mp4")) == 250 and not Path(".whole.csv.progress").exists()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda: None, {"rates": True}, "another --rates"),
        (lambda: Path("a.jpg").rename("c.jpg"), {}, "inputs are not those"),
        (lambda: Path("out.csv").write_text("my own notes" * 99), {}, "has changed"),
        (lambda: Path(".out.csv.progress").write_text("[1]\n"), {}, "damaged"),
        (lambda: Path(".out.csv.progress").unlink(), {}, "no run was interrupted"),
    ],
)
def test_resuming_refuses_to_mix_two_runs(change, options, message):
    shutil.copy(PHOTO, "a.jpg")
    assert run(["."], Options(output="out.csv", resume=True)) == 0
    change()
    before = Path("out.csv").read_bytes()
    with pytest.raises(ValueError, match=message):
        run(["."], Options(output="out.csv", resume=True, **options))
    assert Path("out.csv").read_bytes() == before


@pytest.mark.parametrize(
    "options", [{"summary": "s.csv", "annotate": "a.mp4", "plot": "a.png"}, {"format": "openface"}]
)
def test_overwriting_keeps_the_old_outputs_when_nothing_is_read(options):
    content = Path(write_video("in.mp4", drifting(2), options={"movflags": "faststart"})).read_bytes()
    Path("in.mp4").write_bytes(content[: content.index(b"mdat") + 900])
    names = ["out.csv", "s.csv", "a.mp4", "a.png"]
    for name in names:
        Path(name).write_text("precious")
    table("in.mp4", status=1, **options)
    assert [Path(name).read_text() for name in names] == ["precious"] * 4


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (["a.mp4"], {"output": "t.csv", "summary": "sub/../t.csv"}),
        (["a.mp4"], {"output": "out", "annotate": "out"}),
        (["a.mp4", "./a.mp4"], {"plot": "out"}),
    ],
)
def test_two_outputs_with_one_name_are_refused(inputs, options):
    write_video("a.mp4", drifting(1))
    with pytest.raises(ValueError, match="Two outputs"):
        run(inputs, Options(overwrite=True, **options))
    assert [path.name for path in Path().iterdir()] == ["a.mp4"]


def test_a_name_too_long_to_annotate_fails_alone(caplog):
    names = [shutil.copy(PHOTO, "a" * 250 + ".jpg"), write_video("b" * 250 + ".mp4", drifting(1))]
    assert [
        row["source"] for row in table(*names, shutil.copy(PHOTO, "c.jpg"), annotate="out", status=1)
    ] == ["c.jpg"]
    assert caplog.text.count("too long") == 2 and Path("out/c.jpg.pose.jpg").exists()
