"""Yang et al.'s chain: Landmark-CNN finds 68 points, and Pose-CNN reads three angles from them."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from hpe_jax.arrays import Array
from hpe_jax.geometry import rotations
from hpe_jax.geometry.warp import to_patches
from hpe_jax.models.agpe import landmark_head
from hpe_jax.models.backbones import backbone, net_input, patch_of
from hpe_jax.models.layers import output_layer
from hpe_jax.models.spec import Heads, Outputs, PoseSpec

# Pose-CNN sees a channel for each part: the jaw's halves, the brows, nose, eyes and mouth.
_PARTS = np.eye(4, dtype=np.float32)[np.repeat([0, 1, 2, 3, 2, 3], [8, 9, 10, 9, 12, 20])]


class Chain(nn.Module):
    spec: PoseSpec
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, window: Float[Array, "b s s c"], affine: Float[Array, "b 2 3"], train: bool = False
    ) -> Outputs:
        spec = self.spec
        crop = net_input(window, affine, spec.crop_size, spec.backbone, spec.local_contrast, self.dtype)
        points = landmark_head(backbone(spec.backbone, "landmark_cnn")(crop, train))
        drawing = _draw(jax.lax.stop_gradient(points) if train else points, spec.crop_size // 2)
        features = backbone(spec.backbone, "pose_cnn")(
            to_patches(drawing, patch_of(spec.backbone)).astype(self.dtype), train
        )
        angles = 30 * output_layer(features, 3, "out_angles")
        heads = Heads(rotations.from_angles(angles, spec.order), angles=angles, landmarks=points)
        return Outputs(heads, jnp.zeros((window.shape[0], 4)))


def _draw(points: Float[Array, "b 68 3"], size: int) -> Float[Array, "b s s 4"]:
    """The points' x and y as Gaussian dots a pixel wide."""
    pixels = (points[..., :2, None] + 1) * size / 2 - 0.5
    profiles = jnp.exp(-0.5 * jnp.minimum((pixels - jnp.arange(size)) ** 2, 40))
    return jnp.einsum("bnx,bny,nc->byxc", profiles[:, :, 0], profiles[:, :, 1], _PARTS)
