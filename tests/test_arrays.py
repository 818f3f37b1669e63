"""`estimate` on arrays as programs really hold them, from several threads, and as an accelerator runs it."""

import multiprocessing
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from samples import FACE_BOX, angles, head, scene

from hpe_jax import Camera, Tracker, estimate, load_model
from hpe_jax.estimation import compiling

BOXES = FACE_BOX[None]
BAD_BOXES = np.array(
    [[0, 0, 0, 0], [274, 177, 177, 84], [177, 177, 274, 84], [np.nan] * 4, [0, 0, np.inf, 9]]
)

FORMS = {
    "jax": jnp.asarray,
    "rgba": lambda image: np.dstack([image, np.full_like(image[..., 0], 255)]),
    "fortran order": np.asfortranarray,
    "negative strides": lambda image: image[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "every other column": lambda image: image.repeat(2, 1)[:, ::2],
    "float view": lambda image: image.astype(np.float32).transpose(2, 0, 1).copy().transpose(1, 2, 0),
    "cmyk from pillow": lambda image: Image.fromarray(image).convert("CMYK"),
    "grey": lambda image: image @ np.array([0.299, 0.587, 0.114]),
    "grey with a channel": lambda image: image @ np.array([[0.299], [0.587], [0.114]]),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_form_of_an_image_gives_the_same_angles(photo, form):
    for options in ({}, {"boxes": BOXES}):
        np.testing.assert_allclose(
            angles(estimate(form(photo), **options)), angles(estimate(photo, **options)), atol=0.01
        )
    np.testing.assert_allclose(
        angles(Tracker().update(form(photo), 0)), angles(Tracker().update(photo, 0)), atol=0.01
    )


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["plain", "jit"])
def test_an_empty_batch_gives_an_empty_result(wrap):
    images = np.zeros((0, 40, 40, 3), np.uint8)
    assert wrap(lambda x: estimate(x, boxes=np.zeros((0, 2, 4))))(images).rotation.shape == (0, 2, 3, 3)
    assert wrap(lambda x: estimate(x, max_faces=1))(images).landmarks.shape == (0, 1, 68, 3)
    assert estimate(images).yaw.shape == (0, 0)


def test_a_box_past_the_edge_gives_about_the_whole_faces_angles(photo):
    cut = estimate(photo[90:, 185:], boxes=BOXES - [185, 90] * 2)
    assert cut.valid.all() and abs(angles(cut) - angles(estimate(photo, boxes=BOXES))).max() < 4


def test_bad_boxes_are_invalid_and_spoil_no_other_face_or_gradient(photo):
    given, image = np.r_[BOXES, BAD_BOXES].astype(np.float32), photo[:256, :320].astype(np.float32)
    faces = estimate(image, boxes=given)
    assert faces.valid.tolist() == [True] + [False] * 5
    np.testing.assert_allclose(angles(faces)[:1], angles(estimate(image, boxes=BOXES)), atol=1e-3)

    def total(image, box, camera):
        faces = estimate(image, boxes=box, camera=camera)
        return faces.yaw.sum() + faces.position_mm.sum()

    slopes = jax.jit(jax.grad(total, (0, 1, 2)))
    camera = Camera(500.0, 500.0, 160.0, 128.0)
    with_bad, with_empty = (
        slopes(image, given, camera),
        slopes(image, np.where(np.eye(6, 1, dtype=bool), given, 0), camera),
    )
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(with_bad))
    assert abs(with_bad[0]).sum() > 0 and not with_bad[1][1:].any()
    np.testing.assert_allclose(with_bad[0], with_empty[0], atol=1e-6)


def test_threads_get_what_one_thread_gets():
    images = [
        scene(*[(head(30 + index), 10 + 100 * i, 50) for i in range(1 + index % 3)]) for index in range(12)
    ]
    many = FACE_BOX * 0.3 + np.arange(20)[:, None]

    def job(image):
        return np.r_[angles(estimate(image)), angles(estimate(image, boxes=many))]

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(job, images * 2))
    np.testing.assert_allclose(
        np.concatenate(together), np.concatenate(list(map(job, images * 2))), atol=1e-3
    )


@pytest.mark.parametrize(
    "options", [{"max_faces": 1}, {"boxes": np.tile([[121.0, 75, 189, 140], [90, 50, 200, 160]], (2, 1, 1))}]
)
def test_the_accelerators_program_has_no_control_flow_and_agrees_with_the_cpus(options, monkeypatch):
    """A loop or a branch would have a GPU report to the host in the middle of the call."""
    images = np.stack([scene((head(70), 85, 35)), scene((head(64), 90, 40))])
    expected = estimate(images, **options)
    monkeypatch.setattr(compiling, "on_cpu", lambda: False)
    model = type(load_model())(**vars(load_model()))  # a copy, for which nothing is compiled yet
    program = jax.jit(lambda images: estimate(images, model=model, **options))
    text = program.trace(images).lower(lowering_platforms=("cuda",)).as_text()
    assert not any(word in text for word in ("stablehlo.while", "stablehlo.case", "stablehlo.if", "callback"))
    assert all("HIGHEST" in line for line in text.splitlines() if "stablehlo.convolution" in line)
    first_layers = [line for line in text.splitlines() if "convolution" in line and "-> tensor<" in line]
    crops = sum(int(n) for line in first_layers for n in re.findall(r"-> tensor<(\d+)x16x16x32x", line))
    assert 0 < crops / 2 <= 4 * expected.valid.size  # AGPE has two such layers; at most four passes a slot
    np.testing.assert_allclose(angles(program(images)), angles(expected), atol=0.05)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork here")
def test_a_forked_worker_fails_at_once_and_says_to_spawn(photo):
    estimate(photo)
    with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(1) as pool:
        job = pool.apply_async(estimate, (photo,))
        with pytest.raises(RuntimeError, match="spawn"):
            job.get(timeout=60)
