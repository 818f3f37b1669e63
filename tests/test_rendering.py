"""The renderer and its builders, on a generated avatar: a ball on a barrel."""

import io
import itertools
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import hpe_datasets
from hpe_jax import Camera, load_model
from hpe_jax.geometry.roi import Roi
from hpe_jax.rendering import clips, face, heads, lighting, meshes, poses, rasterizer, scenes
from hpe_jax.rendering.assets import decode, load_assets
from hpe_jax.rendering.people import Person, random_person
from hpe_jax.rendering.poses import Pose

NAMES = ("A_F_1", "A_M_2", "X_B_F_1", "B_M_2")
CAMERA = Camera(310, 290, 70, 55)
SIZE = (160, 128)
EVEN = lighting.Light(
    *np.array([[0, -1, 0], [1] * 3, [1] * 3, [0, 0, -1], [0] * 3, [0, 0, -1], [0] * 3]), 3.0
)
STAGE = scenes.Stage(CAMERA, EVEN, np.zeros((*SIZE[::-1], 3), np.float32))


@pytest.fixture(scope="module")
def egl():
    try:
        rasterizer.rasterizer()
    except rasterizer.RenderingUnavailableError as error:
        pytest.skip(str(error))


def png(pixels):
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def mean_face():
    return np.asarray(load_model().mean_face.points)


