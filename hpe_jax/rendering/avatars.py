"""Reading an avatar, and the work on it that every person made from it shares."""

import dataclasses
import io
import zipfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from scipy import interpolate, ndimage, sparse

from hpe_jax.rendering import meshes
from hpe_jax.rendering.meshes import Mesh, length, smoothstep, unit

SKULL_CENTRE = np.array([0, -45, 72], np.float32)
OUTER_LANDMARKS = 60  # the inner lips, which follow, coincide on a closed mouth
_TEXTURE_SIZE = 512
_SKULL_STEP_DEG = 7.5


@dataclasses.dataclass(frozen=True, eq=False)
class Skull:
    """The head as a distance from `SKULL_CENTRE` in each direction, without its ears. Props rest on it."""

    radii: np.ndarray  # latitudes × longitudes

    @classmethod
    def around(cls, vertices: np.ndarray) -> "Skull":
        row, column = np.round(_skull_cells(vertices - SKULL_CENTRE)).astype(int)
        radii = np.zeros((round(180 / _SKULL_STEP_DEG) + 1, round(360 / _SKULL_STEP_DEG) + 1), np.float32)
        np.maximum.at(radii, (row, column), length(vertices - SKULL_CENTRE))
        nearest = ndimage.distance_transform_edt(radii == 0, return_distances=False, return_indices=True)
        radii = ndimage.median_filter(radii[tuple(nearest)], 5, mode="mirror")
        radii[-1] = radii[-2:].mean()
        return cls(ndimage.gaussian_filter(radii, 0.7, mode="nearest"))

    def radius(self, directions: np.ndarray) -> np.ndarray:
        return ndimage.map_coordinates(self.radii, _skull_cells(directions), order=1, mode="nearest")

    def surface(self, directions: np.ndarray, above: np.ndarray | float = 0.0) -> np.ndarray:
        return SKULL_CENTRE + directions * (self.radius(directions) + above)[..., None]


@dataclasses.dataclass(frozen=True, eq=False)
class Avatar:
    name: str
    head: Mesh
    torso: Mesh
    wig: Mesh | None
    skull: Skull
    joints: np.ndarray  # 2 × 3: the neck's and the head's
    landmarks: np.ndarray  # 68 × 3
    expressions: np.ndarray  # 4 × (head vertices + 68) × 3
    spline: np.ndarray  # (head vertices + 68) × 60: spreads values at the outer landmarks over the head
    folded_spline: np.ndarray  # head vertices × 60: the same, with both halves reading the half at x > 0
    skin: np.ndarray  # RGB
    hair: np.ndarray  # RGB of the crown; the skin's where the head is bald
    bare: np.ndarray  # for each vertex of the torso, whether it shows skin


