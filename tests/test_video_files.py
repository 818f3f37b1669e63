"""Videos are read, and written again, as a player shows them. No net runs here."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from samples import astronaut, read_video, write_video
from test_photo_command import in_scratch  # noqa: F401

from hpe_jax.media.clips import open_clip
from hpe_jax.media.video import Video
from hpe_jax.media.video_writer import VideoWriter

B_FRAMES = {"bf": "3", "g": "10"}


def panning(count):
    return [astronaut()[60:124, 100 + 2 * i : 196 + 2 * i] for i in range(count)]


def read(path, threads=1):
    """The frames' times, and the fault that follows them."""
    times = []
    try:
        with contextlib.closing(Video(Path(path))) as video:
            video.stream.codec_context.thread_count = threads
            times.extend(frame.time_s for frame in video)
    except ValueError as error:
        return times, str(error)
    return times, None


def rewrite(source, target):
    with (
        open_clip(Path(source)) as clip,
        contextlib.closing(VideoWriter(Path(target), clip, Path(source))) as writer,
    ):
        for frame in clip:
            writer.write(frame, frame.rgb())
        writer.finish_sound()


def remuxed(source, target, retime=lambda ticks: ticks):
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in filter(lambda packet: packet.size, old.demux(video=0)):
            packet.pts = packet.dts = retime(packet.pts)
            packet.stream = stream
            new.mux(packet)
    return target


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv", "a.h264", "a.avi", "a.asf"])
def test_b_frames_keep_their_times(name):
    def in_frames(stream):
        stream.time_base = stream.codec_context.time_base = 1 / stream.codec_context.framerate

    times, fault = read(write_video(name, panning(30), coding=B_FRAMES, prepare=in_frames))
    np.testing.assert_allclose(times, np.arange(30) / 25, atol=1e-6)
    assert not fault


def test_a_repeated_timestamp_delays_no_later_frame():
    write_video("a.mkv", panning(6))
    path = remuxed("a.mkv", "b.mkv", lambda milliseconds: 80 if milliseconds == 120 else milliseconds)
    assert read(path) == (pytest.approx([0, 0.04, 0.08, 0.08, 0.16, 0.2]), None)
    for target in ("out.mp4", "out.mkv"):
        rewrite(path, target)
        np.testing.assert_allclose([time for _, time in read_video(target)], read(path)[0], atol=1e-3)


@pytest.mark.parametrize("second_start_ms", [0, 60_000])
@pytest.mark.parametrize("sound", [None, "aac"])
def test_time_runs_on_through_joined_streams(sound, second_start_ms):
    first = Path(write_video("a.ts", panning(25), coding=B_FRAMES, sound=sound))
    later = {"output_ts_offset": f"{second_start_ms}ms"}
    second = Path(write_video("b.ts", panning(25), coding=B_FRAMES, sound=sound, options=later))
    Path("joined.ts").write_bytes(first.read_bytes() + second.read_bytes() + first.read_bytes())
    times, fault = read("joined.ts")
    np.testing.assert_allclose(times, np.arange(75) / 25, atol=0.15 if sound else 1e-6)
    assert not fault
    rewrite("joined.ts", "out.mp4")
    with av.open("out.mp4") as file:
        assert [float(s.duration * s.time_base) for s in file.streams] == pytest.approx(
            [3] * (1 + bool(sound)), abs=0.2
        )


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_every_display_matrix(turns, mirrored):
    stored = panning(1)[0]
    write_video(
        "a.mp4", [stored], prepare=lambda stream: stream.set_display_rotation(90 * turns, hflip=mirrored)
    )
    shown = np.rot90(stored, turns)[:, :: -1 if mirrored else 1]
    with open_clip(Path("a.mp4")) as clip:
        (frame,) = clip
    assert frame.size == shown.shape[1::-1] and abs(frame.rgb().astype(int) - shown).mean() < 4
    assert np.corrcoef(frame.luma().ravel(), shown[..., 1].ravel())[0, 1] > 0.98
    if shutil.which("ffmpeg"):
        subprocess.run(["ffmpeg", "-v", "error", "-i", "a.mp4", "ffmpeg.png"], check=True)
        assert abs(frame.rgb().astype(int) - Image.open("ffmpeg.png")).mean() < 2


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_damage_in_the_middle_loses_only_the_frames_near_it(name, threads):
    options = {"cluster_time_limit": "300"} if name == "a.mkv" else None
    path = Path(write_video(name, panning(75), coding=B_FRAMES, options=options))
    with av.open(name) as file:
        start = next(packet.pos for index, packet in enumerate(file.demux(video=0)) if index == 40)
    content = path.read_bytes()
    path.write_bytes(content[: start + 188] + bytes(3008) + content[start + 188 + 3008 :])
    times, fault = read(name, threads)
    assert len(times) >= 55 and times[-1] == pytest.approx(2.96)
    assert float(fault.partition(" at ")[2].split()[0]) == pytest.approx(1.6, abs=0.5)


