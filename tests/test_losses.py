import generated
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import griddata
from scipy.special import log_softmax, softmax

from hpe_configs import base
from hpe_jax import load_model
from hpe_jax.geometry import boxes, framing, landmarks, rotations, warp
from hpe_jax.models.detector import cell_centres
from hpe_jax.models.spec import Heads, Outputs
from hpe_jax.training import augment, losses, occlusion, tilt
from hpe_jax.training.detector_task import detection_losses

RNG = np.random.default_rng(0)
FACE = load_model().mean_face.points


def exact_heads(rotation, points, turn):
    turned = rotations.turn(rotation, turn)
    angles = rotations.to_angles(turned, "reordered")
    return Heads(
        turned,
        50 * jax.nn.one_hot(((angles + 99) // 3).astype(int), 66),
        angles,
        landmarks.turn(points, turn),
    )


def test_every_loss_vanishes_for_exact_branches_and_for_missing_labels():
    rotation = rotations.from_angles(jnp.array([[10.0, 40, 170], [-20, -10, -35], [5, 5, 5]]))
    points, upright = landmarks.rotate(FACE, rotation), rotations.anchor_angle(rotation)
    sin_cos = jnp.stack([jnp.sin(jnp.radians(upright)), jnp.cos(jnp.radians(upright))], -1)
    turn, tsir = upright + 7, jnp.c_[sin_cos, jnp.full((3, 3), 0.1)]
    heads, anchor = exact_heads(rotation, points, turn), exact_heads(rotation, points, upright)
    outputs = Outputs(heads, framing.of_turn(turn), tsir, anchor, framing.of_turn(upright))
    labels = (label.at[2].set(jnp.nan) for label in (rotation, points, jnp.c_[upright, tsir[:, 2:]]))
    sample = augment.Sample(None, None, next(labels), next(labels), jnp.ones(3, bool), next(labels))
    terms = jax.jit(losses.pose_losses, static_argnums=2)(outputs, sample, "reordered")
    assert set(terms) == {
        "geodesic",
        "squared_error",
        "cross_entropy",
        "landmarks",
        "turn",
        "framing",
        "coarse_agpl",
        "fine_agpl",
    }
    assert all(abs(values).max() < 0.01 for values in terms.values())


def test_terms_match_their_closed_forms():
    a, b = RNG.normal(size=(2, 1, 3, 66))
    assert losses.bin_cross_entropy(a[0, 0], -94.0) == pytest.approx(-log_softmax(a[0, 0])[1], rel=1e-5)
    assert losses.coarse_agpl(a, b)[0] == pytest.approx(
        -(softmax(b, -1) * log_softmax(a, -1))[0, :2].sum(), rel=1e-5
    )
    fine = losses.fine_agpl(
        jnp.array([[1.0, 2, 9]]), jnp.array([-175.0]), jnp.zeros((1, 3)), jnp.array([179.0])
    )
    assert fine[0] == pytest.approx(1 + 4 + 9)
    assert losses.turn_error(jnp.array([[0.0, 1]]), jnp.array([3.0]))[0] == pytest.approx(9, rel=1e-3)


def test_bins_ignore_a_target_beyond_99_degrees():
    rotation = rotations.from_angles(jnp.array([[0.0, 0, 150]]))
    heads = Heads(rotation, jnp.zeros((1, 3, 66)), jnp.zeros((1, 3)))
    terms = losses.supervised(
        heads, augment.Sample(None, None, rotation, None, None), jnp.zeros((1, 4)), "reordered"
    )
    assert terms["squared_error"][0] < 1e-6 and terms["cross_entropy"][0] == pytest.approx(2 * np.log(66))


def test_hopeless_faces_count_for_less_and_the_expected_error_includes_the_labels():
    rotation = rotations.from_angles(jnp.array([[0.0, 3, 0]] * 3))
    heads = Heads(jnp.eye(3) + 0 * rotation, angles=jnp.zeros((3, 3)), face_logit=jnp.zeros(3))
    sample = augment.Sample(None, None, rotation, None, jnp.ones(3, bool), None, jnp.full(3, 4.0))

    def terms(log_error):
        return losses.supervised(
            heads._replace(log_error=log_error), sample, jnp.zeros((3, 4)), "reordered", 8
        )

    log_error = jnp.log(jnp.array([2.0, 5, 16]))
    np.testing.assert_allclose(terms(log_error)["geodesic"], [3, 3, 0.75], rtol=1e-4)
    slope = jax.grad(lambda log_error: terms(log_error)["expected_error"].sum())(log_error)
    assert slope[0] < 0 < slope[2] and abs(slope[1]) < 1e-4


def marked_face():
    """A record whose window is black but for a spot on the outer corner of one eye."""
    rotation = generated.matrix([10, 25, -5]).astype(np.float32)
    points = (30 * FACE @ rotation.T + [64, 64, 0]).astype(np.float32)
    y, x = np.mgrid[:128, :128]
    window = 10 + 240 * np.exp(-((x - points[36, 0]) ** 2 + (y - points[36, 1]) ** 2) / 8)
    record = {"window": window.astype(np.uint8)[..., None], "box": boxes.around(points), "is_face": True}
    return record | {"rotation": rotation, "landmarks": points, "sigma_deg": 0.0}


def test_augmented_pixels_landmarks_and_rotation_stay_together():
    config = base.get_config().augment
    config.update(occlusion=0.0, lighting=False, any_turn=0.5, loose_boxes=0.2)
    samples = jax.jit(jax.vmap(lambda key: augment.augmented(key, marked_face(), config)))(
        jax.random.split(jax.random.key(0), 16)
    )
    crops, samples = np.asarray(warp.warp(samples.window, samples.view, 64)), jax.device_get(samples)
    mirrored = np.linalg.det(samples.view[:, :, :2]) < 0
    assert 0 < mirrored.sum() < 16
    for crop, points, rotation, flip in zip(
        crops, samples.landmarks, samples.rotation, mirrored, strict=True
    ):
        spot = np.array(np.unravel_index(crop.argmax(), (64, 64)))[::-1]
        np.testing.assert_allclose(spot, (points[45 if flip else 36, :2] + 1) * 32 - 0.5, atol=1)
        np.testing.assert_allclose(
            landmarks.centred(points) / landmarks.radius(points), FACE @ rotation.T, atol=1e-3
        )


def test_masks_and_sunglasses_land_on_a_turned_face():
    rotation = generated.matrix([0, 10, 100]).astype(np.float32)
    points, white = 30 * FACE @ rotation.T + [64, 64, 0], np.full((128, 128, 1), 300.0)
    keys = jax.random.split(jax.random.key(0), 12)
    dress = jax.jit(jax.vmap(occlusion.dress, (0, None, None, None, None)))
    x, y = points[[62, 37, 44], :2].round().astype(int).T  # the lips, and each eye
    hidden = np.asarray(dress(keys, white, points, rotation, 1.0))[:, y, x, 0] < 299
    assert set(map(tuple, hidden.tolist())) == {(True, False, False), (False, True, True)}
    assert (dress(keys, white, points * np.nan, rotation, 1.0) == 300).all()


@pytest.mark.parametrize("angle", [-25, 25])
def test_a_tilted_view_moves_its_pixels_with_its_labels(angle):
    grid = np.mgrid[-1.6:1.6:0.04, -1.6:1.6:0.04].reshape(2, -1).T
    skin = np.c_[grid, griddata(FACE[:, :2], FACE[:, 2], grid, "nearest")]
    mesh = tilt.HeadMesh(np.r_[FACE, skin], np.arange(68))
    face = marked_face()
    tilted = tilt.tilt(face, mesh, angle)
    spot = np.unravel_index(tilted["window"].argmax(), (128, 128))[::-1]
    assert abs(tilted["landmarks"][36, 1] - face["landmarks"][36, 1]) > 4
    np.testing.assert_allclose(spot, tilted["landmarks"][36, :2], atol=2.5)  # the depth map is coarse
    np.testing.assert_allclose(rotations.to_angles(tilted["rotation"]), [10 - angle, 25, -5], atol=0.01)


def test_the_detectors_loss_rewards_a_face_and_excuses_ignored_regions():
    face, ignore = jnp.array([[13.5, 13.5, 37.5, 37.5]]), jnp.array([[60.0, 60, 90, 90]])
    found = jnp.broadcast_to(face[0], (12, 12, 4))

    def score_loss(*firing):
        on = (cell_centres(12, 12)[:, :, None] == np.reshape(firing, (-1, 1))).all(-1).any(-1)
        return jax.jit(detection_losses)(jnp.where(on, 12.0, -12.0), found, face, ignore)["score"]

    assert score_loss(25.5) < 1e-3 and score_loss(25.5, 73.5) < 1e-3
    assert score_loss(73.5) > 10 and score_loss(25.5, 49.5) > 10
