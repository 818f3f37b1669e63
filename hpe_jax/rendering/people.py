"""A random person: an avatar with another face, shape, hair, clothes and props."""

import dataclasses

import numpy as np

from hpe_jax.rendering import face, hair, props, textures
from hpe_jax.rendering.assets import Assets
from hpe_jax.rendering.avatars import Avatar
from hpe_jax.rendering.meshes import WHITE, Mesh, smoothstep


@dataclasses.dataclass(frozen=True, eq=False)
class Person:
    """In the head's frame, in millimetres from the landmarks' centroid."""

    name: str  # the avatar's
    meshes: tuple[Mesh, ...]
    landmarks: np.ndarray  # 68 × 3
    joints: np.ndarray  # 2 × 3: the neck's and the head's


def random_person(
    assets: Assets,
    rng: np.random.Generator,
    *,
    occluders: bool = True,
    avatar: Avatar | None = None,
    uniform: np.ndarray | None = None,
) -> Person:
    """Draws a person.

    Args:
        assets: what to make the person from.
        rng: decides everything else.
        occluders: whether a hand or rods may be fixed before the face, which suits only still pictures.
        avatar: the one to start from; any by default.
        uniform: the cloth to wear, from `textures.cloth`; any by default.
    """
    avatar = avatar or assets.avatars[rng.integers(len(assets.avatars))]
    if assets.faces and rng.random() < 0.78:
        head, points, skin = face.photo_face(avatar, assets, rng)
    else:
        head, points, skin = face.own_face(avatar, rng)
    if uniform is None and rng.random() < 0.8:
        uniform = textures.cloth(assets, rng)
    parts = [head.replace(gloss=rng.uniform(0.03, 0.3)), _dressed(avatar, skin, uniform, rng)]

    headwear = rng.random()
    if headwear < 0.045:
        parts.append(props.hood(avatar.skull, textures.cloth(assets, rng), rng))
    elif headwear < 0.15:
        parts += props.hat(
            avatar.skull, hair.random_hair(avatar, assets, rng), textures.cloth(assets, rng), rng
        )
    else:
        parts += hair.random_hair(avatar, assets, rng)
    extras = (
        (0.2, lambda: props.glasses(points, rng)),
        (0.08, lambda: hair.beard(head, points, rng)),
        (
            0.2,
            lambda: props.collar(
                avatar.joints[0], textures.cloth(assets, rng) if uniform is None else uniform, rng
            ),
        ),
        (0.04, lambda: props.headphones(avatar.skull, rng)),
        (0.08, lambda: props.face_mask(points, rng)),
        (0.1 * occluders, lambda: props.hand(avatar.skull, skin, rng)),
        (0.05 * occluders, lambda: props.rods(rng)),
    )
    parts += [make() for share, make in extras if rng.random() < share]
    return _reshaped(Person(avatar.name, tuple(parts), points, avatar.joints), rng)


def _dressed(avatar: Avatar, skin: np.ndarray, fabric: np.ndarray | None, rng: np.random.Generator) -> Mesh:
    """The torso in its own clothes or the fabric, stretched to the floor to hide where the bust ends."""
    x, y, z = avatar.torso.vertices.T
    y = y + rng.uniform(-0.05, 0.3) * (np.abs(x) - 70).clip(0, 130) * smoothstep(
        400, 200, y
    )  # sloping shoulders
    legs = smoothstep(470, 540, y)
    vertices = np.column_stack([x * (1 - 0.15 * legs), y + 900 * legs, z])
    opacity = np.where(avatar.bare, rng.random() < 0.3, 1) * (fabric is not None)
    decal_uv = np.column_stack([(x + 0.4 * z) / 400, (y - 0.5 * np.abs(z - 90)) / 400, opacity])
    tint = np.where(avatar.bare[:, None], skin / avatar.skin, rng.uniform(0.6, 1.1))
    return avatar.torso.painted(
        tint, vertices=vertices, decal=WHITE if fabric is None else fabric, decal_uv=decal_uv
    )


def _reshaped(person: Person, rng: np.random.Generator) -> Person:
    """Other proportions, by a warp that is symmetric and leaves the face level."""
    scale = np.exp(rng.normal(0, [0.045, 0.035, 0.045]))
    crown, occiput, jowls, neck, shoulders = rng.normal(
        [0, 0, 0.03, -13, -0.08], [0.08, 0.08, 0.06, 12, 0.07]
    )

    def warp(points: np.ndarray) -> np.ndarray:
        x, y, z = points.astype(np.float32).T
        width = (
            1 + jowls * smoothstep(-40, 60, y) * smoothstep(190, 110, y) + shoulders * smoothstep(110, 190, y)
        )
        y = y + crown * np.minimum(y + 65, 0) + neck * smoothstep(70, 170, y)
        return np.column_stack([x * width, y, z + occiput * (z - 70).clip(0, 130)]) * scale

    points = warp(person.landmarks)
    origin = points.mean(0)
    parts = [
        mesh.replace(vertices=warp(mesh.vertices) - origin) for mesh in person.meshes if len(mesh.triangles)
    ]
    return Person(person.name, tuple(parts), points - origin, warp(person.joints) - origin)
