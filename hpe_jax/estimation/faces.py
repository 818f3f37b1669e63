"""The result type."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from hpe_jax.arrays import Array, is_traced, namespace
from hpe_jax.geometry import boxes, camera, landmarks, rotations

_ROWS_SHOWN = 12


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Faces:
    """Faces and their poses, as a pytree whose fields share the leading axes `(..., N)`.

    Angles are in degrees, in a camera frame of x right, y down and z forward:

        rotation = Ry(azimuth) Rx(-elevation) Rz(tilt)    where the head points, from any side
        rotation = Rx(-pitch) Ry(yaw) Rz(roll)            the benchmarks' order

    Positive azimuth and yaw point the nose to the image's left, positive elevation and pitch look up,
    and positive tilt and roll are clockwise. Slots that only pad a fixed shape have `valid` false.
    """

    valid: Bool[Array, "*faces"]
    score: Float[Array, "*faces"]  # 0 to 1
    box: Float[Array, "*faces 4"]  # x0, y0, x1, y1, tight round the landmarks
    rotation: Float[Array, "*faces 3 3"]  # from the head's frame to the camera's
    pitch: Float[Array, "*faces"]
    yaw: Float[Array, "*faces"]
    roll: Float[Array, "*faces"]
    landmarks: Float[Array, "*faces 68 3"]  # pixels; z grows away from the camera and has mean 0
    error_deg: Float[Array, "*faces"]  # the expected geodesic error
    position_mm: Float[Array, "*faces 3"]  # NaN without a camera
    id: Int[Array, "*faces"] = None  # set by `Tracker`

    @classmethod
    def padding(cls, *shape: int) -> "Faces":
        """Slots with no face: zeros, the identity rotation and no position."""

        def full(value: Any, *more: int) -> np.ndarray:
            return np.full(shape + more, value, np.float32)

        return cls(
            valid=np.zeros(shape, bool),
            box=full(0, 4),
            rotation=full(np.eye(3), 3, 3),
            landmarks=full(0, landmarks.COUNT, 3),
            position_mm=full(np.nan, 3),
            **{name: full(0) for name in ("score", "pitch", "yaw", "roll", "error_deg")},
        )

    @property
    def azimuth(self) -> Float[Array, "*faces"]:
        return rotations.to_direction(self.rotation)[..., 0]

    @property
    def elevation(self) -> Float[Array, "*faces"]:
        return rotations.to_direction(self.rotation)[..., 1]

    @property
    def tilt(self) -> Float[Array, "*faces"]:
        return rotations.to_direction(self.rotation)[..., 2]

    @property
    def quaternion(self) -> Float[Array, "*faces 4"]:
        """x, y, z, w, as in SciPy."""
        return rotations.to_quaternion(self.rotation)

    def to_dict(self, position: bool | None = None) -> dict[str, np.ndarray]:
        """The columns of the command's table, with a row for each valid face.

        Args:
          position: whether to include `x_mm`, `y_mm` and `z_mm`. By default, if there was a camera.

        Returns:
          One array for each column, for `pandas.DataFrame`. A batch also gets an `image` column,
          which counts its images in row-major order.
        """
        faces = jax.tree.map(np.asarray, self if self.valid.ndim else self[None])
        image, slot = np.divmod(np.flatnonzero(faces.valid), max(1, faces.valid.shape[-1]))
        columns = {"image": image} if faces.valid.ndim > 1 else {}
        faces = faces[faces.valid]
        columns |= {"face_id": slot if faces.id is None else faces.id, "score": faces.score}
        columns |= zip(("x0", "y0", "x1", "y1"), faces.box.T, strict=True)
        columns |= {"pitch_deg": faces.pitch, "yaw_deg": faces.yaw, "roll_deg": faces.roll}
        columns["error_deg"] = faces.error_deg
        if np.isfinite(self.position_mm).any() if position is None else position:
            columns |= zip(("x_mm", "y_mm", "z_mm"), faces.position_mm.T, strict=True)
        direction = rotations.to_direction(faces.rotation)
        columns |= zip(("azimuth_deg", "elevation_deg", "tilt_deg"), direction.T, strict=True)
        return columns

    def __len__(self) -> int:
        """The length of the first axis, as for an array: for one image, the number of slots."""
        return len(self.valid)

    def __getitem__(self, index: Any) -> Self:
        """Indexes the leading axes of every field, with anything that an array takes."""
        index = index if isinstance(index, tuple) else (index,)
        rank = self.valid.ndim
        return jax.tree.map(lambda field: field[(*index, *[slice(None)] * (field.ndim - rank))], self)

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        if is_traced(self) or not isinstance(self.valid, np.ndarray | np.generic | jax.Array):
            return f"Faces(valid={self.valid!r}, ...)"
        faces = jax.tree.map(np.asarray, self)
        found = [tuple(index) for index in np.argwhere(faces.valid).tolist()]
        lines = [f"Faces(shape={faces.valid.shape}, valid={len(found)})"]
        for index in found[:_ROWS_SHOWN]:
            face = faces[index]
            name = "" if face.id is None else f" id={face.id}"
            lines.append(
                f"  {list(index)}{name} pitch={face.pitch:.1f}° yaw={face.yaw:.1f}° roll={face.roll:.1f}° "
                f"score={face.score:.2f} box={face.box.round().astype(int).tolist()}"
            )
        return "\n".join(lines + ["  ..."] * (len(found) > _ROWS_SHOWN))

    def reshape(self, shape: tuple[int, ...]) -> Self:
        """The same faces under other leading axes."""
        rank = self.valid.ndim
        return (
            self
            if shape == self.valid.shape
            else jax.tree.map(lambda x: x.reshape(shape + x.shape[rank:]), self)
        )

    def assign(self, index: Any, faces: "Faces") -> None:
        """Overwrites some slots of NumPy fields, in place."""
        for field, values in zip(jax.tree.leaves(self), jax.tree.leaves(faces), strict=True):
            field[index] = values

    def with_rotation(self, rotation: Float[Array, "*faces 3 3"]) -> Self:
        """A copy with this rotation, and the angles to match."""
        angles = rotations.to_angles(rotation)
        pitch, yaw, roll = (angles[..., axis] for axis in range(3))
        return dataclasses.replace(self, rotation=rotation, pitch=pitch, yaw=yaw, roll=roll)


def to_camera_frame(faces: Faces, lens: camera.Camera, mean_face: landmarks.MeanFace) -> Faces:
    """The faces with their rotations in the camera's frame, and with their positions."""
    xp = namespace(faces.box, *lens)
    # A model without landmarks has the mean face, posed and fitted to its box, stand in for them.
    posed = landmarks.rotate(mean_face.points, faces.rotation)[..., :2]
    outline = boxes.around(posed)
    scale = (boxes.side(faces.box) / boxes.side(outline))[..., None, None]
    stand_in = (posed - boxes.centre(outline)[..., None, :]) * scale + boxes.centre(faces.box)[..., None, :]
    pixels = xp.where(xp.isnan(faces.landmarks[..., :2]), stand_in, faces.landmarks[..., :2])
    rotation, position = camera.locate(lens, pixels, faces.rotation, mean_face.points)
    faces = faces.with_rotation(xp.where(faces.valid[..., None, None], rotation, faces.rotation))
    return dataclasses.replace(faces, position_mm=xp.where(faces.valid[..., None], position, 0))
