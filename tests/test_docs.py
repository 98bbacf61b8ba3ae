"""The manual's examples run, and the package works once it is built and installed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "docs/examples"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run(*command, folder, **environment):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path} | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / ("docs/examples" if page.name == "README.md" else ""), dirs_exist_ok=True)
    for script in blocks(page, "sh"):
        run("bash", "-euo", "pipefail", "-c", script, folder=tmp_path)
    for script in blocks(page, "python"):
        run(sys.executable, "-c", script, folder=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_files_that_the_architecture_names_exist():
    sources = [path.as_posix() for folder in ("streamfim", "tests") for path in (ROOT / folder).rglob("*.py")]
    named = set(re.findall(r"`([\w/]+\.py)`", (ROOT / "ARCHITECTURE.md").read_text())) - {"commands/NAME.py"}
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in sources)] == []


def test_the_files_that_pages_show_are_the_real_ones():
    for name in ("pyproject.toml", "dict_store.py", "test_dict_store.py"):
        assert blocks(ROOT / "docs/stores.md", rf'\w+ title="{name}"') == [(EXAMPLES / "dict_store" / name).read_text()]
    assert blocks(ROOT / "docs/jobs.md", "yaml") == [(EXAMPLES / "job.yaml").read_text()]


def install(source, folder):
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "site",
        source,
        folder=folder,
    )
    return str(folder / "site")


def test_a_third_party_store_installs_conforms_and_mines(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    site = install("./dict_store", tmp_path)
    assert " passed" in run(
        sys.executable, "-m", "pytest", "-q", "dict_store/test_dict_store.py", folder=tmp_path, PYTHONPATH=site
    )
    mine = ["streamfim", "mine", "baskets.csv", "--sort", "items"]
    assert run(*mine, "--store", "dict", folder=tmp_path, PYTHONPATH=site) == run(*mine, folder=tmp_path)


def test_a_wheel_has_every_file_and_mines_outside_the_checkout(tmp_path):
    sources = [
        path for name in ("streamfim", "backends") for path in (ROOT / name).rglob("*.*") if path.suffix != ".pyc"
    ]
    for source in [*sources, ROOT / "pyproject.toml", ROOT / "README.md"]:
        (tmp_path / "clone" / source.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / "clone" / source.relative_to(ROOT))
    site = install("./clone", tmp_path)
    assert len([path for path in Path(site, "streamfim").rglob("*.*") if path.suffix != ".pyc"]) == len(sources)
    script = "import streamfim.backends as stores, streamfim\n"
    script += "print(stores.__file__, len(streamfim.mine([[1, 2]], store='pcy')))"
    assert (
        run(sys.executable, "-c", script, folder=tmp_path, PYTHONPATH=site)
        == f"{site}/streamfim/backends/__init__.py 3\n"
    )
