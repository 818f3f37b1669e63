import os
import shutil
import tempfile
from pathlib import Path

import jaxtyping
import pytest

# One scratch folder for the whole run, set before JAX and TFDS read their settings. Worker processes and
# commands inherit it, and share what they compile.
_OWNS_SCRATCH = "HPE_JAX_SCRATCH" not in os.environ
if _OWNS_SCRATCH:
    os.environ["HPE_JAX_SCRATCH"] = _scratch = tempfile.mkdtemp(prefix="hpe-jax-tests-")
    os.environ["TFDS_DATA_DIR"] = f"{_scratch}/datasets"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{_scratch}/compiled")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # the tests compile more than they compute

# Every call into the numerical core is checked against its annotations, shapes included. The modules that
# take users' input are left out, as the tests expect their own errors.
_CORE = {
    "geometry": "boxes framing landmarks lens pyramid refine roi rotations warp windows",
    "models": "agpe backbones chain contrast detector layers tsir winograd",
    "estimation": "augmentation detect host step tiles traced",
    "tracking": "appearance identity kalman motion search smoother tracks",
    "training": "augment detector_task losses occluders photometric",
}
jaxtyping.install_import_hook(
    [f"hpe_jax.{package}.{name}" for package, names in _CORE.items() for name in names.split()],
    "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))",
)


def pytest_unconfigure():
    if _OWNS_SCRATCH:
        shutil.rmtree(os.environ["HPE_JAX_SCRATCH"], ignore_errors=True)


@pytest.fixture(scope="session")
def data():
    """The folder of real data sets and clips."""
    if not os.environ.get("HPE_JAX_DATA"):
        pytest.skip("HPE_JAX_DATA is not set")
    return Path(os.environ["HPE_JAX_DATA"])


@pytest.fixture(scope="session")
def photo():
    from samples import astronaut

    return astronaut()


@pytest.fixture(scope="session")
def own_data(tmp_path_factory):
    """A folder with a small generated copy of every data set."""
    import generated

    return generated.write_all(tmp_path_factory.mktemp("data"))
