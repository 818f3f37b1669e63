"""Random colours, cloth, strands of hair and backdrops."""

import functools

import cv2
import numpy as np

from hpe_jax.rendering.assets import Assets, decode

STRAND_GREY = 0.62  # the mean of `strands`
_CLOTH_SIZE = 96


def random_colour(rng: np.random.Generator) -> np.ndarray:
    """A colour of the kind that people wear: often near black or white, seldom saturated."""
    grey = 0.07 + 0.85 * rng.beta(0.7, 0.9)
    return (grey * np.exp(rng.normal(0, rng.choice([0.03, 0.25, 0.5]), 3))).clip(0.03, 0.95)


def noise(rng: np.random.Generator, cells: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
    """Smooth noise of about unit variance. Both shapes are (width, height)."""
    return cv2.resize(rng.standard_normal(cells[::-1], np.float32), size, interpolation=cv2.INTER_CUBIC)


def to_rgba(rgb: np.ndarray) -> np.ndarray:
    """Opaque bytes from colours between 0 and 1."""
    return cv2.cvtColor((rgb * 255).clip(0, 255).astype(np.uint8), cv2.COLOR_RGB2RGBA)


def cloth(assets: Assets, rng: np.random.Generator) -> np.ndarray:
    """Plain, striped, checked or printed fabric, with creases."""
    size = (_CLOTH_SIZE, _CLOTH_SIZE)
    stripes = np.sin(np.arange(_CLOTH_SIZE, dtype=np.float32) * rng.uniform(0.4, 2)) > rng.uniform(-0.3, 0.8)
    match rng.choice(["plain", "stripes", "checks", "print"], p=[0.55, 0.13, 0.12, 0.2]):
        case "stripes":
            pattern = np.rot90(np.tile(stripes, (_CLOTH_SIZE, 1)), int(rng.integers(2)))[..., None]
        case "checks":
            pattern = (stripes[:, None, None] / 2) + (stripes[:, None] / 2)
        case "print":
            pattern = backdrop(assets, rng, size)
        case _:
            pattern = np.zeros((*size, 1))
    first, second = random_colour(rng), random_colour(rng)
    creases = 1 + 0.06 * noise(rng, (20, 6), size) + 0.04 * noise(rng, (12, 30), size)
    return to_rgba((first + pattern * (second - first)) * creases[..., None])


@functools.cache
def strands(variant: int) -> np.ndarray:
    """Grey strands that run down the texture, with gaps in its alpha. Odd variants are curls."""
    rng, size = np.random.default_rng(variant), (128, 128)
    rows = (64, 32) if variant % 2 else (7, 4)
    fine, coarse = noise(rng, (96, rows[0]), size), noise(rng, (28, rows[1]), size)
    grey = STRAND_GREY + 0.09 * fine + 0.06 * coarse
    alpha = 0.55 + 0.2 * fine + 0.1 * coarse
    return (np.dstack([grey, grey, grey, alpha.clip(0.12, 1)]) * 255).clip(0, 255).astype(np.uint8)


def backdrop(
    assets: Assets, rng: np.random.Generator, size: tuple[int, int], least: float = 0.3
) -> np.ndarray:
    """A tinted window on a photo, `least` of its extent or more; blotches where there are no photos."""
    if assets.backdrops:
        photo = _decoded(assets.backdrops[rng.integers(len(assets.backdrops))])
    else:
        photo = rng.integers(40, 220, (rng.integers(4, 12),) * 2 + (1,), np.uint8).repeat(3, -1)
    extent = np.array(photo.shape[1::-1])
    window = (
        np.ceil((extent / size).min() * rng.uniform(least, 1) * np.array(size)).astype(int).clip(1, extent)
    )
    (x, y), (width, height) = rng.integers(extent - window + 1), window
    image = cv2.resize(photo[y : y + height, x : x + width], size)[:, :: rng.choice([-1, 1])]
    tint = np.exp(rng.normal(0, 0.1, (3, 3, 3)) + rng.normal(0, 0.08, 3)).astype(np.float32)
    return (image * cv2.resize(tint / 255, size)).clip(0, 1)


_decoded = functools.lru_cache(maxsize=2048)(decode)
