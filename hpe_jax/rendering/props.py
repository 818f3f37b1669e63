"""Things worn on the head or held before it."""

import numpy as np

from hpe_jax.geometry import rotations
from hpe_jax.rendering import meshes, textures
from hpe_jax.rendering.avatars import SKULL_CENTRE, Skull
from hpe_jax.rendering.meshes import Mesh, smoothstep, unit

_SIDES = np.array([[-1, 1, 1], [1, 1, 1]])  # times a point: it and its mirror image


def hat(skull: Skull, hair: list[Mesh], fabric: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    """A beanie, a cap or a brimmed hat, and the hair that shows below it."""
    front, back = rng.uniform(14, 34), rng.uniform(-22, 4)

    def rim(longitude: np.ndarray) -> np.ndarray:
        return back + (front - back) * (1 + np.cos(np.radians(longitude))) / 2

    longitude, up = np.linspace(-180, 180, 25), np.linspace(0, 1, 7)[:, None]
    outward = meshes.direction(longitude, rim(longitude) * (1 - up) + 90 * up)
    crown = skull.surface(outward, rng.uniform(8, 14) + rng.uniform(0, 25) * up)
    parts = [meshes.sheets(crown, outward)]
    kind = rng.choice(["beanie", "cap", "brimmed"], p=[0.35, 0.45, 0.2])
    if kind != "beanie":
        ahead = np.cos(np.radians(longitude))[:, None] * rng.choice([1, -1], p=[0.9, 0.1])
        level = unit(outward[0] * [1, 0, 1])
        brim = level * rng.uniform(30, 70) if kind == "brimmed" else [0, 0, -75] * ahead * (ahead > 0.3) ** 1
        brim = brim + meshes.length(brim)[:, None] * [0, rng.uniform(0, 0.35), 0]
        parts.append(meshes.sheets(np.stack([crown[0], crown[0] + brim]), unit(0.3 * level - [0, 1, 0])))

    def below(mesh: Mesh) -> Mesh:
        longitude, latitude = meshes.longitude_latitude(mesh.vertices - SKULL_CENTRE)
        covered = latitude > rim(longitude)
        tucked = skull.surface(unit(mesh.vertices - SKULL_CENTRE), 3.0)
        mesh = mesh.replace(vertices=np.where(covered[:, None], tucked, mesh.vertices))
        return mesh.part(~covered[mesh.triangles].all(1))

    return [meshes.merge(parts).replace(texture=fabric, gloss=0.02), *map(below, hair)]


def hood(skull: Skull, fabric: np.ndarray, rng: np.random.Generator) -> Mesh:
    """A hood or a headscarf: a shell that is open round the face and falls to the shoulders."""
    slack = rng.uniform(8, 32)
    around = np.linspace(0, 2 * np.pi, 25)
    opening = np.radians(rng.uniform(46, 58) - 6 * np.cos(2 * around))
    polar = opening + (np.pi - opening) * np.linspace(0, 1, 10)[:, None]
    outward = np.stack([np.sin(polar) * np.sin(around), np.sin(polar) * np.cos(around), -np.cos(polar)], -1)
    outward = outward @ rotations.about_axis(0, np.array(17.0)).T
    folds = rng.normal(0, 1, outward.shape)
    folds[:, -1], folds[-1] = folds[:, 0], 0
    shell = skull.surface(outward, slack + 6 + slack / 10 * folds[..., 0])
    drape = smoothstep(0.2, 0.8, outward[..., 1:2]) * smoothstep(-0.7, 0, outward[..., 2:])
    shell += drape * (outward * [50, 0, 50] + [0, 70, 10])
    return meshes.hanging(meshes.sheets(shell, unit(outward + 0.15 * folds))).replace(
        texture=fabric, gloss=0.02
    )


def collar(neck_joint: np.ndarray, fabric: np.ndarray, rng: np.random.Generator) -> Mesh:
    """A roll neck, a scarf or a lowered hood, which moves with the torso."""
    ring = meshes.direction(np.linspace(-180, 180, 15), 0)
    back, thickness = ring[:, 2], rng.uniform(10, 28)
    path = (
        neck_joint + ring * (48 + 0.7 * thickness) + np.outer(back, [0, -rng.uniform(15, 35), 0]) - [0, 8, 14]
    )
    roll = meshes.tubes(path, thickness * (1 + rng.uniform(0, 0.6) * back), 7)
    return roll.replace(weights=roll.weights[:, ::-1], texture=fabric, gloss=0.02)


def glasses(points: np.ndarray, rng: np.random.Generator) -> Mesh:
    """Spectacles, or one time in four sunglasses."""
    half_width, half_height = rng.uniform(23, 28), rng.uniform(13, 22)
    centre = np.array([half_width + 8, points[36:48, 1].mean() + rng.uniform(1, 8), points[27, 2] - 7])
    angle = np.linspace(0, 2 * np.pi, 15)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    outline = np.sign(circle) * np.abs(circle) ** rng.uniform(0.5, 1) * [half_width, half_height]
    rim = centre + np.column_stack([outline, 0.18 * outline[:, 0] + 0.1 * outline[:, 1] + 3])
    hinge, ear = rim[0] - [0, 0.4 * half_height, 0], np.abs(points[16]) * [1, -1, 1] + [5, -6, 12]
    arm = np.array(
        [
            [0, centre[1] - 7, centre[2] - 2],
            rim[7] - [0, 5, 0],
            rim[11],
            hinge,
            np.add(hinge, [10, 0, 8]),
            ear,
        ]
    )
    thickness = rng.uniform(0.8, 2.8)
    frame = [meshes.tubes(path * _SIDES[:, None], thickness, 4) for path in (rim, arm[:2], arm[3:])]
    parts = [meshes.merge(frame).painted(textures.random_colour(rng) * rng.choice([0.25, 0.8]))]
    if rng.random() < 0.25:
        lenses = np.stack([rim, 0 * rim + centre]) * _SIDES[:, None, None]
        parts.append(meshes.sheets(lenses, unit(lenses - [0, -35, 130])).painted(rng.uniform(0.03, 0.2)))
    return meshes.merge(parts).replace(gloss=0.7)


def headphones(skull: Skull, rng: np.random.Generator) -> Mesh:
    over = meshes.direction(np.repeat([-100, 100], 6), np.r_[-10:82:6j, 82:-10:6j])
    band = skull.surface(over, rng.uniform(14, 24))
    radii = rng.uniform([14, 30, 26], [24, 48, 40])
    cups = [meshes.ellipsoid(np.add(end, [0, 18, 0]), radii) for end in band[[0, -1]] * [0.92, 1, 1]]
    parts = meshes.merge([meshes.tubes(band, rng.uniform(5, 11)), *cups])
    return parts.painted(textures.random_colour(rng) * rng.choice([0.3, 1]), gloss=0.3)


def face_mask(points: np.ndarray, rng: np.random.Generator) -> Mesh:
    """Pleated cloth from the nose to under the chin, with loops to the ears."""
    top = points[28] + rng.uniform(0, 1) * (points[29] - points[28])
    chin, nose = points[8], points[30]
    middle = np.array([top, nose, (nose + chin) / 2 - [0, 0, 9], chin - [0, 2, 6], np.add(chin, [0, 15, 22])])
    middle = middle * [0, 1, 1] - [0, 0, 7]
    edge = np.linspace(points[15] + [3, -2, -20], points[11] + [5, 14, 8], 5)
    across = np.linspace(-1, 1, 13)[:, None]
    bulge = np.abs(across) ** np.array([1.1, 1.7, 2.3, 2.3, 2])[:, None, None]
    cloth = middle[:, None] + (edge - middle)[:, None] * bulge
    cloth[..., 0] = edge[:, :1] * np.sin(across[:, 0] * 1.2) / np.sin(1.2)
    colour = [[0.6, 0.75, 0.88], [0.9, 0.9, 0.9], [0.1, 0.1, 0.1], textures.random_colour(rng)][
        rng.integers(4)
    ]
    pleats = textures.to_rgba(0.93 + 0.05 * textures.noise(rng, (2, 14), (4, 32))[..., None].repeat(3, -1))
    ear = points[16] + [6, 0, 14]
    loops = (
        np.array([[edge[0], ear - [0, 4, 0]], [edge[3], np.add(ear, [-3, 45, 0])]]) * _SIDES[:, None, None]
    )
    parts = [meshes.sheets(cloth, unit(cloth - [0, 15, 60])), meshes.tubes(loops, 1.3, 3)]
    return meshes.merge(parts).painted(colour, texture=pleats, gloss=0.02)


def hand(skull: Skull, skin: np.ndarray, rng: np.random.Generator) -> Mesh:
    """A hand and forearm, with the palm against the chin, the mouth, a cheek or the brow."""
    # Built with the fingers up (-y) and the palm towards +z.
    along = np.array([0, 0.35, 0.65, 0.92, 1])
    bend = rng.uniform(0.1, 2.2) * rng.uniform(0.7, 1.2, (5, 1)) * along
    fan = np.array([-1.5, -0.5, 0.5, 1.5, 3])[:, None] * rng.uniform(0, 0.16) + np.c_[[0, 0, 0, 0, 0.5]]
    heading = np.stack([np.sin(fan) * np.cos(bend), -np.cos(fan) * np.cos(bend), np.sin(bend)], -1)
    knuckles = np.array([[-29, -32, 0], [-10, -40, 0], [10, -42, 0], [29, -38, 0], [34, 22, 4]])
    bones = np.diff(along, prepend=0) * np.c_[[68, 84, 90, 82, 70]]
    fingers = meshes.tubes(knuckles[:, None] + np.cumsum(heading * bones[..., None], 1), [11, 10, 9, 8, 2], 5)
    wrist = np.array([[0, 30, 0], [0, 65, -2], [0, 150, -25], [0, 330, -70]])
    whole = meshes.merge(
        [fingers, meshes.ellipsoid(0, np.array([46, 60, 18])), meshes.tubes(wrist, [26, 26, 34, 42])]
    )

    longitude, latitude = rng.uniform(-95, 95), rng.uniform(-60, -15) if rng.random() < 0.8 else 25
    turn = rotations.about_axis(1, np.array(-longitude)) @ rotations.about_axis(
        2, np.array(rng.normal(0, 30))
    )
    turn = turn * [rng.choice([-1, 1]), 1, 1]
    place = skull.surface(meshes.direction([longitude], latitude), rng.uniform(25, 55))
    place[:, 1] += 25
    return whole.painted(skin, vertices=whole.vertices @ turn.T + place, normals=whole.normals @ turn.T)


def rods(rng: np.random.Generator) -> Mesh:
    """Cables, pens, a microphone's stem or bars, across the face."""
    count = rng.integers(1, 4)
    middle = rng.normal([0, 0, -85], [45, 45, 10], (count, 1, 3))
    heading = unit(rng.normal(0, [1, 1, 0.15]) + rng.normal(0, 0.2, (count, 1, 3)))
    along = np.linspace(-1, 1, 6)[:, None]
    paths = middle + heading * along * rng.uniform(80, 350) + rng.normal(0, 20, (count, 1, 3)) * along**2
    return meshes.tubes(paths, np.exp(rng.uniform(0.4, 2.3)), 5).painted(textures.random_colour(rng))
