import generated
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from hpe_configs import base
from hpe_jax import load_model
from hpe_jax.geometry import boxes, framing, landmarks, rotations, warp
from hpe_jax.geometry.roi import Roi
from hpe_jax.models.detector import cell_centres
from hpe_jax.models.layers import DEVICE_AXIS
from hpe_jax.models.model import pose_net
from hpe_jax.models.spec import Heads, Outputs, PoseSpec
from hpe_jax.training import augment, losses, occluders
from hpe_jax.training.detector_task import detection_losses
from hpe_jax.training.task import init_variables

SPEC = PoseSpec()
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


def sample_of(rotation, points=np.nan, upright=np.nan, sigma_deg=0.0, azimuth_deg=np.nan):
    count = len(rotation)
    full = [jnp.full((count, *shape), label) for label, shape in ((points, (68, 3)), (upright, (4,)))]
    more = [jnp.full(count, label) for label in (sigma_deg, azimuth_deg)]
    return augment.Sample(None, None, rotation, full[0], jnp.ones(count, bool), full[1], full[1], *more)


def test_every_loss_vanishes_for_exact_branches_and_for_missing_labels():
    rotation = rotations.from_angles(jnp.array([[10.0, 40, 170], [-20, -10, -35], [5, 5, 5]]))
    points, upright = landmarks.rotate(FACE, rotation), rotations.anchor_angle(rotation)
    target = framing.of_roi(Roi.around(points, upright), SPEC.crop_margin)
    sin_cos = jnp.stack([jnp.sin(jnp.radians(upright)), jnp.cos(jnp.radians(upright))], -1)
    turn, tsir = upright + 7, jnp.c_[sin_cos, target[:, 1:]]
    heads, anchor = exact_heads(rotation, points, turn), exact_heads(rotation, points, upright)
    outputs = Outputs(heads, framing.of_turn(turn), tsir, anchor, framing.of_turn(upright))
    sample = sample_of(rotation.at[2].set(jnp.nan), points.at[2].set(jnp.nan), target)
    terms = jax.jit(losses.pose_losses, static_argnums=2)(outputs, sample, SPEC)
    assert set(terms) == set(base.get_config().loss) - {"face", "expected_error", "score", "box"}
    assert all(abs(values).max() < 0.01 for values in terms.values())


def test_the_anchor_loss_acts_on_the_rotation_that_inference_reads():
    found, anchor = (Heads(rotations.from_angles(jnp.array([[0.0, yaw, 0]]))) for yaw in (30, 34))
    found = found._replace(rotation=rotations.turn(found.rotation, jnp.array([50.0])))
    terms = losses.anchor_losses(
        found, jnp.array([20.0]), anchor, jnp.array([-30.0]), sample_of(anchor.rotation), SPEC
    )
    assert terms["rotation_agpl"][0] == pytest.approx(4, abs=0.01)


def test_a_coarse_label_asks_no_more_than_it_knows():
    directions = jnp.array([[175.0, -50, 20], [-175, 0, 0], [75, 0, 0], [150, 0, 45], [0, 0, 0]])
    heads = Heads(rotations.turn(rotations.from_direction(directions), jnp.full(5, 100.0)))
    azimuth = jnp.array([150, 150, 150, 150, jnp.nan])
    sample = sample_of(heads.rotation * jnp.nan, upright=jnp.array([-100.0, 0, 0, 0]), azimuth_deg=azimuth)
    error = jax.jit(losses.coarse_error, static_argnums=3)(heads, sample, jnp.zeros((5, 4)), 1.25)
    np.testing.assert_allclose(error, [0, 5, 75 - 30, 45 - 25, 0], atol=0.01)


def test_pitch_and_roll_count_for_less_towards_a_profile():
    angles = jnp.array([[0.0, 0, 0], [0, 80, 0]])
    heads = Heads(rotations.from_angles(angles, "reordered"), angles=angles + jnp.array([3.0, 1, 4]))
    terms = losses.supervised(heads, sample_of(heads.rotation), jnp.zeros((2, 4)), SPEC)
    np.testing.assert_allclose(terms["squared_error"], [26, 1 + 25 * np.cos(np.radians(80))], rtol=1e-3)


