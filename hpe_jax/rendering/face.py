"""Giving an avatar another face: a photo's proportions and its picture, or just an expression."""

import cv2
import numpy as np

from hpe_jax.geometry import landmarks
from hpe_jax.rendering import textures
from hpe_jax.rendering.assets import FRONTAL_DEG, Assets, aligned, decode
from hpe_jax.rendering.avatars import OUTER_LANDMARKS, Avatar, face_share
from hpe_jax.rendering.meshes import Mesh, smoothstep

_SKIN_OUTLINE = [1, 3, 5, 11, 13, 15, 28]  # the cheeks and the nose


def own_face(avatar: Avatar, rng: np.random.Generator) -> tuple[Mesh, np.ndarray, np.ndarray]:
    """The avatar's head with a random expression, its landmarks, and its skin's colour."""
    strengths = rng.uniform(0, [0.7, 1, 1, 1]) * (rng.random(4) < 0.3)
    head, points = _moved(avatar, np.tensordot(strengths, avatar.expressions, 1))
    skin = _varied(avatar.skin, rng)
    return head.painted(skin / avatar.skin), points, skin


def photo_face(
    avatar: Avatar, assets: Assets, rng: np.random.Generator
) -> tuple[Mesh, np.ndarray, np.ndarray]:
    """As `own_face`, with a photo's face laid over the avatar's by a spline through the landmarks."""
    photo = assets.faces[rng.integers(len(assets.faces))]
    image, pixels = decode(photo.image), photo.points
    turned = abs(photo.azimuth) >= FRONTAL_DEG  # then its near half, at x > 0, is laid over both
    if photo.azimuth < 0 if turned else rng.random() < 0.5:
        image, pixels = image[:, ::-1], landmarks.mirror(pixels) + np.array([image.shape[1] - 1, 0, 0])

    # The mesh moves by the photo's difference from the mean face, less any turn, so the pose stays exact.
    difference = aligned(pixels, assets.mean_face) - assets.mean_face
    offsets = avatar.spline @ (difference[:OUTER_LANDMARKS] * landmarks.radius(avatar.landmarks)).astype(
        np.float32
    )
    rest = np.concatenate([avatar.head.vertices, avatar.landmarks])
    eyelids = rng.uniform(0.3, 1) * (rng.random() < 0.35) * avatar.expressions[2]
    head, points = _moved(avatar, offsets * face_share(rest)[:, None] + eyelids)

    albedo, photo_skin = _unlit(image, pixels[:, :2], rng.uniform(0.4, 0.9))
    skin = _varied(avatar.skin**0.7 * photo_skin**0.3, rng)
    spline = avatar.folded_spline if turned else avatar.spline[:-68]
    uv = (spline @ pixels[:OUTER_LANDMARKS, :2].astype(np.float32) + 0.5) / image.shape[1::-1]
    decal_uv = np.column_stack([uv, _opacity(avatar, 68 if turned else 46)])
    relative = albedo / photo_skin
    grey = relative.mean(-1, keepdims=True)  # the tints of the photo's own light are weakened too
    decal = textures.to_rgba((grey + 0.6 * (relative - grey)) * skin.astype(np.float32))
    return head.painted(skin / avatar.skin, decal=decal, decal_uv=decal_uv), points, skin


def _moved(avatar: Avatar, offsets: np.ndarray) -> tuple[Mesh, np.ndarray]:
    return avatar.head.replace(vertices=avatar.head.vertices + offsets[:-68]), avatar.landmarks + offsets[
        -68:
    ]


def _varied(skin: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return ((skin + rng.uniform(0, 0.35) * (skin.mean() - skin)) * rng.uniform(0.8, 1.08)).clip(0.02, 0.95)


def _unlit(image: np.ndarray, points: np.ndarray, strength: float) -> tuple[np.ndarray, np.ndarray]:
    """The photo with some of its broad shading divided out, and its skin's colour."""
    pixels = image.astype(np.float32) / 255 + 0.02
    face, cheeks = np.zeros((2, *image.shape[:2]), np.float32)
    cv2.fillConvexPoly(face, cv2.convexHull(points.astype(np.int32)), 1)
    cv2.fillConvexPoly(cheeks, cv2.convexHull(points[_SKIN_OUTLINE].astype(np.int32)), 1)
    skin = np.median(pixels[cheeks > 0][::7], 0)
    window = (int(landmarks.radius(points)) | 1,) * 2
    shading = (cv2.blur(pixels[..., 1] * face, window) + 0.02 * skin[1]) / (cv2.blur(face, window) + 0.02)
    return pixels * ((skin[1] / shading) ** strength)[..., None].astype(np.float32), skin


def _opacity(avatar: Avatar, depth_mm: float) -> np.ndarray:
    """The photo fades out below the jaw, at the hairline, and as deep in the head as it could see."""
    _, y, z = avatar.head.vertices.T
    jaw = avatar.landmarks[8::-1]
    below_jaw = y - np.interp(z, np.sort(jaw[:, 2]), np.sort(jaw[:, 1])[::-1])
    return smoothstep(depth_mm, depth_mm - 28, z) * smoothstep(-112, -78, y) * smoothstep(6, -8, below_jaw)