@pytest.mark.parametrize("threads", [1, 8])
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.mkv", {"live": "1"}), ("a.flv", {})],
)
def test_a_cut_in_the_last_frame_is_reported(name, options, threads):
    path = Path(write_video(name, panning(60), options=options))
    with av.open(name) as file:
        last = [packet for packet in file.demux(video=0) if packet.size][-1]
    path.write_bytes(path.read_bytes()[: last.pos + last.size - 4])
    for _ in range(2):  # FFmpeg's log would leave out a repeat
        times, fault = read(name, threads)
        assert len(times) == 59 and "cut short at 2.3" in fault
    assert av.logging.get_level() is None


def test_a_broadcast_joined_between_key_frames_is_not_damaged():
    content = Path(write_video("a.ts", panning(30), coding={"g": "10"})).read_bytes()
    with av.open("a.ts") as file:
        start = [packet.pos for packet in file.demux(video=0)][4]
    Path("late.ts").write_bytes(content[start:])
    assert read("late.ts") == (pytest.approx(np.arange(20) / 25), None)


@pytest.mark.parametrize("kind", ["WEBP", "PNG", "AVIF"])
def test_every_frame_of_an_animation_is_read_at_its_time(kind):
    first, *rest = map(Image.fromarray, frames := panning(30)[::10])
    first.save("a.dat", kind, save_all=True, append_images=rest, duration=[40, 200, 80], quality=90)
    with open_clip(Path("a.dat")) as clip:
        read_frames = list(clip)
    assert [frame.time_s for frame in read_frames] == pytest.approx([0, 0.04, 0.24])
    assert abs(np.array([frame.rgb() for frame in read_frames], int) - frames).mean() < 5


@pytest.mark.parametrize(
    ("tags", "pixels"),
    [
        ((1, 1, 1, 1), "yuv420p"),
        ((9, 9, 18, 1), "yuv420p10le"),
        ((9, 9, 16, 1), "yuv420p10le"),
        ((6, 6, 6, 2), "yuv420p"),
    ],
    ids=["HD", "HLG", "PQ", "full range"],
)
def test_annotation_keeps_the_colour_tags_and_the_colours(tags, pixels):
    names = ("colorspace", "color_primaries", "color_trc", "color_range")

    def tag(stream):
        for name, value in zip(names, tags, strict=True):
            setattr(stream.codec_context, name, value)

    bars = np.repeat(np.array([[[200, 50, 50], [50, 190, 50], [50, 50, 200]]] * 32, np.uint8), 32, 1)
    rewrite(write_video("in.mp4", [bars] * 2, pixels=pixels, prepare=tag), "out.mp4")
    with av.open("in.mp4") as old, av.open("out.mp4") as new:
        before, after = next(old.decode(video=0)), next(new.decode(video=0))
    assert tuple(getattr(after, name) for name in names) == tags
    coded = [
        frame.reformat(format="yuv444p").to_ndarray()[:, 16, 16::32].astype(int) for frame in (before, after)
    ]
    np.testing.assert_allclose(*coded, atol=3)


@pytest.mark.parametrize("target", ["out.mp4", "out.mov", "out.mkv"])
def test_an_annotated_video_plays_before_it_is_closed(target):
    source = Path(write_video("in.mp4", panning(150), sound="aac"))
    with open_clip(source) as clip, contextlib.closing(VideoWriter(Path(target), clip, source)) as writer:
        for frame in clip:
            writer.write(frame, frame.rgb())
        shutil.copy(target, killed := f"killed-{target}")  # what SIGKILL would leave
    assert len(read_video(killed)) >= 75 and len(read_video(target)) == 150


@pytest.mark.parametrize(
    ("name", "count", "is_damaged"),
    [("b-frames.avi", 96, False), ("joined.ts", 96, False), ("lost-packet.ts", 96, True)],
)
def test_files_from_ffmpegs_own_command(data, name, count, is_damaged):
    times, fault = read(data / "faults" / name)
    assert times == pytest.approx(np.arange(count) / 24) and bool(fault) == is_damaged