@pytest.mark.parametrize("term", ["squared_error", "fine_agpl"])
def test_end_to_end_the_gradient_for_tsir_matches_finite_differences(term):
    spec = PoseSpec(
        backbone="tiny", crop_size=16, end_to_end=True, readout="bins", landmarks=False, confidence=False
    )
    net, (y, x) = pose_net(spec), np.mgrid[:32, :32]
    window = np.stack([np.sin(x / 4 + i) * np.cos(y / 6 - i) for i in range(4)])[..., None].astype(np.float32)
    affine, rotation = (
        np.tile([[9.0, 0, 15.3], [0, 9, 15.6]], (4, 1, 1)),
        rotations.from_angles(jnp.full((4, 3), 20.0)),
    )
    variables = init_variables(net, jax.random.key(0), (32, 32, 1), (2, 3))

    def loss(lean):
        params = jax.tree.map(lambda leaf: leaf, variables["params"])
        params["tsir"]["out_turn"]["bias"] = jnp.array([lean, 0])
        options = {"mutable": "batch_stats", "anchor_framing": framing.of_turn(jnp.full(4, -25.0))}
        outputs, _ = net.apply(variables | {"params": params}, window, affine, True, **options)
        return losses.pose_losses(outputs, sample_of(rotation), spec)[term].mean()

    slope = jax.jit(
        jax.vmap(jax.value_and_grad(lambda lean: jax.vmap(loss, axis_name=DEVICE_AXIS)(lean[None])[0]))
    )
    values, slopes = jax.device_get(slope(jnp.array([0.099, 0.1, 0.101])))
    assert slopes[1] == pytest.approx((values[2] - values[0]) / 0.002, rel=0.02)


def test_terms_match_their_closed_forms():
    a, b = RNG.normal(size=(2, 1, 3, 66))
    assert losses.bin_cross_entropy(a[0, 0], -94.0) == pytest.approx(-log_softmax(a[0, 0])[1], rel=1e-5)
    assert losses.coarse_agpl(a, b).sum() == pytest.approx(
        -(softmax(b, -1) * log_softmax(a, -1))[0, :2].sum(), rel=1e-5
    )
    fine = losses.fine_agpl(
        jnp.array([[1.0, 2, 9]]), jnp.array([-175.0]), jnp.zeros((1, 3)), jnp.array([179.0])
    )
    assert fine.sum() == pytest.approx(1 + 4 + 9)
    assert losses.turn_error(jnp.array([[0.0, 1]]), jnp.array([3.0]))[0] == pytest.approx(9, rel=1e-3)


def test_bins_ignore_a_target_beyond_99_degrees():
    rotation = rotations.from_angles(jnp.array([[0.0, 0, 150]]))
    heads = Heads(rotation, jnp.zeros((1, 3, 66)), jnp.zeros((1, 3)))
    terms = losses.supervised(heads, sample_of(rotation), jnp.zeros((1, 4)), SPEC)
    assert terms["squared_error"][0] < 1e-6 and terms["cross_entropy"][0] == pytest.approx(2 * np.log(66))


def test_hopeless_faces_count_for_less_and_the_expected_error_includes_the_labels():
    rotation = rotations.from_angles(jnp.array([[0.0, 3, 0]] * 3))
    heads = Heads(jnp.eye(3) + 0 * rotation, angles=jnp.zeros((3, 3)), head_logit=jnp.zeros(3))
    sample = sample_of(rotation, sigma_deg=4.0)

    def terms(log_error):
        return losses.supervised(heads._replace(log_error=log_error), sample, jnp.zeros((3, 4)), SPEC, 8)

    log_error = jnp.log(jnp.array([2.0, 5, 16]))
    np.testing.assert_allclose(terms(log_error)["geodesic"], [3, 3, 1.5], rtol=1e-4)
    slope = jax.grad(lambda log_error: terms(log_error)["expected_error"].sum())(log_error)
    assert slope[0] < 0 < slope[2] and abs(slope[1]) < 1e-4


def marked_face():
    """A record whose window is black but for a spot on the outer corner of one eye."""
    rotation = generated.matrix([10, 25, -5]).astype(np.float32)
    points = (30 * FACE @ rotation.T + [64, 64, 0]).astype(np.float32)
    y, x = np.mgrid[:128, :128]
    window = 10 + 240 * np.exp(-((x - points[36, 0]) ** 2 + (y - points[36, 1]) ** 2) / 8)
    record = {"window": window.astype(np.uint8)[..., None], "box": boxes.around(points), "is_head": True}
    return record | {"rotation": rotation, "landmarks": points, "sigma_deg": 0.0, "azimuth_deg": np.nan}


