"""Hair: an avatar's own, another's wig, or strands grown over the skull."""

import numpy as np

from hpe_jax.rendering import meshes, textures
from hpe_jax.rendering.assets import Assets
from hpe_jax.rendering.avatars import SKULL_CENTRE, Avatar, Skull
from hpe_jax.rendering.meshes import Mesh, length, smoothstep, unit

# Black, dark brown, brown, auburn, blond, grey and white, and how common each is.
_COLOURS = np.array([
    [0.1, 0.09, 0.09], [0.2, 0.15, 0.12], [0.36, 0.26, 0.18], [0.48, 0.27, 0.16],
    [0.7, 0.58, 0.4], [0.5, 0.49, 0.48], [0.8, 0.79, 0.76],
])  # fmt: skip
_SHARES = (0.3, 0.3, 0.17, 0.04, 0.1, 0.06, 0.03)
# The hairline's latitude at each longitude: forehead, temple, sideburn, over the ear, nape.
_HAIRLINE = ((0, 30, 48, 62, 72, 82, 88, 112, 130, 150, 180), (36, 36, 30, 10, -14, -14, 4, 2, -28, -44, -46))
# For each cut: how common it is, the range of its strands' length and of its volume in mm.
_CUTS = {
    "shaved": (0.12, (0, 0), (0, 0)),
    "short": (0.42, (30, 75), (4, 18)),
    "shaggy": (0.1, (80, 140), (8, 22)),
    "curly": (0.08, (25, 70), (12, 45)),
    "long": (0.15, (170, 380), (6, 22)),
    "tied": (0.13, (150, 200), (3, 9)),
}
_STRANDS, _STEPS = 150, 7
_DOWN = np.array([0, 1, 0])


def random_hair(avatar: Avatar, assets: Assets, rng: np.random.Generator) -> list[Mesh]:
    colour = _COLOURS[rng.choice(len(_COLOURS), p=_SHARES)] * rng.uniform(0.75, 1.2)
    gloss = rng.uniform(0.03, 0.3)
    wigs = [other for other in assets.avatars if other.wig]
    kind = rng.random()
    if kind < 0.12 and wigs:
        return [_wig(wigs[rng.integers(len(wigs))], avatar.skull, colour).replace(gloss=gloss)]
    if kind < (0.17 if avatar.wig else 0.3):
        return []  # bald under a wig, or with hair in its own texture
    if not avatar.wig and rng.random() < 0.5:
        colour = avatar.hair * rng.uniform(0.8, 1.4)
    return [_grown(avatar, colour, rng).replace(gloss=gloss)]


def beard(head: Mesh, points: np.ndarray, rng: np.random.Generator) -> Mesh:
    """Stubble, a goatee or a full beard, on a head with these landmarks."""
    x, y, z = head.vertices.T
    cheek_line = points[33, 1] + 4 + rng.uniform(-0.3, 0.1) * np.abs(x)
    lips = length((head.vertices - points[48:60].mean(0)) / [30, 12, 40])
    cover = smoothstep(-5, 8, y - cheek_line) * smoothstep(0.9, 1.2, lips) * smoothstep(105, 85, y)
    cover *= smoothstep(10, -10, z - rng.choice([12, 58, 58])) * rng.uniform(0.5, 1)
    shell = _scalp(head, cover, np.array([0, 0.7, -0.7]))
    colour = _COLOURS[rng.choice(len(_COLOURS), p=_SHARES)] / textures.STRAND_GREY
    return shell.painted(colour, shell.colour[:, 3], uv=2 * shell.uv, texture=textures.strands(1))


def _wig(owner: Avatar, skull: Skull, colour: np.ndarray) -> Mesh:
    """The owner's wig, fitted to another skull and dyed."""
    assert owner.wig
    outward = unit(owner.wig.vertices - SKULL_CENTRE)
    growth = (skull.radius(outward) - owner.skull.radius(outward)).clip(-8, 40)
    dye = colour / (owner.wig.texture[::16, ::16, :3].mean((0, 1)) / 255 + 0.02)
    return owner.wig.painted(dye, vertices=owner.wig.vertices + outward * growth[:, None])


def _grown(avatar: Avatar, colour: np.ndarray, rng: np.random.Generator) -> Mesh:
    cut = rng.choice(list(_CUTS), p=[share for share, *_ in _CUTS.values()])
    reach, volume = (rng.uniform(*span) for span in _CUTS[cut][1:])
    balding = rng.uniform(0.2, 1) if avatar.wig and cut in ("shaved", "short") and rng.random() < 0.4 else 0
    line = np.array(_HAIRLINE[1]) + rng.normal(0, 3, 11) + np.r_[[rng.uniform(-6, 10)] * 3, [0] * 8]

    def cover(points: np.ndarray) -> np.ndarray:
        """1 where hair grows, 0 where none does."""
        longitude, latitude = meshes.longitude_latitude(points - SKULL_CENTRE)
        above = latitude - np.interp(np.abs(longitude), _HAIRLINE[0], line)
        crown = smoothstep(18, 38, latitude) * smoothstep(-40, 20, 220 * balding - 60 - points[..., 2])
        return smoothstep(-7, 7, above) * (1 - crown * (balding > 0))

    # Strands run away from a whorl, or towards the band that ties them.
    pole = meshes.direction(
        180 + rng.normal(0, 12), rng.uniform(-25, 50) if cut == "tied" else rng.uniform(45, 70)
    )
    parts = [_scalp(avatar.head, cover(avatar.head.vertices), pole)]
    if cut != "shaved":
        roots = unit(rng.normal(size=(4 * _STRANDS, 3)))
        roots = roots[cover(avatar.skull.surface(roots)) > 0.8][:_STRANDS]
        parts.append(_locks(avatar.skull, roots, pole, cut, reach, volume, rng))
    if cut == "tied":
        parts.append(_tail(avatar.skull.surface(pole[None])[0], pole, rng))
    hair = meshes.hanging(meshes.merge(parts))
    curls = cut in ("curly", "shaved")
    texture = textures.strands(2 * int(rng.integers(4)) + curls)
    return hair.replace(colour=hair.colour * np.r_[colour / textures.STRAND_GREY, 1], texture=texture)


