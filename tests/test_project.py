"""The project's own promises: its layers, its manual's examples, and imports that change nothing."""

import ast
import configparser
import re
import shutil
import subprocess
import sys

import pytest
from samples import PHOTO, ROOT, drifting, write_video

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOLDERS = {"hpe_jax": ROOT / "hpe_jax", "hpe_datasets": ROOT / "datasets", "hpe_configs": ROOT / "configs"}


def run_examples(page):
    """Runs a page's Python blocks in order, as one program, in the working folder."""
    blocks, names = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL), {}
    assert blocks
    for block in blocks:
        exec(compile(block, page.name, "exec"), names)
    return names


@pytest.mark.parametrize(
    "page",  # test_export.py runs the export page, once it has the files
    [page for page in PAGES if "```python" in page.read_text("utf-8") and page.name != "export.md"],
    ids=lambda page: page.name,
)
def test_the_manuals_examples_run(page, own_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(PHOTO, "photo.jpg")
    shutil.make_archive("AFLW2000-3D", "zip", own_data, "AFLW2000")
    write_video("talk.mp4", drifting(3))
    run_examples(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_wheel_is_told_of_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    assert set(setup["options"]["packages"].split()) == {
        ".".join([package, *path.parent.relative_to(folder).parts])
        for package, folder in FOLDERS.items()
        for path in folder.rglob("*.py")
    }


def test_without_the_packages_that_windows_lacks_estimating_works_and_the_rest_says_why_not():
    code = f"""
import sys
sys.modules.update(dict.fromkeys(["array_record", "grain", "tensorflow_datasets", "resource", "termios"]))
from hpe_jax import main
from hpe_jax.commands import parsing
for line in (["estimate", {str(PHOTO)!r}], ["evaluate", "--dataset=aflw2000"], ["--config=quick"]):
    print("status", main.main(parsing.parse(["hpe-jax", *line])))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert re.findall(r"status (\d)", done.stdout) == ["0", "1", "1"] and "astronaut.jpg,0," in done.stdout
    assert done.stderr.count("no build for Windows") == 2


def layer_of(module):
    package, *rest = module.split(".")
    return FOLDERS[package].name if package != "hpe_jax" else rest[0] if rest else "__init__"


def test_imports_follow_the_architecture_pages_layers():
    drawing = re.search(r"```text\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL)[
        1
    ]
    depth = {
        name: line
        for line, text in enumerate(drawing.splitlines())
        for name in re.findall(r"(\w+)(?:/|\.py)", text.split("  ")[0])
    }
    for package, folder in FOLDERS.items():
        for path in folder.rglob("*.py"):
            own = layer_of(".".join([package, *path.relative_to(folder).with_suffix("").parts]))
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    for name in (prefix + alias.name for alias in node.names):
                        if name.partition(".")[0] in FOLDERS and layer_of(name) != own:
                            assert depth.get(layer_of(name), depth["__init__"]) > depth[own], (path, name)


def test_the_library_changes_no_setting_and_imports_no_training_or_plotting_library():
    code = """
import logging, os, sys, flax.linen, jax, numpy
from absl import flags
from PIL import Image
def settings():
    root = logging.getLogger()
    return dict(jax.config.values), root.level, list(root.handlers), set(flags.FLAGS), Image.MAX_IMAGE_PIXELS
before = settings()
import hpe_jax, jax_hpe
jax_hpe.estimate(numpy.zeros((9, 9, 3), "u1"))
print(*sys.modules)
import hpe_jax.photos
assert settings() == before and jax_hpe.__all__ == hpe_jax.__all__
import hpe_jax.main
assert not {"model", "config", "output"} & set(flags.FLAGS)
"""
    loaded = subprocess.run(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert not {"optax", "orbax", "grain", "tensorflow_datasets", "matplotlib", "av", "datasets"} & set(
        loaded.split()
    )