@pytest.mark.parametrize("labelled", [True, False])
def test_from_behind_tsir_is_taught_to_frame_the_whole_head(labelled):
    rotation = rotations.about_axis(1, np.float32(150))
    points = 20 * FACE @ rotation.T + np.float32([64, 64, 0])
    labels = {"rotation": rotation, "landmarks": points}
    coarse = {name: label * np.nan for name, label in labels.items()} | {"azimuth_deg": 150.0}
    record = marked_face() | {"box": boxes.around(points)} | (labels if labelled else coarse)
    sample = augment.plain(record, PoseSpec(back_zoom=1.5, back_shift=0.4))
    np.testing.assert_allclose(sample.face, 0, atol=1e-4)
    sideways = 0.4 * np.sin(np.radians(150)) * 2 / SPEC.crop_margin  # the nose points left, so to the right
    np.testing.assert_allclose(sample.upright, [0, sideways, 0, np.log(1.5)], atol=1e-4)


def test_augmented_pixels_landmarks_and_rotation_stay_together():
    config = base.get_config().augment
    config.update(occlusion=0.0, lighting=False, any_turn=0.5, loose_boxes=0.2)
    samples = jax.jit(jax.vmap(lambda key: augment.augmented(key, marked_face(), SPEC, config)))(
        jax.random.split(jax.random.key(0), 16)
    )
    crops, samples = np.asarray(warp.warp(samples.window, samples.affine, 64)), jax.device_get(samples)
    mirrored = np.linalg.det(samples.affine[:, :, :2]) < 0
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
    dress = jax.jit(jax.vmap(occluders.worn, (0, None, None, None)))
    x, y = points[[62, 37, 44], :2].round().astype(int).T  # the lips, and each eye
    hidden = np.asarray(dress(keys, white, points, rotation))[:, y, x, 0] < 299
    assert set(map(tuple, hidden.tolist())) == {(True, False, False), (False, True, True)}
    assert (dress(keys, white, points * np.nan, rotation) == 300).all()


def test_a_drawing_in_a_faces_place_is_no_head_and_has_no_pose():
    config = base.get_config().augment
    config.update(occlusion=0.0, lighting=False, blur=0.0, drawn=0.5)
    samples = jax.jit(jax.vmap(lambda key: augment.augmented(key, marked_face(), SPEC, config)))(
        jax.random.split(jax.random.key(0), 16)
    )
    is_drawn = np.asarray(warp.warp(samples.window, samples.affine, 64)).mean((1, 2, 3)) > 25
    assert 0 < is_drawn.sum() < 16 and (samples.is_head == ~is_drawn).all()
    for label in (samples.rotation, samples.landmarks, samples.upright):
        assert np.isnan(label[is_drawn]).all() and np.isfinite(label[~is_drawn]).all()


def test_the_detectors_loss_rewards_a_face_and_excuses_ignored_regions():
    face, ignore = jnp.array([[13.5, 13.5, 37.5, 37.5]]), jnp.array([[60.0, 60, 90, 90]])
    found = jnp.broadcast_to(face[0], (12, 12, 4))

    def score_loss(*firing, shows_face=1.0, classes=(True, True)):
        on = (cell_centres(12, 12)[:, :, None] == np.reshape(firing, (-1, 1))).all(-1).any(-1)
        labels = {"boxes": face, "shows_face": jnp.array([shows_face]), "ignore": ignore}
        return jax.jit(detection_losses)(
            jnp.where(on[..., None] & np.array(classes), 12.0, -12.0), found, labels
        )["score"]

    assert score_loss(25.5) < 1e-3 and score_loss(25.5, 73.5) < 1e-3
    assert score_loss(73.5) > 10 and score_loss(25.5, 49.5) > 10
    # The back of a head is a head and no face. Where that is not known, it may be either.
    assert (
        score_loss(25.5, shows_face=0.0) > 5
        and score_loss(25.5, shows_face=0.0, classes=(False, True)) < 1e-3
    )
    assert max(score_loss(25.5, shows_face=np.nan, classes=(face, True)) for face in (False, True)) < 1e-3
