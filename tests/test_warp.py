import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage

from hpe_jax.geometry import boxes, framing, pyramid, warp

RNG = np.random.default_rng(0)
IMAGE = RNG.uniform(0, 255, (20, 24, 2)).astype(np.float32)


def crop(image, box, size=32, turn=0.0):
    box = np.array(box, np.float32)
    placement, window = warp.place_window(box, size), np.zeros((2 * size, 2 * size, 1), np.float32)
    pyramid.cut_window(image, placement, window, warp.unused_rim(box, placement, size))
    view = warp.turn_view(warp.view_of(warp.box_in_window(box, placement)), np.float32(turn))
    return np.asarray(warp.warp(window, view, size))[..., 0]


class Warp(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_matches_scipy_inside_and_beyond_the_edge(self):
        view = np.array([[14, 5, 11], [-4, 13, 9]], np.float32)
        u, v = np.meshgrid(*[np.linspace(-15 / 16, 15 / 16, 16)] * 2)
        x, y = np.tensordot(view, [u, v, np.ones_like(u)], 1)
        expected = scipy.ndimage.map_coordinates(IMAGE[..., 1], [y, x], order=1, mode="nearest")
        np.testing.assert_allclose(
            self.variant(lambda i, v: warp.warp(i, v, 16))(IMAGE, view)[..., 1], expected, atol=2e-3
        )


def test_batch_axes_agree_with_vmap():
    images, views = RNG.uniform(size=(2, 3, 9, 8, 1)), RNG.uniform(0, 5, (2, 3, 2, 3))
    one = jax.vmap(jax.vmap(lambda image, view: warp.warp(image, view, 4)))
    np.testing.assert_allclose(warp.warp(images, views, 4), one(images, views), atol=1e-6)


def test_a_positive_turn_is_clockwise():
    square, view = IMAGE[:, :20], warp.view_of(np.array([-0.5, -0.5, 19.5, 19.5]), 1)
    np.testing.assert_allclose(
        warp.warp(square, warp.turn_view(view, 90.0), 20), np.rot90(square, -1), atol=0.01
    )


def test_gradients_are_finite_at_right_angles():
    view = warp.view_of(jnp.array([2.0, 2, 18, 18]))
    slope = jax.vmap(jax.grad(lambda turn: warp.warp(IMAGE, warp.turn_view(view, turn), 8).std()))
    assert np.isfinite(slope(jnp.array([0.0, 90, -90, 180]))).all()


@pytest.mark.parametrize("size", [170, 333, 700])
def test_fine_stripes_on_a_large_face_do_not_alias(size):
    stripes = np.broadcast_to((127 + 127 * np.sin(2.9 * np.arange(1400)))[:, None], (1400, 1400, 1))
    assert crop(stripes, [700 - size / 2] * 2 + [700 + size / 2] * 2, turn=10).std() < 12  # point samples: 90


@pytest.mark.parametrize("size", [20, 44, 100, 390])
@pytest.mark.parametrize("turn", [0, 45])
def test_a_crop_lands_on_its_box_at_every_level(size, turn):
    ramp = np.broadcast_to(np.arange(1001, dtype=np.float32)[:, None], (999, 1001, 1))
    steps, radians = np.linspace(-31 / 32, 31 / 32, 32) * size * warp.CROP_MARGIN / 2, np.radians(turn)
    expected = 500.3 + np.cos(radians) * steps + np.sin(radians) * steps[:, None]
    box = np.array([500.3, 480.6] * 2) + size * np.array([-0.5, -0.5, 0.5, 0.5])
    np.testing.assert_allclose(crop(ramp, box, turn=turn), expected, atol=0.01)


@pytest.mark.parametrize("colour", [False, True])
def test_opencv_and_xla_cut_the_same_windows(colour):
    image = RNG.integers(0, 256, (301, 407, 3), np.uint8)
    levels = jax.jit(lambda x: pyramid.levels(pyramid.reduce(x, 0, colour), warp.LEVELS))(image)
    box = np.array(
        [
            [10, 10, 25, 30],
            [-40, -30, 60, 50],
            [300, 200, 500, 420],
            [-900, -900, 900, 900],
            [600, 0, 620, 20],
        ],
        np.float32,
    )
    placement = warp.place_window(box, 16)
    rims = warp.unused_rim(box, placement, 16)
    gathered = jax.jit(pyramid.gather_windows, static_argnums=2)(levels, placement, 32, rims)
    assert rims.any()
    for level, origin, rim, expected in zip(*placement, rims, gathered, strict=True):
        window = np.zeros((32, 32, 3 if colour else 1), np.float32)
        pyramid.cut_window(image, pyramid.Placement(level, origin), window, rim)
        np.testing.assert_allclose(expected, window, atol=1e-3)


def test_the_upright_framing_fits_its_points_and_can_be_undone():
    points, view = (
        RNG.normal(0.2, 0.3, (5, 68, 3)).astype(np.float32),
        warp.view_of(np.array([3.0, 5, 40, 52])),
    )
    upright = framing.upright(points, RNG.uniform(-180, 180, 5))
    seen = warp.to_crop(framing.apply(view, upright), warp.from_crop(view, points[..., :2]))
    np.testing.assert_allclose(boxes.centre(boxes.around(seen)), 0, atol=1e-5)
    np.testing.assert_allclose(boxes.side(boxes.around(seen)), 2 / warp.CROP_MARGIN, atol=1e-5)
    undone = framing.undo(np.concatenate([seen, points[..., 2:]], -1), upright)
    np.testing.assert_allclose(undone[..., :2], points[..., :2], atol=1e-5)
