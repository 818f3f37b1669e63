"""Several small arrays as one. Each array that enters or leaves a compiled call costs microseconds."""

import math
from collections.abc import Mapping

import numpy as np

from hpe_jax.arrays import Array, namespace


class Packing:
    """Lays named fields of the given shapes side by side in float32 rows, under any leading axes."""

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        self._shapes, self._columns, self.width = shapes, {}, 0
        for name, shape in shapes.items():
            self._columns[name] = slice(self.width, self.width + math.prod(shape))
            self.width += math.prod(shape)

    def pack(self, fields: Mapping[str, Array]) -> Array:
        parts = []
        for name, shape in self._shapes.items():
            field = fields[name]
            parts.append(field.reshape(*field.shape[: field.ndim - len(shape)], math.prod(shape)))
        return namespace(*parts).concatenate(parts, -1, dtype=np.float32)

    def unpack(self, rows: Array) -> dict[str, Array]:
        fields, leading = {}, rows.shape[:-1]
        for name, shape in self._shapes.items():
            at = self._columns[name]
            field = rows[..., at if shape else at.start]
            fields[name] = field.reshape(leading + shape) if len(shape) > 1 else field
        return fields

    def row(self, **values: Array) -> np.ndarray:
        """One row of zeros, but for the given fields."""
        row = np.zeros(self.width, np.float32)
        for name, value in values.items():
            row[self._columns[name]] = np.ravel(value)
        return row
