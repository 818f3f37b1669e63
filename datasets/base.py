"""What the builders share: finding the user's copy, streaming it, and staying off the network."""

import abc
import collections
import contextlib
import functools
import hashlib
import inspect
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import tensorflow_datasets as tfds
from filelock import FileLock
from PIL import ExifTags, Image
from tensorflow_datasets.core.download.download_manager import NonMatchingChecksumError
from tqdm import tqdm

from hpe_datasets.archives import Files, open_files, visible, walk
from hpe_jax.geometry import boxes
from hpe_jax.photos import read_photo

T = TypeVar("T")
Example = dict[str, Any]
Splits = Mapping[str, Callable[[], Iterator[Example]]]

BUILDERS: dict[str, type["Builder"]] = {}


class MissingDataError(FileNotFoundError):
    """The data set is not where it was looked for. The message says how to get it."""


class Builder(tfds.core.dataset_builder.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A TFDS builder that needs no TensorFlow.

    `source` is the user's archive or folder, or a folder that holds it under one of `USUAL_NAMES`.
    Each source is prepared in a folder of its own, and again whenever its files change.
    """

    VERSION = tfds.core.Version("1.0.0")
    USUAL_NAMES: ClassVar[tuple[str, ...]] = ()  # glob patterns
    DOWNLOAD_URL: ClassVar[str | None] = None
    HOW_TO_GET: ClassVar[str] = ""

    def __init_subclass__(cls, skip_registration: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(skip_registration=skip_registration, **kwargs)
        if not skip_registration:
            BUILDERS[cls.name] = cls

    def __init__(
        self, *, source: str | os.PathLike[str] | None = None, needs_boxes: bool = True, **kwargs: Any
    ) -> None:
        self._source, self._needs_boxes = None, needs_boxes
        if source:
            if not Path(source).expanduser().exists():
                raise self.missing(f"{source} does not exist")
            self._source = self._locate(Path(source).expanduser()) or Path(source).expanduser()
            root = Path(kwargs.get("data_dir") or tfds.core.constants.get_default_data_dir())
            kwargs["data_dir"] = (
                root.expanduser() / f"hpe-jax-{_fingerprint(self._source, self._watched(self._source))}"
            )
        super().__init__(**{**kwargs, "file_format": "array_record"})

    @tfds.core.utils.classproperty
    @classmethod
    def _checksums_path(cls) -> Any:
        """Beside the builder's file. TFDS would look one folder up for a class in `__init__.py`."""
        return tfds.core.Path(inspect.getfile(cls)).with_name("checksums.tsv")

    @abc.abstractmethod
    def _splits(self, source: Path) -> Splits:
        """For each split that the source has, a function that streams its examples."""

    def _watched(self, source: Path) -> Iterable[Path]:
        """The files whose change calls for preparing the data again."""
        return walk(source) if source.is_dir() else [source]

    def _features(self) -> dict[str, Any]:
        """One face an example. Labels that the data set lacks are NaN."""
        return {
            "name": tfds.features.Text(),
            "image": tfds.features.Image(),
            "box": float_tensor(4),
            "rotation": float_tensor(3, 3),
            "landmarks": float_tensor(68, 3),
        }

    def missing(self, cause: str) -> MissingDataError:
        return MissingDataError(
            f"Cannot prepare {self.name}: {cause}. {self.HOW_TO_GET} "
            "Then pass it, or the folder that holds it, as --data=PATH (in Python, source=PATH)."
        )

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        config = (download_config or tfds.download.DownloadConfig()).replace(try_download_gcs=False)
        Path(self._data_dir_root).mkdir(parents=True, exist_ok=True)
        lock = FileLock(Path(self._data_dir_root) / f"{self.name}.lock")  # several hosts may share the folder
        # TFDS prints its progress, and standard output is for results.
        with lock, contextlib.ExitStack() as self._open, contextlib.redirect_stdout(sys.stderr):
            super().download_and_prepare(download_config=config, **kwargs)
        del self._open
        self.info.read_from_directory(self.data_dir)  # another process may have prepared it

    def _files(self, source: Path, wanted: str) -> Files:
        """The source's files that match a regular expression, readable until preparation ends."""
        return self._open.enter_context(open_files(source, wanted))

    def _require(self, files: Files, names: list[str]) -> None:
        if absent := sorted(set(names) - set(files.names)):
            raise ValueError(f"This copy of {self.name} lacks {len(absent)} files, such as {absent[0]}.")

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict(self._features())
        return _LocalInfo(builder=self, description=type(self).__doc__, features=features)

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Iterator[Any]]]]:
        source = self._source or self._locate(Path(self._data_dir_root) / "downloads/manual")
        if source:
            splits = self._splits(source)
        else:
            source, splits = self._downloaded_splits(dl_manager)
        if not splits:
            raise self.missing(f"{source} holds none of its files")
        return {name: [functools.partial(self._stream, source, read)] for name, read in splits.items()}

    def _stream(self, source: Path, read: Callable[[], Iterator[Example]]) -> Iterator[tuple[int, Example]]:
        # TFDS keeps all that is yielded until the split ends, so one slot is refilled for each example.
        slot: tuple[int, Example] = (0, {})
        for example in read():
            slot[1].update(example)
            yield slot
        if not slot[1]:
            raise self.missing(f"{source} has a split with no examples")

    def _locate(self, folder: Path) -> Path | None:
        return next((path for name in self.USUAL_NAMES for path in visible(folder, name)), None)

    def _download(self, dl_manager: Any) -> Path:
        if not self.DOWNLOAD_URL:
            raise self.missing("no data was given")
        return Path(dl_manager.download(self.DOWNLOAD_URL))

    def _downloaded_splits(self, dl_manager: Any) -> tuple[Path, Splits]:
        """Whatever comes in place of the data set, such as an error page, is discarded."""
        source = None
        try:
            source = self._download(dl_manager)
            if not (splits := self._splits(source)):
                raise ValueError("it holds none of the files")
        except (OSError, ValueError, tfds.download.DownloadError, NonMatchingChecksumError) as error:
            if not self.DOWNLOAD_URL:
                raise
            wrong = isinstance(error, ValueError | NonMatchingChecksumError)
            self._open.close()
            if source and wrong:
                source.unlink()
                Path(f"{source}.INFO").unlink(missing_ok=True)  # or TFDS would refuse the right file
            for partial in Path(dl_manager.download_dir, self.name).glob("*.tmp.*"):
                shutil.rmtree(partial, ignore_errors=True)
            cause = "gave something else, now discarded" if wrong else f"failed ({type(error).__name__})"
            raise self.missing(f"downloading {self.DOWNLOAD_URL} {cause}") from error
        return source, splits


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would ask Google's servers about a data set that they do not hold."""


