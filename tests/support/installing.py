"""Install Nola outside the checkout, with no network: the new environment borrows its libraries from this one."""

import os
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

from tests.support.cli import process
from tests.support.needs import needs

ROOT = Path(__file__).parents[2]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]


def succeed(*command, **options):
    result = process(*command, **options)
    assert result.code == 0, result.out + result.err
    return result.out


def build(target, project, folder):
    """The project's wheel or sdist, built into an empty folder."""
    succeed(sys.executable, "-m", "hatchling", "build", "--target", target, "--directory", folder, cwd=project)
    [built] = folder.iterdir()
    return built


def repository(folder):
    """Commit the working tree's sources to a new repository. Returns its URL and the commit."""
    needs(shutil.which("git"), "needs git")
    leftovers = shutil.ignore_patterns("__pycache__", ".*_cache")
    for part in [*ROOT.glob("nola_*"), ROOT / "templates", ROOT / "runtime"]:
        shutil.copytree(part, folder / part.name, ignore=leftovers)
    for name in ("pyproject.toml", "README.md", "LICENSE", "nola.pth", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "Nola"]):
        succeed("git", "-C", folder, *settings, *step)
    return f"git+{folder.as_uri()}", succeed("git", "-C", folder, "rev-parse", "HEAD").strip()


def install(url, home, libraries):
    """Make an environment at `home` that holds `url` and sees the folder `libraries`. Returns its scripts folder."""
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": str(home), "platbase": str(home)})
    # A folder named in a .pth file has its own .pth files ignored, so the checkout stays out of sight.
    borrowed = Path(paths["purelib"], "borrowed.pth")
    borrowed.write_text(sysconfig.get_path("purelib"), encoding="utf-8")  # for pip and hatchling
    python = Path(paths["scripts"], "python")
    succeed(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", "--no-compile", url, cwd=home)
    borrowed.write_text(str(libraries), encoding="utf-8")
    return python.parent
