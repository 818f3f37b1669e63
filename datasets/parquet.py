"""Streaming rows from a folder of Parquet files, and checking their labels."""

import abc
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hpe_datasets.base import Builder, Example, Splits


class ParquetBuilder(Builder, skip_registration=True):  # type: ignore[call-arg]
    """Each of train*.parquet, validation*.parquet and test*.parquet makes a split."""

    COLUMNS: ClassVar[tuple[str, ...]]
    HOW_TO_GET = (
        "Make a folder of train*.parquet and validation*.parquet files, as docs/datasets.md lays out."
    )

    @abc.abstractmethod
    def _example(self, name: str, row: dict[str, Any]) -> Example: ...

    def _splits(self, source: Path) -> Splits:
        files = {split: sorted(source.glob(f"{split}*.parquet")) for split in ("train", "validation", "test")}
        return {split: functools.partial(self._read, paths) for split, paths in files.items() if paths}

    def _read(self, paths: list[Path]) -> Iterator[Example]:
        for path in paths:
            for number, row in enumerate(self._rows(path)):
                name = "/".join(str(row[key]) for key in ("source", "name") if row.get(key))
                try:
                    yield self._example(name or f"{path.stem}/{number}", row)
                except (ValueError, TypeError) as error:
                    raise ValueError(f"{path}, row {number}: {error}") from error

    def _rows(self, path: Path) -> Iterator[dict[str, Any]]:
        try:  # from an open file, as Arrow would take some names for addresses
            with path.open("rb") as raw, pq.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file:
                if absent := [column for column in self.COLUMNS if column not in file.schema_arrow.names]:
                    raise ValueError(f"it lacks the columns {absent}")
                for batch in file.iter_batches(64):
                    yield from batch.to_pylist()
        except (pa.ArrowException, OSError, ValueError) as error:
            raise ValueError(f"{path} cannot be read: {error}.") from error


def checked_boxes(values: Any) -> np.ndarray:
    corners = np.asarray(values, np.float32).reshape(-1, 4)
    if not (np.isfinite(corners).all() and (corners[:, 2:] > corners[:, :2]).all()):
        raise ValueError("a box must be x0, y0, x1, y1, with x1 > x0 and y1 > y0.")
    return corners
