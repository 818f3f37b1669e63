"""Textured triangle meshes in the head's frame, in millimetres, and the shapes that props are made of."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

WHITE = np.full((1, 1, 4), 255, np.uint8)
_PER_VERTEX = ("vertices", "normals", "uv", "weights", "colour", "decal_uv")


@dataclasses.dataclass(frozen=True, eq=False)
class Mesh:
    """A surface whose albedo is `colour` times `texture`, with `decal` blended over it."""

    vertices: np.ndarray  # n × 3
    triangles: np.ndarray  # m × 3
    normals: np.ndarray  # n × 3
    uv: np.ndarray  # n × 2, from the texture's top left
    weights: np.ndarray  # n × 3: the shares of the torso, the neck and the head
    colour: (
        np.ndarray
    )  # n × RGBA; the surface is cut away where this alpha and the texture's sum to under 1.1
    decal_uv: np.ndarray  # n × 3: u, v and the decal's opacity
    texture: np.ndarray  # RGBA bytes
    decal: np.ndarray  # RGBA bytes
    gloss: float = 0.1
    closed: bool = False  # its inside never shows

    def replace(self, **changes: Any) -> "Mesh":
        return dataclasses.replace(self, **changes)

    def part(self, keep: np.ndarray) -> "Mesh":
        """The triangles that a mask selects, without the vertices that they leave unused."""
        triangles = self.triangles[keep]
        used = np.bincount(triangles.ravel(), minlength=len(self.vertices)) > 0
        columns = {name: getattr(self, name)[used] for name in _PER_VERTEX}
        return self.replace(triangles=(np.cumsum(used) - 1)[triangles], **columns)

    def painted(self, rgb: Any, alpha: Any = 1.0, **changes: Any) -> "Mesh":
        colour = np.empty((len(self.vertices), 4), np.float32)
        colour[:, :3], colour[:, 3] = rgb, alpha
        return self.replace(colour=colour, **changes)


def plain(vertices: np.ndarray, triangles: np.ndarray, normals: np.ndarray, uv: np.ndarray) -> Mesh:
    """A white mesh that moves with the head."""
    count = len(vertices)
    weights = np.broadcast_to(np.array([0, 0, 1], np.float32), (count, 3))
    colour, decal_uv = np.ones((count, 4), np.float32), np.zeros((count, 3), np.float32)
    return Mesh(vertices, triangles, normals, uv, weights, colour, decal_uv, WHITE, WHITE)


def merge(meshes: Sequence[Mesh]) -> Mesh:
    """One mesh, with the material of the first."""
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    triangles = np.concatenate([mesh.triangles + start for mesh, start in zip(meshes, starts, strict=True)])
    columns = {name: np.concatenate([getattr(mesh, name) for mesh in meshes]) for name in _PER_VERTEX}
    return meshes[0].replace(triangles=triangles, **columns)


def sheets(points: np.ndarray, normals: np.ndarray) -> Mesh:
    """Grids of points, `... × rows × columns × 3`, with u along each row and v down the rows."""
    rows, columns = points.shape[-3:-1]
    triangles, uv = _grid(rows, columns)
    count = points.size // (3 * rows * columns)
    triangles = (triangles + rows * columns * np.arange(count)[:, None, None]).reshape(-1, 3)
    normals = np.broadcast_to(normals, points.shape)
    return plain(points.reshape(-1, 3), triangles, normals.reshape(-1, 3), np.tile(uv, (count, 1)))


def tubes(paths: np.ndarray, radii: Any, sides: int = 6) -> Mesh:
    """Tubes round paths of `... × points × 3`, with a radius for each point."""
    tangent = unit(np.gradient(paths, axis=-2))
    across = unit(np.cross(tangent, [0.37, 0.11, 0.92]))  # an axis that no prop runs along
    angle = np.linspace(0, 2 * np.pi, sides + 1)[:, None]
    normals = across[..., None, :] * np.cos(angle) + np.cross(tangent, across)[..., None, :] * np.sin(angle)
    return sheets(paths[..., None, :] + np.asarray(radii)[..., None, None] * normals, normals)


def ellipsoid(centre: Any, radii: Any) -> Mesh:
    sphere = direction(np.linspace(-180, 180, 11), np.linspace(-90, 90, 7)[:, None])
    return sheets(sphere * radii + centre, unit(sphere / radii))


def direction(longitude: Any, latitude: Any) -> np.ndarray:
    """Unit vectors from degrees. Longitude 0 is the way the face points, and latitude 90 is up."""
    longitude, latitude = np.broadcast_arrays(np.radians(longitude), np.radians(latitude))
    ring = np.cos(latitude)
    return np.stack([np.sin(longitude) * ring, -np.sin(latitude), -np.cos(longitude) * ring], -1)


def longitude_latitude(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = vectors[..., 0], vectors[..., 1], vectors[..., 2]
    return np.degrees(np.arctan2(x, -z)), np.degrees(np.arctan2(-y, np.hypot(x, z)))


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (length(vectors)[..., None] + 1e-9)


def smoothstep(start: Any, end: Any, x: Any) -> np.ndarray:
    """0 at `start`, rising smoothly to 1 at `end`, which may be the smaller."""
    t = np.clip((x - start) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)


def hanging(mesh: Mesh) -> Mesh:
    """The mesh with its lower end following the torso, as long hair and hoods do."""
    loose = smoothstep(0, 150, mesh.vertices[:, 1])
    return mesh.replace(weights=np.stack([loose**2, 2 * loose * (1 - loose), (1 - loose) ** 2], -1))


@functools.cache
def _grid(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1, 1)
    triangles = corner + np.array([[0, 1, columns], [1, columns + 1, columns]])
    uv = np.stack(np.meshgrid(np.linspace(0, 1, columns), np.linspace(0, 1, rows)), -1)
    return triangles.reshape(-1, 3), uv.reshape(-1, 2)
