"""Photos and folders as people really have them."""

import io
import os
import shutil
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageCms
from samples import PHOTO, angles, angles_of, drifting, scene, write_video
from test_photo_command import in_scratch, table  # noqa: F401

from hpe_jax import estimate
from hpe_jax.commands.sources import find_sources
from hpe_jax.photos import read_photo

# For each EXIF orientation, how the upright picture is stored.
STORED = {
    1: lambda a: a, 2: np.fliplr, 3: lambda a: np.rot90(a, 2), 4: np.flipud, 5: lambda a: a.swapaxes(0, 1),
    6: np.rot90, 7: lambda a: np.rot90(a, 2).swapaxes(0, 1), 8: lambda a: np.rot90(a, -1),
}  # fmt: skip


def assert_clean(rows, photo, count):
    clean = estimate(photo)
    assert len(rows) == count and abs(angles_of(rows) - angles(clean)).max() < 1
    assert (
        abs([[float(row[name]) for name in ("x0", "y0", "x1", "y1")] for row in rows] - clean.box).max() < 2
    )


@pytest.mark.parametrize("suffix", ["JPG", "png", "webp", "tiff", "heic", "avif"])
def test_every_orientation_gives_the_picture_as_a_viewer_shows_it(photo, suffix):
    photo = photo[:256, :320]
    for orientation, store in STORED.items():
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(store(photo)).save(
            f"{orientation}.{suffix}", exif=exif.tobytes(), **{"quality": 95} if suffix != "tiff" else {}
        )
    assert_clean(table("."), photo, 8)


def test_every_kind_of_pixel_gives_the_same_pose(photo):
    image, grey = Image.fromarray(photo), np.asarray(Image.fromarray(photo).convert("L"), np.uint16)
    image.convert("CMYK").save("print.jpg", quality=95)
    image.save("progressive.jpg", quality=95, progressive=True)
    image.save("plain.BMP")
    for mode in ("RGBA", "LA", "L"):
        image.convert(mode).save(f"{mode}.png")
    for name in ("palette.png", "still.gif"):
        image.convert("P", palette=Image.Palette.ADAPTIVE).save(name)
    Image.fromarray(grey * 257).save("16 bits.png")
    Image.fromarray(grey * 16).save("12 bits.tif")
    Image.fromarray(grey / np.float32(255)).save("float.tif")
    cv2.imwrite("48 bits.png", photo[..., ::-1].astype(np.uint16) * 257)
    assert_clean(table("."), photo, 12)


def test_a_face_in_a_transparent_part_is_not_reported(photo):
    alpha = np.full((512, 1024, 1), 255, np.uint8)
    alpha[:, 512:] = 0
    Image.fromarray(np.dstack([np.tile(photo, (1, 2, 1)), alpha])).save("cut-out.png")
    assert_clean(table("cut-out.png"), photo, 1)


def test_files_are_told_by_what_they_hold(photo):
    for name, kind in (
        ("a.png", "JPEG"),
        ("b.mp4", "PNG"),
        ("c", "JPEG"),
        ("d.dat", "WEBP"),
        ("e.gif", "HEIF"),
    ):
        Image.fromarray(photo).save(name, kind, quality=95)
    assert_clean(table("."), photo, 5)
    Path(write_video("clip.mp4", drifting(3))).rename("clip.jpg")
    assert [row["frame"] for row in table("clip.jpg")] == ["0", "1", "2"]


def test_a_messy_folder_gives_its_photos_in_order_under_their_own_names():
    names = [
        "in/a b,c.jpg",
        "in/b/é ü.jpg",
        "in/b/Дом/写真.JPEG",
        'in/c;=1+"1".jpg',
        "in/http:/host/%d.jpg",
        "in/z\r\n.jpg",
    ]
    for name in reversed(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PHOTO, name)
    for litter in (".DS_Store", "._a.jpg", "Thumbs.db", "desktop.ini", "b/BMW notes.txt", "b/a.xmp"):
        Path("in", litter).write_text("BM is how a bitmap begins")
    os.mkfifo("in/pipe.jpg")
    Path("in/loop").symlink_to(Path("in").absolute())
    assert [row["source"] for row in table("in")] == names
    assert '"in/c;=' in Path("out.csv").read_text()


