import dataclasses

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pytest
from PIL import ExifTags, Image
from samples import FACE_BOX, angles, head, scene
from scipy.spatial.transform import Rotation

from hpe_jax.estimation import detect, tiles
from hpe_jax.geometry import boxes, rotations
from jax_hpe import Camera, estimate

BOXES = FACE_BOX[None]


def test_the_bundled_photo_has_one_nearly_frontal_face(photo):
    faces = estimate(photo)
    assert len(faces) == 1 and faces.valid.all() and faces.score[0] > 0.9
    assert boxes.iou(faces.box[0], FACE_BOX) > 0.85 and abs(angles(faces)).max() < 15
    np.testing.assert_allclose(faces.box, boxes.around(faces.landmarks))
    np.testing.assert_allclose(rotations.from_angles(angles(faces)), faces.rotation, atol=1e-4)
    assert 0 < faces.error_deg[0] < 6 and np.isnan(faces.position_mm).all()


@pytest.mark.parametrize("turn", [-40, 25])
def test_turning_the_photo_clockwise_adds_roll(photo, turn):
    turned = cv2.warpAffine(photo, cv2.getRotationMatrix2D((225, 130), -turn, 1), (512, 512))
    expected = rotations.turn(estimate(photo).rotation[0], np.float32(turn))
    assert rotations.geodesic_angle(estimate(turned).rotation[0], expected) < 4


def test_mirroring_negates_yaw_and_roll_exactly_for_the_accurate_model(photo):
    mirrored = estimate(photo[:, ::-1], boxes=[[511 - 274, 84, 511 - 177, 177]], model="accurate")
    np.testing.assert_allclose(
        angles(mirrored) * [1, -1, -1], angles(estimate(photo, boxes=BOXES, model="accurate")), atol=0.05
    )


@pytest.mark.parametrize(
    ("size", "shape"), [(24, (240, 320)), (24, (60, 3000)), (50, (1300, 900)), (600, (1200, 1200))]
)
def test_faces_of_any_size_are_found_in_photos_of_any_shape(size, shape):
    x, y = (shape[1] - 2 * size) * 2 // 3, (shape[0] - 2 * size) // 2
    faces = estimate(scene((head(size), x, y), size=shape))
    assert len(faces) == 1
    assert boxes.iou(faces.box[0], (FACE_BOX - [125, 25] * 2) * size / 100 + [x, y] * 2) > 0.7


def test_a_face_that_fills_the_frame_is_found(photo):
    assert len(estimate(cv2.resize(photo[78:184, 172:278], (640, 640)))) == 1


def test_a_crowd_of_hundreds_is_found_once_each():
    faces = estimate(np.tile(head(33), (15, 20, 1)))
    assert len(faces) == len({tuple(cell) for cell in (boxes.centre(faces.box) // 66).tolist()}) == 300


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (240, 320)])
def test_a_photo_without_a_face_gives_an_empty_result(shape):
    faces = estimate(
        np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8), camera=Camera(9, 9, 0, 0)
    )
    assert len(faces) == 0 and faces.landmarks.shape == (0, 68, 3) and "valid=0" in repr(faces)


def test_a_batch_is_padded_to_its_largest_count_or_cut_to_max_faces():
    images = np.stack([scene(), scene((head(50), 10, 50), (head(60), 170, 60))])
    faces = estimate(images)
    assert faces.valid.tolist() == [[False, False], [True, True]]
    np.testing.assert_array_equal(estimate(images, max_faces=1).box[1], faces.box[1, :1])
    assert estimate(images[1], max_faces=4).valid.tolist() == [True, True, False, False]


def test_detection_under_jit_and_vmap_matches_outside():
    images = np.stack([scene((head(70), 90, 40)), scene((head(40), 10, 50), (head(60), 170, 60))])
    lens = Camera.from_fov(60, 320, 240)
    outside = estimate(images, max_faces=3, camera=lens)
    inside = jax.jit(jax.vmap(lambda image, lens: estimate(image, max_faces=3, camera=lens), (0, None)))(
        images, lens
    )
    np.testing.assert_array_equal(inside.valid, outside.valid)
    np.testing.assert_allclose(angles(inside), angles(outside), atol=0.05)
    np.testing.assert_allclose(inside.position_mm, outside.position_mm, atol=0.5)


