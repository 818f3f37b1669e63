"""Checks the ResNets' ImageNet features against PyTorch's. It needs `pip install torch timm`."""

import jax
import numpy as np
import timm
import torch

from hpe_jax.models import imagenet
from hpe_jax.models.backbones import backbone

if __name__ == "__main__":
    images = np.random.default_rng(0).standard_normal((2, 224, 224, 3), np.float32)
    for kind, repository in imagenet.REPOSITORIES.items():
        reference = timm.create_model(f"hf_hub:{repository}", pretrained=True, num_classes=0).eval()
        with torch.no_grad():
            expected = reference(torch.from_numpy(images).permute(0, 3, 1, 2)).numpy()
        net = backbone(kind, "net")
        shapes = jax.eval_shape(lambda net=net: net.init(jax.random.key(0), images, False))
        variables = imagenet.fill(shapes, (), imagenet.download(kind))
        features = jax.jit(net.apply, static_argnums=2)(variables, images, False)
        print(
            f"{kind}: features reach {expected.max():.2f} and differ by {abs(features - expected).max():.1e}"
        )
        np.testing.assert_allclose(features, expected, atol=1e-3)