def test_each_faulty_input_is_named_and_the_rest_still_run(caplog):
    Path("bare").mkdir()
    Path("empty.jpg").touch()
    Path("notes.txt").write_text("FFmpeg would show this as a video.\n" * 99)
    Path("link.png").symlink_to("nowhere")
    Path("list.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nhttp://127.0.0.1:1/a.ts\n#EXT-X-ENDLIST\n"
    )
    for kind in ("HEIF", "AVIF", "WEBP", "PNG", "TIFF", "GIF"):
        Image.open(PHOTO).save(file := io.BytesIO(), kind)
        Path(f"cut.{kind}").write_bytes(file.getvalue()[: file.tell() // 2])
    faulty = [*sorted(map(str, Path().iterdir())), "absent.jpg"]
    assert len(table(*faulty, PHOTO, status=1)) == 1
    assert all(f"{name}: " in caplog.text for name in faulty) and "12 of 13 files failed" in caplog.text


def test_a_photo_past_the_limit_is_refused_from_its_header():
    Image.new("L", (1, 1)).save(file := io.BytesIO(), "PNG")
    content = bytearray(file.getvalue())
    content[16:24] = struct.pack(">II", 60_000, 60_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(ValueError, match=r"over the limit of [\d,]+ pixels"):
        read_photo(io.BytesIO(content))


def test_a_pillow_image_is_turned_upright_and_left_as_it_is(photo):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(STORED[6](photo[:100])).save("phone.png", exif=exif.tobytes())
    with Image.open("phone.png") as opened:
        assert np.array_equal(read_photo(opened), photo[:100]) and opened.size == (100, 512)


def test_every_page_of_a_tiff_is_read_and_annotated(photo):
    pages = [Image.fromarray(page) for page in (photo, scene(), photo[:300, 100:], photo[::4, ::4])]
    pages[3].encoderinfo = {"tiffinfo": {254: 1}}  # a thumbnail is no page
    pages[0].save("pages.tif", save_all=True, append_images=pages[1:])
    rows = table("pages.tif", annotate="out")
    assert [row["frame"] for row in rows] == ["0", "2"]
    assert float(rows[0]["x0"]) - float(rows[1]["x0"]) == pytest.approx(100, abs=3)
    with Image.open("out/pages.tif.pose.tif") as drawn:
        drawn.seek(1)
        assert drawn.n_frames == 3 and np.array_equal(drawn, scene())


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_an_annotated_photo_keeps_its_colour_profile(photo, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(photo).save("in.jpg", icc_profile=profile)
    table("in.jpg", annotate=f"out.{suffix}")
    assert Image.open(f"out.{suffix}").info["icc_profile"] == profile


def test_a_folder_gives_every_video_and_counts_the_rest(caplog):
    Path("in").mkdir()
    videos = {
        "a.mod": ("mpg", "mpeg4"), "b.264": ("h264", "libx264"), "c.hevc": ("hevc", "libx265"),
        "d.y4m": ("y4m", "rawvideo"), "e.asf": ("asf", "wmv2"), "f": ("mp4", "libx264"),
    }  # fmt: skip
    for name, (suffix, codec) in videos.items():
        Path(write_video(f"clip.{suffix}", [scene()] * 12, codec=codec)).rename(f"in/{name}")
    Path("in/notes.nfo").write_text("FFmpeg would show this as a video.\n" * 99)
    Path("in/list.txt").write_text("ffconcat version 1.0\nfile e.asf\n")
    Path("in/drawing.svg").write_text('<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>')
    Path("in/.hidden.mp4").touch()
    assert [source.name for source in find_sources(["in"])] == [f"in/{name}" for name in videos]
    assert caplog.messages == ["in: passed over 3 holding no photo or video, 1 hidden."]