def test_boxes_under_jit_match_outside_and_padding_is_marked(photo):
    given = np.array(
        [FACE_BOX, [0, 0, 0, 0], [np.nan] * 4, [900, 0, 990, 90], FACE_BOX + 5, [-20, -30, 480, 470]]
    )
    outside, inside = estimate(photo, boxes=given), jax.jit(lambda i, b: estimate(i, boxes=b))(photo, given)
    assert outside.valid.tolist() == inside.valid.tolist() == [True, False, False, False, True, True]
    np.testing.assert_allclose(angles(inside), angles(outside), atol=0.05)


def test_a_concrete_image_works_inside_a_trace(photo):
    assert jax.jit(lambda x: x + estimate(photo).yaw[0])(0.0) == pytest.approx(estimate(photo).yaw[0])


def test_the_gradient_matches_finite_differences(photo):
    image = photo[:256, 100:356].astype(np.float32)
    yaw = jax.jit(jax.value_and_grad(lambda x: estimate(x, boxes=BOXES - [100, 0] * 2).yaw[0]))
    gradient = yaw(image)[1]
    step = 0.05 * jnp.sign(gradient)
    assert (yaw(image + step)[0] - yaw(image - step)[0]) / 2 == pytest.approx(
        float((gradient * step).sum()), rel=0.1
    )
    assert abs(gradient).sum() > 0


def test_bytes_and_floats_give_the_same_angles(photo):
    photo = cv2.resize(photo, (1100, 1100))  # a large face, which is read from a coarse level
    expected = angles(estimate(photo))
    for dtype in (np.float16, np.float32, np.float64, np.uint16):
        np.testing.assert_allclose(angles(estimate(photo.astype(dtype))), expected, atol=1e-4)


def test_any_range_of_values_gives_the_same_faces_inside_and_outside_jit():
    image = scene((head(70), 200, 110), (head(40), 0, 0))[:230]  # both reach the edge
    expected, traced = estimate(image, max_faces=3), jax.jit(lambda x: estimate(x, max_faces=3))
    assert expected.valid.sum() == 2
    for scaled in (image / 255, image / 127.5 - 1, image * np.uint16(257), image * 1e-3 + 5):
        for faces in (estimate(scaled, max_faces=3), traced(scaled.astype(np.float32))):
            np.testing.assert_array_equal(faces.valid, expected.valid)
            np.testing.assert_allclose(angles(faces), angles(expected), atol=0.05)


def test_paths_pillow_images_and_lists_are_read_as_a_viewer_shows_them(photo, tmp_path):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6  # a phone held upright
    Image.fromarray(np.rot90(photo)).save(path := tmp_path / "phone.png", exif=tags)
    with Image.open(path) as opened:
        found = estimate([path, str(path), opened, photo[:300], scene()])
    assert [len(faces) for faces in found] == [1, 1, 1, 1, 0]
    for faces in found[:3]:
        np.testing.assert_array_equal(angles(faces), angles(estimate(photo)))
    given = estimate([path, photo[:300], photo], boxes=[FACE_BOX, [np.zeros(4), FACE_BOX], []])
    assert [faces.valid.tolist() for faces in given] == [[True], [False, True], []]
    np.testing.assert_allclose(angles(given[1])[1:], angles(estimate(photo, boxes=FACE_BOX)), atol=0.02)
    with pytest.raises(FileNotFoundError):
        estimate(tmp_path / "absent.jpg")


def test_min_size_leaves_out_small_faces_or_looks_closer():
    image = scene((head(16), 10, 50), (head(40), 60, 50), (head(70), 170, 60))
    assert [len(estimate(image, min_size=size)) for size in (12, 30, 55)] == [3, 2, 1]


def test_nothing_compiles_after_the_first_result(photo, caplog):
    estimate(photo, boxes=BOXES)
    with jax.log_compiles():
        for count, shape in enumerate([(90, 90), (240, 700), (700, 240), (1300, 1500)]):
            estimate(cv2.resize(photo, shape), find="heads")
            estimate(photo, boxes=np.tile(BOXES, (5 * count + 2, 1)))
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x)(1)
    assert "Compiling" in caplog.text


def test_the_table_has_a_row_for_each_valid_face():
    images = np.stack([scene((head(60), 100, 60)), scene((head(50), 10, 50), (head(60), 170, 60))])
    faces = estimate(images, max_faces=3)
    table = pandas.DataFrame(faces.to_dict())
    assert table[["image", "face_id"]].to_numpy().tolist() == [[0, 0], [1, 0], [1, 1]]
    direction = Rotation.from_quat(faces.quaternion[faces.valid]).as_euler("YXZ", degrees=True) * [1, -1, 1]
    np.testing.assert_allclose(table[["azimuth_deg", "elevation_deg", "tilt_deg"]], direction, atol=1e-3)
    np.testing.assert_allclose(
        np.stack([faces.azimuth, faces.elevation, faces.tilt], -1)[faces.valid], direction, atol=1e-3
    )


