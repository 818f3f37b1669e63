"""AGPE, Li et al.'s anchor-guided pose estimator, behind its spatial transformer."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array
from hpe_jax.geometry import framing, landmarks, pyramid, rotations, warp
from hpe_jax.models.backbones import backbone, net_input
from hpe_jax.models.layers import Train, output_layer
from hpe_jax.models.spec import Heads, Outputs, PoseSpec
from hpe_jax.models.tsir import Tsir, framing_of

BIN_WIDTH, BIN_LIMIT = 3, 99
BIN_CENTRES = np.arange(-BIN_LIMIT + BIN_WIDTH / 2, BIN_LIMIT, BIN_WIDTH, dtype=np.float32)


class Agpe(nn.Module):
    """A backbone with the heads that the spec asks for."""

    spec: PoseSpec

    @nn.compact
    def __call__(self, crop: Float[Array, "b h w c"], train: Train) -> Heads:
        spec = self.spec
        features = backbone(spec.backbone, "backbone")(crop, train)
        logits = angles = None
        if spec.bins:
            logits = jnp.stack([self._bins(features, angle) for angle in ("pitch", "yaw", "roll")], 1)
            angles = (nn.softmax(logits) * BIN_CENTRES).sum(-1)
        if angles is not None and spec.readout == "bins":
            heads = Heads(rotations.from_angles(angles, spec.order), logits, angles)
        else:
            axes = output_layer(features, 6, "out_rotation") + np.eye(2, 3, dtype=np.float32).ravel()
            heads = Heads(rotations.from_6d(axes), logits, angles)
        if spec.landmarks:
            heads = heads._replace(landmarks=landmark_head(features))
        if spec.confidence:
            head_logit, log_error = output_layer(features, 2, "out_confidence").T
            heads = heads._replace(head_logit=head_logit, log_error=log_error + 1.5)
        return heads

    @nn.nowrap
    def _bins(self, features: Array, angle: str) -> Array:
        if self.spec.head_units:
            features = nn.relu(nn.Dense(self.spec.head_units, name=f"hidden_{angle}")(features))
        return output_layer(features, len(BIN_CENTRES), f"out_{angle}")


def landmark_head(features: Float[Array, "b f"]) -> Float[Array, "b 68 3"]:
    return output_layer(features, 3 * landmarks.COUNT, "out_landmarks").reshape(-1, landmarks.COUNT, 3) / 4


class StraightenedAgpe(nn.Module):
    """Straightens each face, then estimates its pose."""

    spec: PoseSpec
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self,
        window: Float[Array, "b s s c"],
        affine: Float[Array, "b 2 3"],
        train: bool = False,
        known: Float[Array, "b 4"] | None = None,
        jitter: Float[Array, "#b 4"] | None = None,
        aligned: Bool[Array, "b"] | None = None,
        anchor_framing: Float[Array, "a 4"] | None = None,
    ) -> Outputs:
        """Runs TSIR on each crop, and AGPE on the crop as TSIR frames it.

        Args:
          window: the pixels round each face.
          affine: from each crop to its window.
          train: whether batch norm takes the batch's statistics.
          known: framings that stand in for TSIR's.
          jitter: added to the framings.
          aligned: the crops that fit their faces already, and are left as they are.
          anchor_framing: adds the twin branch for that many of the first faces.
        """
        spec, count, found = self.spec, window.shape[0], None
        if known is None and spec.straighten == "tsir":
            found = self._tsir(window, affine, train)
            known = framing_of(
                found if spec.end_to_end or not train else jax.lax.stop_gradient(found), spec.tsir_limit
            )
        frames = jnp.zeros((count, 4)) if known is None else known
        if aligned is not None:
            frames = jnp.where(aligned[:, None], 0, frames)
        if jitter is not None:
            frames += jitter
        if anchor_framing is None:
            return Outputs(self._agpe(window, framing.apply(affine, frames), train), frames, found)

        # The twins stay out of the batch statistics, since devices may hold some only as padding.
        window, affine = (jnp.concatenate([x, x[: len(anchor_framing)]]) for x in (window, affine))
        affine = framing.apply(affine, jnp.concatenate([frames, anchor_framing]))
        both = self._agpe(window, affine, train and slice(count))
        heads, anchor = jax.tree.map(lambda x: x[:count], both), jax.tree.map(lambda x: x[count:], both)
        return Outputs(heads, frames, found, anchor, anchor_framing)

    @nn.nowrap
    def _tsir(self, window: Array, affine: Array, train: bool) -> Array:
        spec, size = self.spec, self.spec.crop_size
        if spec.tsir_halves_input:
            window, affine, size = jax.vmap(pyramid.halve)(window), warp.halved(affine), size // 2
        crop = net_input(window, affine, size, spec.tsir_backbone, spec.local_contrast, self.dtype)
        return Tsir(spec.tsir_backbone, spec.tsir_reframes, name="tsir")(crop, train)

    @nn.nowrap
    def _agpe(self, window: Array, affine: Array, train: Train) -> Heads:
        spec = self.spec
        crop = net_input(window, affine, spec.crop_size, spec.backbone, spec.local_contrast, self.dtype)
        return Agpe(spec, name="agpe")(crop, train)
