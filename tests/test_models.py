import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from hpe_jax.models import imagenet, winograd
from hpe_jax.models.backbones import Depthwise, backbone
from hpe_jax.models.spec import PoseSpec

CROPS = jnp.ones((2, 64, 64, 3))


def shapes(kind):
    return jax.eval_shape(lambda: backbone(kind, "net").init_with_output(jax.random.key(0), CROPS, False))


@pytest.mark.parametrize(
    ("kind", "features", "published"),  # torchvision's parameter counts, with their 1000-way classifiers
    [("resnet18", 512, 11_689_512), ("resnet50", 2048, 25_557_032), ("shufflenet_v2", 1024, 2_278_604)],
)
def test_backbones_have_the_published_size(kind, features, published):
    output, variables = shapes(kind)
    assert output.shape == (2, features)
    assert (
        sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) + 1000 * (features + 1) == published
    )


@pytest.mark.parametrize("stride", [1, 2])
def test_shifted_products_equal_a_grouped_convolution(stride):
    x = np.random.default_rng(0).normal(size=(1, 7, 8, 3)).astype(np.float32)
    output, variables = jax.jit(lambda: Depthwise(stride).init_with_output(jax.random.key(0), x, False))()
    expected = jax.lax.conv_general_dilated(
        x, variables["params"]["taps"][:, :, None], (stride, stride), [(1, 1)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"), feature_group_count=3,
    )  # fmt: skip
    np.testing.assert_allclose(output, expected, atol=1e-4)


@pytest.mark.parametrize("height", [1, 8, 15])
def test_winograds_convolution_and_its_gradient_equal_scipys_in_half_the_products(height):
    rng = np.random.default_rng(0)
    x, kernel = (rng.normal(size=shape).astype(np.float32) for shape in ((1, height, 300, 16), (3, 3, 16, 1)))

    def convolve(x):
        return winograd.convolve(x, kernel, 1)

    with winograd.enabled():
        (found, back), program = jax.vjp(convolve, x), str(jax.make_jaxpr(convolve)(x))
    assert program.count("conv_general_dilated") == 6
    padded = np.pad(x[0], ((1, 1), (1, 1), (0, 0)))
    np.testing.assert_allclose(found[0], signal.correlate(padded, kernel[..., 0], "valid"), atol=2e-4)
    slope = signal.convolve(np.ones((height, 300, 1)), kernel[..., 0])[1:-1, 1:-1]
    np.testing.assert_allclose(back(jnp.ones_like(found))[0][0], slope, atol=2e-4)


def test_imagenet_weights_fill_every_layer():
    try:
        state = imagenet.download("resnet18")
    except OSError:
        pytest.skip("Hugging Face cannot be reached")
    empty = {kind: {"net": tree} for kind, tree in shapes("resnet18")[1].items()}
    filled = imagenet.fill(empty, ("net",), state)
    assert all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(filled))
    kernel = filled["params"]["net"]["layer2.0.1"]["conv"]["kernel"]
    assert kernel[0, 2, 5, 7] == state["layer2.0.conv1.weight"][7, 5, 0, 2]


@pytest.mark.parametrize(
    "fields", [{"straighten": "tisr"}, {"order": "benchmark"}, {"landmarks": False, "refine_share": 1}]
)
def test_impossible_specs_are_refused(fields):
    with pytest.raises(ValueError, match=r"model\."):
        PoseSpec(**fields)