def write_avatar(path, with_wig):
    sphere = meshes.direction(np.linspace(-180, 180, 49), np.linspace(-88, 88, 25)[:, None])
    shapes = [([85, 115, 100], [0, -35, 65]), ([210, 220, 110], [0, 320, 90]), ([92, 90, 100], [0, -70, 80])]
    balls = [meshes.sheets(sphere * radii + centre, sphere) for radii, centre in shapes[: 2 + with_wig]]
    mesh = meshes.merge(balls)
    part = np.repeat(np.arange(len(balls)), len(balls[0].vertices))
    vertices, part = np.concatenate([mesh.vertices, 55 * mean_face()]), np.r_[part, [0] * 68]
    a, b, c = vertices[mesh.triangles[len(balls[0].triangles) // 2]]
    outward = np.cross(b - a, c - a) @ (a - shapes[0][1]) > 0
    texture = np.frombuffer(png(np.full((8, 8, 3), [200, 150, 120])), np.uint8)
    np.savez(
        path,
        vertices_mm=vertices,
        triangles=mesh.triangles if outward else mesh.triangles[:, ::-1],
        uv=np.concatenate([mesh.uv, np.zeros((68, 2))]),
        weights=np.eye(3)[np.where(part == 1, 0, 2)],
        is_wig=part == 2,
        joints_mm=[[0, 115, 90], [0, 20, 70]],
        expressions_mm=np.zeros((4, *vertices.shape)),
        landmark_vertices=np.arange(len(vertices))[-68:],
        texture=texture,
        wig_texture=texture,
    )


def marked_photo(azimuth):
    """A grey face with a dark spot on the tip of its nose."""
    rotation = Rotation.from_euler("y", azimuth, degrees=True).as_matrix()
    points = 32 * mean_face() @ rotation.T + [60, 66, 0]
    image = cv2.circle(
        np.full((128, 128, 3), 150, np.uint8), points[30, :2].round().astype(int), 5, (0,) * 3, -1
    )
    return {"image": png(image), "rotation": rotation.ravel().tolist(), "landmarks": points.ravel().tolist()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("rendering")
    for name in ("avatars", "faces", "no-faces"):
        (root / name).mkdir()
    for index, name in enumerate(NAMES):
        write_avatar(root / f"avatars/{name}.npz", with_wig=index % 2)
    for split, grey in (("train", 60), ("validation", 190)):
        photos = [marked_photo(azimuth) for azimuth in (0, 30, -30, 80)]
        pq.write_table(pa.Table.from_pylist(photos), root / f"faces/{split}.parquet")
        backdrop = png(np.full((60, 80, 3), grey))
        pq.write_table(pa.table({"image": [backdrop]}), root / f"no-faces/{split}.parquet")
    return root


@pytest.fixture(scope="module")
def assets(folder):
    return load_assets(folder, "train")


def bare(avatar, *more):
    parts = (avatar.head.replace(gloss=0.0), avatar.torso, *more)
    return Person(avatar.name, parts, avatar.landmarks, avatar.joints)


def frontal(x=0, z=1000):
    return Pose(np.eye(3), np.eye(3), np.array([x, 0.0, z]))


def test_the_splits_share_no_avatar_and_no_photo(folder, assets):
    validation = load_assets(folder, "validation")
    assert [avatar.name for avatar in validation.avatars] == ["A_F_1", "X_B_F_1"]
    assert [avatar.name for avatar in assets.avatars] == ["A_M_2", "B_M_2"]
    assert [decode(split.backdrops[0]).mean() for split in (assets, validation)] == [60, 190]
    assert [round(photo.azimuth) for photo in assets.faces] == [0, 30, -30]  # a profile is of no use


@pytest.mark.parametrize("seed", range(6))
def test_what_is_on_the_head_is_drawn_where_opencv_projects_it(egl, assets, seed):
    rng = np.random.default_rng(seed)
    head, torso, _ = poses.random_pose(rng)
    pose, spot = Pose(head, torso, rng.normal([0, 0, 1100], 30)), head.T @ [25, -15, -350]
    person = bare(assets.avatars[0], meshes.ellipsoid(spot, np.full(3, 8)).painted([0, 0, 1], gloss=0.0))
    layer = rasterizer.draw(person, pose, EVEN, CAMERA, SIZE, samples=3)

    matrix = np.array([[310, 0, 70], [0, 290, 55], [0, 0, 1.0]])
    points = np.vstack([spot, person.landmarks])
    expected = cv2.projectPoints(points, cv2.Rodrigues(head)[0], pose.position, matrix, None)[0][:, 0]
    blue = (layer[..., 2] - layer[..., 0]).clip(0)
    centroid = [(blue * axis).sum() / blue.sum() for axis in np.indices(blue.shape)[::-1]]
    np.testing.assert_allclose(centroid, expected[0], atol=0.3)
    np.testing.assert_allclose(heads.project_landmarks(person, pose, CAMERA)[:, :2], expected[1:], atol=0.01)


def test_a_thing_before_the_lamp_casts_a_shadow(egl, assets):
    towards_lamp = meshes.unit(np.array([1.0, 0, -1]))
    light = EVEN.dimmed(0.02)._replace(key=np.ones(3), key_direction=towards_lamp)
    screen = meshes.ellipsoid([0, -35, -35] + 170 * towards_lamp, np.full(3, 45))
    lit, shaded = (
        rasterizer.draw(bare(assets.avatars[0], *more), frontal(), light, CAMERA, SIZE)[45, 70, 0]
        for more in ([], [screen])
    )
    assert shaded < 0.15 * lit


def test_a_head_is_a_function_of_its_seed_with_labels_that_agree(egl, assets):
    first = [heads.render_head(assets, seed) for seed in range(0, 60, 3)]
    assert heads.render_head(assets, 6).image == first[2].image
    assert len({head.image for head in first}) == len(first)
    for head in first:
        flat = head.landmarks[:, :2]
        assert decode(head.image).shape == (128, 128, 3)
        assert head.name.split("/")[0] in NAMES
        framed = Roi.of_box(np.r_[flat.min(0), flat.max(0)]).to_head(head.rotation, 1.5, 0.45)
        np.testing.assert_allclose(framed.centre, 63.5, atol=0.01)
        assert 58 <= framed.size <= 64
        fitted = Rotation.align_vectors(head.landmarks - head.landmarks.mean(0), mean_face())[0]
        assert np.degrees((fitted.inv() * Rotation.from_matrix(head.rotation)).magnitude()) < 4


@pytest.mark.parametrize("seed", range(8))
def test_a_photo_is_laid_over_the_face_unskewed(assets, seed):
    avatar = assets.avatars[0]
    head, points, _ = face.photo_face(avatar, assets, np.random.default_rng(seed))
    np.testing.assert_allclose(points, avatar.landmarks, atol=0.5)  # every photo has the mean face's shape
    nearest = meshes.length(head.vertices - points[30]).argmin()
    column, row = (head.decal_uv[nearest, :2] * 128).astype(int)
    assert head.decal[row, column, 0] < 0.3 * np.median(head.decal[..., 0])


def test_every_kind_of_person_is_finite_and_centred(assets):
    for seed in range(150):
        person = random_person(assets, np.random.default_rng(seed))
        np.testing.assert_allclose(person.landmarks.mean(0), 0, atol=1e-3)
        for mesh in person.meshes:
            assert all(np.isfinite(x).all() for x in (mesh.vertices, mesh.normals, mesh.uv, mesh.colour))
            assert mesh.triangles.max() < len(mesh.vertices)


def test_poses_cover_every_side_and_look_down_more_than_up():
    rng = np.random.default_rng(0)
    drawn = Rotation.from_matrix([poses.random_pose(rng)[0] for _ in range(400)])
    azimuth, down, _ = drawn.as_euler("YXZ", degrees=True).T
    assert np.histogram(azimuth, 8, (-180, 180))[0].min() > 10
    assert (down > 30).mean() > 0.15 > (down < -30).mean() > 0.03
    assert np.abs(down).max() < 75


def test_a_scene_knows_who_is_hidden_or_absent(egl, assets):
    placed = [frontal(z=2000), frontal(), None, frontal(x=-270, z=1200), frontal(x=5000)]
    scene = scenes.photograph(STAGE, [bare(assets.avatars[0])] * 5, placed)
    np.testing.assert_allclose(scene.visible, [0, 1, 0, 0.5, 0], atol=0.2)
    assert np.isnan(scene.boxes).any(1).tolist() == [False, False, True, False, False]
    # Off the axis, a head that faces along it is seen from one side.
    seen = Rotation.from_matrix(scene.rotations[3]).as_rotvec(degrees=True)
    np.testing.assert_allclose(seen, [0, np.degrees(np.arctan2(270, 1200)), 0], atol=0.01)
    whole = rasterizer.draw(bare(assets.avatars[0]), frontal(), EVEN, CAMERA, SIZE)
    alone = scenes.photograph(STAGE, [bare(assets.avatars[0])], [frontal()])
    assert np.abs(alone.image.astype(int) - lighting.develop(whole[..., :3].copy())).mean() < 0.5


def test_a_clip_has_cuts_and_moves_smoothly_between_them(egl, assets):
    frames = list(clips.random_clip(assets, 1, people=3, shots=2, seconds=1, fps=12, size=(96, 64)))
    assert [frame.time_s for frame in frames] == [index / 12 for index in range(12)]
    assert {frame.shot for frame in frames} == {0, 1}
    for before, after in itertools.pairwise(frames):
        if before.shot == after.shot:
            assert np.nanmax(np.abs(after.scene.positions - before.scene.positions)) < 150
    again = next(clips.random_clip(assets, 1, people=3, shots=2, seconds=1, fps=12, size=(96, 64)))
    np.testing.assert_array_equal(again.scene.image, frames[0].scene.image)


def test_a_clip_follows_given_poses(egl, assets):
    given, places = Rotation.random(3, random_state=0).as_matrix(), [[0, 0, 700], [90, 0, 800], [0, 50, 900]]
    frames = list(clips.driven_clip(assets, 0, given, np.array(places), size=SIZE, camera=CAMERA))
    np.testing.assert_allclose([frame.scene.camera_rotations[0] for frame in frames], given, atol=1e-6)
    np.testing.assert_allclose([frame.scene.positions[0] for frame in frames], places)


@pytest.mark.parametrize(
    ("name", "count", "feature", "shape"),
    [("heads", 8, "rotation", (3, 3)), ("scenes", 2, "rotations", (3, 3)), ("clips", 3, "positions", (3,))],
)
def test_the_builders(egl, folder, tmp_path, monkeypatch, name, count, feature, shape):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    examples = hpe_datasets.load(f"rendered_{name}/sample:validation", folder)
    assert len(examples) == count
    assert examples[0][feature].shape[-len(shape) :] == shape
    assert examples[0]["image"].shape[2] == 3


def test_missing_or_damaged_avatars_are_named(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "prepared"))
    with pytest.raises(hpe_datasets.MissingDataError, match=r"docs/rendering\.md"):
        hpe_datasets.load("rendered_heads/sample", folder / "faces")
    with pytest.raises(ValueError, match="no avatar"):
        load_assets(tmp_path, "train")
    shutil.copytree(folder / "avatars", tmp_path / "avatars")
    (tmp_path / "avatars/A_M_2.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(ValueError, match=r"A_M_2\.npz is not an avatar"):
        load_assets(tmp_path, "train")


def test_without_moderngl_the_builders_import_and_rendering_says_what_to_install():
    code = (
        "import sys; sys.modules['moderngl'] = None; import hpe_datasets;"
        "from hpe_jax.rendering import rasterizer; rasterizer.rasterizer()"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'hpe-jax[render]'" in result.stderr.splitlines()[-1]
