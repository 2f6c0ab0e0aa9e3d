"""The VS Code extension's own tests, which need Node and `npm install` in its folder."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path, PurePosixPath

import pytest

from tests.support.needs import needs

EXTENSION = Path(__file__).parents[2] / "editors" / "vscode"
NPM = shutil.which("npm")


@pytest.fixture(autouse=True)
def node():
    installed = shutil.which("node") and NPM and (EXTENSION / "node_modules").is_dir()
    needs(installed, "needs Node, and `npm install` in editors/vscode")


def npm_run(*args):
    done = subprocess.run([NPM, "run", *args], cwd=EXTENSION, capture_output=True, encoding="utf-8", timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("part", ["grammar", "client"])
def test_extension(part):
    npm_run(f"test:{part}")


def test_the_package_holds_every_file_that_its_manifest_names(tmp_path):
    npm_run("package", "--", "--out", str(tmp_path / "nola.vsix"))
    with zipfile.ZipFile(tmp_path / "nola.vsix") as package:
        manifest = json.loads(package.read("extension/package.json"))
        held = set(package.namelist())
    gives = manifest["contributes"]
    named = [manifest["main"], gives["languages"][0]["configuration"]]
    named += [entry["path"] for entry in gives["grammars"] + gives["snippets"]]
    assert {str(PurePosixPath("extension", name)) for name in named} <= held