def float_tensor(*shape: int | None) -> tfds.features.Tensor:
    return tfds.features.Tensor(shape=shape, dtype=np.float32)


def by_split(
    items: Iterable[T], split_of: Callable[[T], str], read: Callable[[T], Iterable[Example]]
) -> Splits:
    """Deals items into splits, each of which reads its items only when it is written."""
    groups = collections.defaultdict(list)
    for item in items:
        groups[split_of(item)].append(item)

    def stream(members: list[T]) -> Iterator[Example]:
        for item in tqdm(members, "Preparing", disable=None, leave=False):
            try:
                yield from read(item)
            except Exception as error:  # SciPy reports a damaged .mat file with errors of many kinds
                raise ValueError(f"{item} or its labels cannot be read: {error!r}") from error

    return {split: functools.partial(stream, members) for split, members in groups.items()}


def face_example(
    name: str, image: bytes, rotation: Any = None, points: Any = None, box: Any = None
) -> Example:
    """`points` are 68 × 2 or 68 × 3. The box defaults to the tight one round them."""
    landmarks = np.full((68, 3), np.nan, np.float32)
    if points is not None:
        landmarks[:, : points.shape[1]] = points
    return {
        "name": name,
        "image": plain_image(name, image),
        "box": np.asarray(boxes.around(landmarks) if box is None else box, np.float32),
        "rotation": np.asarray(np.full((3, 3), np.nan) if rotation is None else rotation, np.float32),
        "landmarks": landmarks,
    }


def plain_image(name: str, encoded: bytes) -> bytes:
    """The image, checked. TFDS decodes only upright RGB rightly, so anything else becomes such a PNG."""
    try:
        pixels = read_photo(io.BytesIO(encoded))
    except (OSError, ValueError) as error:
        raise ValueError(f"The image of {name} cannot be read: {error}") from error
    with Image.open(io.BytesIO(encoded)) as header:
        upright = header.getexif().get(ExifTags.Base.Orientation, 1) == 1
        deep = header.format == "PNG" and encoded[24] == 16  # the bit depth, which Pillow's mode hides
        if header.format in ("JPEG", "PNG", "WEBP") and header.mode == "RGB" and upright and not deep:
            return encoded
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _fingerprint(source: Path, files: Iterable[Path]) -> str:
    digest = hashlib.sha256(os.fsencode(source.resolve()))
    for path in files:
        status = path.stat()
        digest.update(
            os.fsencode(f"{Path(os.path.relpath(path, source))} {status.st_size} {status.st_mtime_ns}")
        )
    return digest.hexdigest()[:16]
