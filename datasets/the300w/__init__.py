"""300-W, by Sagonas et al."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hpe_datasets.archives import Files, visible
from hpe_datasets.base import Builder, Example, Splits, by_split, face_example

_WANTED = r"(?i)\.(pts|jpe?g|png)$"
_TEST_FOLDERS = re.compile(r"(?i)(^|/)(testset|ibug|01_indoor|02_outdoor)/[^/]*$")


class The300w(Builder):
    """300-W's 68 landmarks, without poses. IBUG, the test sets and the challenge's photos make `test`."""

    USUAL_NAMES = ("300[-_][Ww]", "300[Ww]", "300[Ww].zip", "300[-_][Ww].zip")
    HOW_TO_GET = (
        "Get afw.zip, helen.zip, lfpw.zip and ibug.zip from "
        "https://ibug.doc.ic.ac.uk/resources/facial-point-annotations/ and put them in a folder named 300-W."
    )

    def _splits(self, source: Path) -> Splits:
        zips = [path for path in visible(source, "*.zip") if not path.with_suffix("").is_dir()]
        readers: dict[str, tuple[Files, str]] = {}
        for part in [*zips, source]:
            files = self._files(part, _WANTED)
            readers |= {name.replace(".zip/", "/"): (files, name) for name in files.names}
        images = {name.rpartition(".")[0]: name for name in readers if not name.lower().endswith(".pts")}

        def read(name: str) -> Iterator[Example]:
            text, image = (files.read(key) for files, key in (readers[name], readers[images[name[:-4]]]))
            yield face_example("/".join(name[:-4].split("/")[-2:]), image, points=parse_points(text))

        labelled = [name for name in readers if name.lower().endswith(".pts")]
        return by_split(labelled, lambda name: "test" if _TEST_FOLDERS.search(name) else "train", read)


def parse_points(text: bytes) -> np.ndarray:
    """The landmarks of a .pts file, which counts pixels from 1."""
    numbers = np.array(text.partition(b"{")[2].partition(b"}")[0].split(), np.float32)
    if numbers.size != 136 or not np.isfinite(numbers).all():
        raise ValueError(f"expected 68 points between braces, found {numbers.size} numbers")
    return numbers.reshape(68, 2) - 1