def load_avatar(path: Path) -> Avatar:
    """Reads an `.npz` file in the form that docs/rendering.md lays out."""
    try:
        with np.load(path) as file:
            return _prepare(path.stem, dict(file))
    except (OSError, ValueError, KeyError, IndexError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not an avatar as docs/rendering.md lays out: {error!r}") from error


def _prepare(name: str, arrays: dict[str, np.ndarray]) -> Avatar:
    vertices, weights = arrays["vertices_mm"].astype(np.float32), arrays["weights"].astype(np.float32)
    triangles, is_wig, marks = arrays["triangles"].astype(int), arrays["is_wig"], arrays["landmark_vertices"]
    points = vertices[marks].reshape(68, 3)
    whole = meshes.plain(vertices, triangles, vertices, arrays["uv"].astype(np.float32))
    whole = whole.replace(weights=weights, texture=_decode(arrays["texture"]))
    mesh, averaging = _decimate(whole, points)
    on_wig = (averaging @ is_wig > 0.5)[mesh.triangles].all(1)
    on_head = (mesh.weights[:, 0] < 0.6)[mesh.triangles].any(1) & ~on_wig
    head = mesh.part(on_head).replace(closed=True)
    torso = mesh.part(~on_head & ~on_wig).replace(closed=True, gloss=0.02)

    to_head = averaging[np.unique(mesh.triangles[on_head])]
    offsets = arrays["expressions_mm"].astype(np.float32)
    spline = interpolate.RBFInterpolator(
        points[:OUTER_LANDMARKS], np.eye(OUTER_LANDMARKS), kernel="linear", degree=1, smoothing=2.0
    )
    cheeks = length(np.abs(head.vertices) - [42, 0, 0]) < 25
    skin = np.median(_texels(head)[cheeks], 0)
    return Avatar(
        name=name,
        head=head,
        torso=torso,
        wig=mesh.part(on_wig).replace(texture=_decode(arrays["wig_texture"])) if on_wig.any() else None,
        skull=Skull.around(vertices[~is_wig & (weights[:, 0] < 0.5)]),
        joints=arrays["joints_mm"].reshape(2, 3),
        landmarks=points,
        expressions=np.stack([np.concatenate([to_head @ offset, offset[marks]]) for offset in offsets]),
        spline=spline(np.concatenate([head.vertices, points])).astype(np.float32),
        folded_spline=spline(np.column_stack([np.abs(head.vertices[:, 0]), head.vertices[:, 1:]])).astype(
            np.float32
        ),
        skin=skin,
        hair=np.median(_texels(head)[head.vertices[:, 1] < head.vertices[:, 1].min() + 35], 0),
        bare=(length(_texels(torso) - skin) < 0.17) & (torso.vertices[:, 1] < 230),
    )


def _decimate(mesh: Mesh, landmarks: np.ndarray) -> tuple[Mesh, sparse.csr_array]:
    """Vertex clustering, finest at the eyes, nose and mouth. Also returns the matrix that averages them."""
    vertices, count = mesh.vertices, len(mesh.vertices)
    welded = _labels(vertices)
    corners = welded[mesh.triangles]
    edges = sparse.coo_array(
        (np.ones(corners.size), (corners.ravel(), np.roll(corners, 1, 1).ravel())), (count,) * 2
    )
    piece = sparse.csgraph.connected_components(edges, directed=False)[1][welded]  # such as an eyeball
    to_features = length(vertices[:, None] - landmarks[27:]).min(1)
    cell_mm = np.array([3.5, 7, 10, 16, 30])[np.digitize(to_features, [7, 100, 190, 290])]
    cluster = _labels(np.column_stack([np.floor(vertices / cell_mm[:, None]), cell_mm, piece]))
    # A cluster keeps one place, but a vertex for each side of a seam in the texture.
    label = _labels(np.column_stack([cluster, np.floor(mesh.uv * 12)]))
    averaging = _averaging(label)
    by_cluster = _averaging(cluster)[(averaging @ cluster).round().astype(int)]

    a, b, c = vertices[mesh.triangles].swapaxes(0, 1)
    normals = np.zeros_like(vertices)
    np.add.at(normals, corners, np.cross(b - a, c - a)[:, None])
    kept = cluster[mesh.triangles]
    triangles = label[mesh.triangles[(kept != np.roll(kept, 1, 1)).all(1)]]
    normals = unit(by_cluster @ unit(normals[welded]))
    small = meshes.plain(by_cluster @ vertices, triangles, normals, averaging @ mesh.uv)
    return small.replace(weights=by_cluster @ mesh.weights, texture=mesh.texture), by_cluster


def _labels(rows: np.ndarray) -> np.ndarray:
    return np.unique(rows, axis=0, return_inverse=True)[1].ravel()


def _averaging(labels: np.ndarray) -> sparse.csr_array:
    shares = 1 / np.bincount(labels)[labels].astype(np.float32)
    return sparse.csr_array((shares, (labels, np.arange(len(labels)))))


def _skull_cells(directions: np.ndarray) -> np.ndarray:
    longitude, latitude = meshes.longitude_latitude(directions)
    return np.stack([latitude + 90, longitude + 180]) / _SKULL_STEP_DEG


def _decode(encoded: np.ndarray) -> np.ndarray:
    with Image.open(io.BytesIO(encoded.tobytes())) as image:
        pixels = np.asarray(image.convert("RGBA"))
    return cv2.resize(pixels, (_TEXTURE_SIZE, _TEXTURE_SIZE), interpolation=cv2.INTER_AREA)


def _texels(mesh: Mesh) -> np.ndarray:
    """The texture's colour at each vertex, from 0 to 1."""
    column, row = (mesh.uv * _TEXTURE_SIZE).astype(int).clip(0, _TEXTURE_SIZE - 1).T
    return mesh.texture[row, column, :3] / np.float32(255)


def face_share(vertices: np.ndarray) -> np.ndarray:
    """1 on the face, falling to 0 at the hairline, the ears and the throat."""
    _, y, z = vertices.T
    return smoothstep(85, 35, z) * smoothstep(-125, -80, y) * smoothstep(125, 90, y)
