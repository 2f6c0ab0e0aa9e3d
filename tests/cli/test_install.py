"""Nola installed outside the checkout. The new environment borrows this one's libraries, so no network is needed."""

import os
import shutil
import sys
import sysconfig
import tomllib
import venv
from importlib.util import find_spec
from pathlib import Path

import pytest

from nola_cli.scaffold import STARTERS
from tests.support.cli import process

ROOT = Path(__file__).parents[2]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]

pytestmark = pytest.mark.skipif(not find_spec("pip"), reason="needs pip")


def succeed(*command, **options):
    result = process(*command, **options)
    assert result.code == 0, result.out + result.err
    return result.out


def from_wheel(folder):
    succeed(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    [wheel] = folder.glob("*.whl")
    return wheel.as_uri(), wheel.as_uri()


def from_git(folder):
    if not shutil.which("git"):
        pytest.skip("needs git")
    leftovers = shutil.ignore_patterns("__pycache__", ".*_cache")
    for part in [*ROOT.glob("nola_*"), ROOT / "templates"]:
        shutil.copytree(part, folder / part.name, ignore=leftovers)
    for name in ("pyproject.toml", "README.md", "LICENSE", "nola.pth", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = [
        "git",
        "-C",
        folder,
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    for step in (["init"], ["add", "."], ["commit", "-m", "Nola"]):
        succeed(*git, *step)
    url = f"git+{folder.as_uri()}"
    return url, f"{url}@{succeed(*git, 'rev-parse', 'HEAD').strip()}"


@pytest.mark.parametrize("make", [from_wheel, from_git])
def test_every_starter_runs_from_an_installed_copy(tmp_path, make):
    url, source = make(tmp_path / "source")
    home = tmp_path / "venv"
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": str(home), "platbase": str(home)})
    python, nola = (Path(paths["scripts"], name) for name in ("python", "nola"))
    # A folder named in a .pth file has its own .pth files ignored, so the checkout stays out of sight.
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    succeed(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", "--no-compile", url, cwd=tmp_path)

    where = succeed(python, "-c", "import nola_cli; print(nola_cli.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(home)
    for starter in STARTERS:
        succeed(nola, "create", starter, "--template", starter, cwd=tmp_path)
        assert succeed(nola, "run", cwd=tmp_path / starter)
        assert (tmp_path / starter / ".gitignore").exists()
    assert "billing" in succeed(python, "main.py", cwd=tmp_path / "python-interop")
    project = tomllib.loads((tmp_path / "tool-use" / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["dependencies"] == [f"nola-lang @ {source}"]
