"""nola-lang, installed outside the checkout."""

import sysconfig
import tomllib
from pathlib import Path

import pytest

from nola_cli.scaffold import STARTERS
from tests.support.installing import ROOT, build, install, repository, succeed


def from_wheel(folder):
    url = build("wheel", ROOT, folder).as_uri()
    return url, url


def from_git(folder):
    url, commit = repository(folder)
    return url, f"{url}@{commit}"


@pytest.mark.parametrize("make", [from_wheel, from_git])
def test_every_starter_runs_from_an_installed_copy(tmp_path, make):
    url, source = make(tmp_path / "source")
    home = tmp_path / "venv"
    scripts = install(url, home, sysconfig.get_path("purelib"))
    python, nola = scripts / "python", scripts / "nola"

    where = succeed(python, "-c", "import nola_cli; print(nola_cli.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(home)
    for starter in STARTERS:
        succeed(nola, "create", starter, "--template", starter, cwd=tmp_path)
        assert succeed(nola, "run", cwd=tmp_path / starter)
        assert (tmp_path / starter / ".gitignore").exists()
    assert "billing" in succeed(python, "main.py", cwd=tmp_path / "python-interop")
    project = tomllib.loads((tmp_path / "tool-use" / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["dependencies"] == [f"nola-lang @ {source}"]