@pytest.mark.parametrize("count", [0, 3, 21, 45])
def test_any_number_of_boxes_gives_what_each_gives_alone(photo, count):
    given = FACE_BOX + np.random.default_rng(0).normal(0, 4, (count, 4))
    alone = np.reshape([angles(estimate(photo, boxes=box[None])) for box in given], (count, 3))
    np.testing.assert_allclose(angles(estimate(photo, boxes=given)), alone, atol=0.02)


def test_a_camera_places_the_head_and_turns_it_into_its_frame(photo):
    ahead, aside = (estimate(photo, camera=Camera(800, 800, cx, 130))[0] for cx in (225, -75))
    assert 650 < ahead.position_mm[2] < 1500 and abs(ahead.position_mm[:2]).max() < 30
    assert aside.yaw - ahead.yaw == pytest.approx(np.degrees(np.arctan(300 / 800)), abs=1)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros(9, np.uint8), {}, r"\(\.\.\., H, W, 3\)"),
        (np.zeros((3, 9, 9), np.uint8), {}, "got shape"),
        (np.zeros((0, 9, 3), np.uint8), {}, "got shape"),
        (np.zeros((9, 9, 3), bool), {}, "integers or floats"),
        (np.full((9, 9, 3), np.nan), {}, "NaN"),
        (np.broadcast_to(np.uint8(0), (20000, 20000, 3)), {}, "limit"),
        (7, {}, "a path, a Pillow image"),
        (__file__, {}, "Cannot read"),
        ([scene()], {"boxes": []}, "for each of the 1 images"),
        (scene(), {"find": "cats"}, "'faces' or 'heads'"),
        (scene(), {"min_size": 0}, "min_size"),
        (scene(), {"boxes": BOXES[None]}, r"shape \(N, 4\)"),
        (scene(), {"boxes": np.broadcast_to(FACE_BOX, (10**6, 4))}, "limit"),
        (scene(), {"max_faces": 10**9}, "limit"),
        (scene(), {"max_faces": -1}, "max_faces"),
        (scene(), {"camera": Camera(0, 1, 0, 0)}, "focal"),
        (scene(), {"model": "best"}, "No model"),
    ],
)
def test_bad_input_says_what_was_expected(image, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        estimate(image, **options)


def test_detection_under_jit_asks_for_max_faces(photo):
    with pytest.raises(ValueError, match="max_faces"):
        jax.jit(estimate)(photo)


def test_faces_index_iterate_and_map():
    faces = estimate(np.stack([scene((head(50), 10, 50), (head(60), 170, 60))] * 3))
    assert len(faces) == 3 and len(faces[0]) == 2 and faces[..., 1].box.shape == (3, 4)
    assert faces[faces.valid].rotation.shape == (6, 3, 3) and faces[0, 1].yaw.shape == ()
    assert [face.yaw for face in faces[0]] == faces.yaw[0].tolist()
    assert jax.tree.map(lambda field: field[:1], faces).landmarks.shape == (1, 2, 68, 3)
    assert repr(faces).count("yaw=") == 6 and "yaw=" in repr(faces[0, 0])
    assert dataclasses.is_dataclass(faces)


def test_photo_sizes_share_a_few_shapes_and_every_cell_has_an_owner():
    shapes = set()
    for height, width in np.random.default_rng(0).integers(1, 1600, (60, 2)).tolist():
        seen = np.zeros((height // 2, width // 2), bool)
        for tile in tiles.plan(height, width, 1):
            shapes.add(tile.shape)
            owner = tile.owner.reshape(tile.shape[0] // 8, -1).repeat(8, 0).repeat(8, 1)
            for index, (level, source, target) in enumerate(tile.pieces):
                if level == 1:
                    seen[source] |= owner[target] == index
        assert seen.all()
    assert len(shapes) <= 5


def test_suppression_in_bands_equals_suppression_of_all_pairs():
    rng = np.random.default_rng(0)
    box = boxes.from_centre(rng.uniform(0, 900, (900, 2)), rng.uniform(20, 70, (900, 1)))
    expected = np.tril(detect.same_face(box[:, None], box), -1).any(1)
    np.testing.assert_array_equal(detect.non_maxima(box), expected)