def _scalp(head: Mesh, cover: np.ndarray, pole: np.ndarray) -> Mesh:
    """A shell just over the skin, which frays at the hairline."""
    scalp = head.painted(0.85, cover).part((cover > 0.2)[head.triangles].any(1))
    outward = unit(scalp.vertices - SKULL_CENTRE)
    along = outward @ pole
    round_pole = unit(outward - along[:, None] * pole)[:, 0]
    uv = np.column_stack([np.arcsin(round_pole) * 0.5, np.arccos(along.clip(-1, 1)) * 0.7])
    return scalp.replace(vertices=scalp.vertices + 1.5 * scalp.normals, uv=uv, closed=False)


def _locks(
    skull: Skull,
    roots: np.ndarray,
    pole: np.ndarray,
    cut: str,
    reach: float,
    volume: float,
    rng: np.random.Generator,
) -> Mesh:
    """Ribbons that follow the comb over the skull, and then fall."""
    count = len(roots)
    height = volume * rng.uniform(0.3, 1, count)
    step = reach * rng.uniform(0.75, 1.1, count) / _STEPS
    if cut == "short":  # shorter at the sides
        trimmed = 1 - rng.uniform(0.3, 0.8) * smoothstep(-0.7, -0.2, roots[:, 1])
        height, step = height * trimmed, step * trimmed
    parting, mess = rng.normal(0, 0.2), rng.uniform(0.03, 0.3) * {"curly": 4, "tied": 0.3}.get(cut, 1)
    swept = rng.choice([0, 1.3, 2.5]) if cut in ("short", "shaggy") else rng.uniform(0.8, 2)
    comb = np.sign(roots[:, :1] - parting) * [swept, 0, 0] + [0, 0, rng.uniform(0, 0.9) * swept]
    comb = comb * smoothstep(0.6, -0.3, roots[:, 2:]) + rng.normal(0, mess, (count, 3))
    fringe_y, opening = rng.uniform(-95, -50), rng.uniform(52, 72)

    path = [skull.surface(roots, 1.0)]
    for index in range(_STEPS):
        outward = unit(path[-1] - SKULL_CENTRE)
        falling = smoothstep(-0.25, 0.1, outward[:, 1:2]) * (cut not in ("tied", "short", "curly"))
        if cut == "tied":
            heading = pole + mess * comb
        else:
            heading = unit(outward - pole) + comb + 0.5 * _DOWN + rng.normal(0, mess, (count, 3))
        heading = unit(heading - (heading * outward).sum(-1, keepdims=True) * outward)
        heading += falling * (_DOWN + rng.normal(0, mess / 2, (count, 3)) + [0, 0, 0.1] - heading)
        offset = path[-1] + heading * step[:, None] - SKULL_CENTRE
        resting = skull.radius(offset) + 2 + height * min(1, (index + 1) / 2)
        distance = np.maximum(resting, resting + falling[:, 0] * (length(offset) - resting))
        point = SKULL_CENTRE + unit(offset) * distance[:, None]
        over_face = (point[:, 1] > fringe_y) & (np.abs(point[:, 0]) < opening) & (point[:, 2] < 60)
        path.append(np.where(over_face[:, None], path[-1] + 0.01 * heading, point))
    return _ribbons(np.stack(path, 1), rng.uniform(9, 15) if cut != "long" else 17, rng)


def _ribbons(paths: np.ndarray, half_width: float, rng: np.random.Generator) -> Mesh:
    count, points = paths.shape[:2]
    outward = paths - SKULL_CENTRE
    outward[..., 1] = np.minimum(outward[..., 1], 10)
    outward = unit(unit(outward) + rng.normal(0, 0.13, (count, 1, 3)))
    along = np.linspace(0, 1, points)
    across = (
        unit(np.cross(np.gradient(paths, axis=1), outward)) * (half_width * (1 - 0.5 * along**2))[:, None]
    )
    ribbons = meshes.sheets(np.stack([paths - across, paths + across], 2), outward[:, :, None])
    extent = length(paths[:, -1] - paths[:, 0]) / 130
    scale = np.column_stack([np.full(count, half_width / 90), extent])
    uv = ribbons.uv.reshape(count, -1, 2) * scale[:, None] + rng.random((count, 1, 2))
    shade = rng.normal(1, 0.1, (count, 1)) * (0.85 + 0.3 * along)
    alpha = np.tile(np.interp(along, [0, 0.15, 0.6, 1], [0.55, 0.85, 0.75, 0.35]), count)
    return ribbons.painted(shade.repeat(2).reshape(-1, 1), alpha.repeat(2), uv=uv.reshape(-1, 2))


def _tail(band: np.ndarray, outward: np.ndarray, rng: np.random.Generator) -> Mesh:
    """A bun or a ponytail."""
    if rng.random() < 0.45:
        radii = rng.uniform(28, 45, 3)
        return meshes.ellipsoid(band + 0.5 * radii * outward, radii)
    along = np.linspace(0, 1, 8)[:, None]
    path = band + outward * (55 * along**0.5 - 8) + _DOWN * rng.uniform(110, 280) * along**1.7
    return meshes.tubes(path, rng.uniform(16, 30) * np.array([0.6, 0.7, 1, 1.1, 1, 0.85, 0.6, 0.1]))
