"""AGPE, Li et al.'s anchor-guided pose estimator, behind its spatial transformer."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from hpe_jax.arrays import Array
from hpe_jax.geometry import framing, landmarks, pyramid, rotations
from hpe_jax.geometry.warp import halve_view
from hpe_jax.models.backbones import backbone, net_input
from hpe_jax.models.layers import output_layer
from hpe_jax.models.spec import Heads, Outputs, PoseSpec
from hpe_jax.models.tsir import Tsir, framing_of

BIN_WIDTH, BIN_LIMIT = 3, 99
BIN_CENTRES = np.arange(-BIN_LIMIT + BIN_WIDTH / 2, BIN_LIMIT, BIN_WIDTH, dtype=np.float32)


class Agpe(nn.Module):
    """A backbone with a binned head for each angle, and the further heads that the spec asks for."""

    spec: PoseSpec

    @nn.compact
    def __call__(self, crop: Float[Array, "b h w c"], train: bool) -> Heads:
        spec = self.spec
        features = backbone(spec.backbone, "backbone")(crop, train)
        logits = jnp.stack([self._bins(features, angle) for angle in ("pitch", "yaw", "roll")], 1)
        angles = (nn.softmax(logits) * BIN_CENTRES).sum(-1)
        if spec.readout == "continuous":
            axes = output_layer(features, 6, "out_rotation") + np.eye(2, 3, dtype=np.float32).ravel()
            heads = Heads(rotations.from_two_axes(axes), logits, angles)
        else:
            heads = Heads(rotations.from_angles(angles, spec.order), logits, angles)
        if spec.landmarks:
            heads = heads._replace(landmarks=landmark_head(features))
        if spec.confidence:
            face_logit, log_error = output_layer(features, 2, "out_confidence").T
            heads = heads._replace(face_logit=face_logit, log_error=log_error + 1.5)
        return heads

    @nn.nowrap
    def _bins(self, features: Array, angle: str) -> Array:
        if self.spec.head_units:
            features = nn.relu(nn.Dense(self.spec.head_units, name=f"hidden_{angle}")(features))
        return output_layer(features, len(BIN_CENTRES), f"out_{angle}")


def landmark_head(features: Float[Array, "b f"]) -> Float[Array, "b 68 3"]:
    return output_layer(features, 3 * landmarks.COUNT, "out_landmarks").reshape(-1, landmarks.COUNT, 3) / 4


class StraightenedAgpe(nn.Module):
    """Straightens each face, then estimates its pose.

    A `known` framing stands in for TSIR's, `unframed` faces get neither, and a `nudge` is added to all.
    `anchor_framing` adds the twin branch for that many of the first faces.
    """

    spec: PoseSpec
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self,
        window: Float[Array, "b s s c"],
        view: Float[Array, "b 2 3"],
        train: bool = False,
        known: Float[Array, "b 4"] | None = None,
        nudge: Float[Array, "b 4"] | None = None,
        unframed: Bool[Array, "b"] | None = None,
        anchor_framing: Float[Array, "a 4"] | None = None,
    ) -> Outputs:
        spec, count, found = self.spec, window.shape[0], None
        if known is None and spec.straighten == "tsir":
            seen = (window, view, spec.crop_size)
            if spec.tsir_halves_input:
                seen = (jax.vmap(pyramid.halve)(window), halve_view(view), spec.crop_size // 2)
            crop = net_input(*seen, spec.tsir_backbone, self.dtype)
            found = Tsir(spec.tsir_backbone, spec.tsir_reframes, name="tsir")(crop, train)
            known = framing_of(jax.lax.stop_gradient(found) if train and not spec.end_to_end else found)
        frames = jnp.zeros((count, 4)) if known is None else known
        if unframed is not None:
            frames = jnp.where(unframed[:, None], 0, frames)
        if nudge is not None:
            frames += nudge
        views = framing.apply(view, frames)
        if anchor_framing is not None:
            twins = len(anchor_framing)
            window = jnp.concatenate([window, window[:twins]])
            views = jnp.concatenate([views, framing.apply(view[:twins], anchor_framing)])
        crops = net_input(window, views, spec.crop_size, spec.backbone, self.dtype)
        both = Agpe(spec, name="agpe")(crops, train)
        if anchor_framing is None:
            return Outputs(both, frames, found)
        heads, anchor = jax.tree.map(lambda x: x[:count], both), jax.tree.map(lambda x: x[count:], both)
        return Outputs(heads, frames, found, anchor, anchor_framing)
