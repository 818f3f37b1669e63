import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage

from hpe_jax.estimation import tiles
from hpe_jax.geometry import boxes, framing, warp, windows
from hpe_jax.geometry.pyramid import MISSING, Pyramid, fill_missing
from hpe_jax.geometry.roi import Roi

MARGIN = 1.25
RNG = np.random.default_rng(0)
IMAGE = RNG.uniform(0, 255, (20, 24, 2)).astype(np.float32)


def crop(image, box, size=32, turn=0.0):
    roi = Roi.of_box(np.array(box, np.float32))._replace(angle=np.float32(turn))
    placement, window = windows.place_window(roi, size, MARGIN), np.zeros((2 * size, 2 * size, 1), np.float32)
    windows.cut_window(Pyramid(image), *(field.tolist() for field in placement), window)
    return np.asarray(warp.warp(window, placement.to_window(roi).affine(MARGIN), size))[..., 0]


class Warp(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_matches_scipy_inside_and_beyond_the_edge(self):
        affine = np.array([[14, 5, 11], [-4, 13, 9]], np.float32)
        u, v = np.meshgrid(*[np.linspace(-15 / 16, 15 / 16, 16)] * 2)
        x, y = np.tensordot(affine, [u, v, np.ones_like(u)], 1)
        expected = scipy.ndimage.map_coordinates(IMAGE[..., 1], [y, x], order=1, mode="nearest")
        np.testing.assert_allclose(
            self.variant(lambda i, v: warp.warp(i, v, 16))(IMAGE, affine)[..., 1], expected, atol=2e-3
        )


def test_batch_axes_agree_with_vmap():
    images, affines = RNG.uniform(size=(2, 3, 9, 8, 1)), RNG.uniform(0, 5, (2, 3, 2, 3))
    one = jax.vmap(jax.vmap(lambda image, affine: warp.warp(image, affine, 4)))
    np.testing.assert_allclose(warp.warp(images, affines, 4), one(images, affines), atol=1e-6)


def test_a_positive_turn_is_clockwise():
    square, affine = IMAGE[:, :20], Roi.of_box(np.array([-0.5, -0.5, 19.5, 19.5])).affine(1)
    np.testing.assert_allclose(
        warp.warp(square, warp.rotated(affine, 90.0), 20), np.rot90(square, -1), atol=0.01
    )


def test_gradients_are_finite_at_right_angles():
    affine = Roi.of_box(jnp.array([2.0, 2, 18, 18])).affine(MARGIN)
    slope = jax.vmap(jax.grad(lambda turn: warp.warp(IMAGE, warp.rotated(affine, turn), 8).std()))
    assert np.isfinite(slope(jnp.array([0.0, 90, -90, 180]))).all()


@pytest.mark.parametrize("size", [170, 333, 700])
def test_fine_stripes_on_a_large_face_do_not_alias(size):
    stripes = np.broadcast_to((127 + 127 * np.sin(2.9 * np.arange(1400)))[:, None], (1400, 1400, 1))
    assert crop(stripes, [700 - size / 2] * 2 + [700 + size / 2] * 2, turn=10).std() < 12  # point samples: 90


@pytest.mark.parametrize("size", [20, 44, 100, 390])
@pytest.mark.parametrize("turn", [0, 45])
def test_a_crop_lands_on_its_box_at_every_level(size, turn):
    ramp = np.broadcast_to(np.arange(1001, dtype=np.float32)[:, None], (999, 1001, 1))
    steps, radians = np.linspace(-31 / 32, 31 / 32, 32) * size * MARGIN / 2, np.radians(turn)
    expected = 500.3 + np.cos(radians) * steps + np.sin(radians) * steps[:, None]
    box = np.array([500.3, 480.6] * 2) + size * np.array([-0.5, -0.5, 0.5, 0.5])
    np.testing.assert_allclose(crop(ramp, box, turn=turn), expected, atol=0.01)


@pytest.mark.parametrize("colour", [False, True])
def test_opencv_and_xla_cut_the_same_windows(colour):
    image = RNG.integers(0, 256, (301, 407, 3), np.uint8)
    box = [
        [10, 10, 25, 30],
        [-40, -30, 60, 50],
        [300, 200, 500, 420],
        [-900, -900, 900, 900],
        [600, 0, 620, 20],
    ]
    placement = windows.place_window(Roi.of_box(np.array(box, np.float32)), 16, MARGIN)
    gathered = jax.jit(
        lambda x, at: windows.gather_windows(windows.FlatPyramid.of(Pyramid(x, colour)), at, 32)
    )(image, placement)
    assert placement.rim.any()
    for pyramid in (Pyramid(image, colour), made := Pyramid(image, colour)):
        made.make(1)  # later levels are then read from this one
        for *place, expected in zip(*(field.tolist() for field in placement), gathered, strict=True):
            window = np.full((32, 32, 3 if colour else 1), MISSING)
            windows.cut_window(pyramid, *place, window)
            np.testing.assert_allclose(expected, window, atol=1e-3)


def test_images_of_any_size_need_only_five_shapes_of_tile():
    sizes = np.exp(RNG.uniform(np.log(2), np.log(4000), (200, 2))).astype(int).tolist()
    assert 1 < len({tile.shape for size in sizes for tile in tiles.plan(*size, 1)}) <= 5


def test_missing_pixels_take_the_darkest_value_in_any_range():
    images = np.array([[-1, 0.5, MISSING], [MISSING] * 3], np.float32).reshape(2, 1, 3, 1)
    assert fill_missing(images).reshape(2, 3).tolist() == [[-1, 0.5, -1], [0, 0, 0]]


def test_an_roi_fits_its_points_and_its_framing_can_be_undone():
    points = RNG.normal(0.2, 0.3, (5, 68, 3)).astype(np.float32)
    affine = Roi.of_box(np.array([3.0, 5, 40, 52])).affine(MARGIN)
    upright = framing.of_roi(Roi.around(points, RNG.uniform(-180, 180, 5)), MARGIN)
    seen = warp.to_crop(framing.apply(affine, upright), warp.from_crop(affine, points[..., :2]))
    np.testing.assert_allclose(boxes.centre(boxes.around(seen)), 0, atol=1e-5)
    np.testing.assert_allclose(boxes.side(boxes.around(seen)), 2 / MARGIN, atol=1e-5)
    undone = framing.undo(np.concatenate([seen, points[..., 2:]], -1), upright)
    np.testing.assert_allclose(undone[..., :2], points[..., :2], atol=1e-5)
