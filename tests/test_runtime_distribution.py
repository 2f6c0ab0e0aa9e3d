"""nola-runtime: the same code and requirements as nola-lang, and it runs on no more than it declares."""

import ast
import os
import shutil
import sys
import tomllib
import zipfile
from collections import defaultdict
from importlib import metadata
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.cli import process, write_files
from tests.support.installing import ROOT, build, install, repository, succeed
from tests.support.server import serve

PACKAGES = ("nola_core", "nola_providers", "nola_router")
TOOLCHAIN = {"libcst", "pathspec", "pygls", "rich", "ruff", "ty", "typer", "watchfiles"}
LANG, RUNTIME = (
    tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"] for folder in (ROOT, ROOT / "runtime")
)


def test_it_has_the_version_and_the_requirements_of_nola_lang():
    for key in ("version", "requires-python", "license", "classifiers"):
        assert RUNTIME[key] == LANG[key]
    assert RUNTIME["dependencies"] == [line for line in LANG["dependencies"] if Requirement(line).name not in TOOLCHAIN]
    extras = {
        name: lines for name, lines in LANG["optional-dependencies"].items() if name not in ("exe", "test", "lint")
    }
    extras["progress"] = [line for line in LANG["dependencies"] if Requirement(line).name == "rich"]
    assert RUNTIME["optional-dependencies"] == extras


def with_dependencies(lines, extras=("",)):
    """The names of these requirements and of all that they require in turn, as far as they are installed here."""
    names = set()
    for required in map(Requirement, lines):
        if required.marker is None or any(required.marker.evaluate({"extra": extra}) for extra in extras):
            names.add(canonicalize_name(required.name))
            for installed in metadata.distributions(name=required.name):
                names |= with_dependencies(installed.requires or [], ("", *required.extras))
    return names


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_import_is_declared():
    """This reads the source, since no run reaches every import inside a function."""
    assert not with_dependencies(RUNTIME["dependencies"]) & TOOLCHAIN
    declared = with_dependencies(chain(RUNTIME["dependencies"], *RUNTIME["optional-dependencies"].values()))
    owners = {"needle": ["cactus-needle"], **metadata.packages_distributions()}
    importers = defaultdict(set)
    for path in chain.from_iterable((ROOT / package).rglob("*.py") for package in PACKAGES):
        for module in imported_by(path):
            importers[module].add(path.relative_to(ROOT).as_posix())
    outside = set(importers) - {*PACKAGES, *sys.stdlib_module_names, "annotationlib"}  # The last is new in Python 3.14.
    assert [
        module for module in outside if declared.isdisjoint(map(canonicalize_name, owners.get(module, [module])))
    ] == []
    assert importers["rich"] == {"nola_core/observe/progress.py"}  # the `progress` extra


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, as `python -m build` does it."""
    folder = tmp_path_factory.mktemp("runtime")
    shutil.unpack_archive(build("sdist", ROOT / "runtime", folder / "sdist"), folder / "unpacked")
    [project] = (folder / "unpacked").iterdir()
    return build("wheel", project, folder / "wheel")


def test_its_files_are_those_of_nola_lang_without_the_command(wheel, tmp_path):
    whole = contents(build("wheel", ROOT, tmp_path))
    assert contents(wheel) == {name: data for name, data in whole.items() if not name.startswith("nola_cli/")}


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    """A folder with the declared dependencies and the web example's FastAPI, and nothing else."""
    folder = tmp_path_factory.mktemp("libraries")
    for name in with_dependencies([*RUNTIME["dependencies"], "fastapi"]):
        library = metadata.distribution(name)
        for top in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            source = Path(library.locate_file(top))
            if os.name == "nt":  # A link needs a privilege there.
                (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / top)
            else:
                (folder / top).symlink_to(source)
    return folder


@pytest.fixture(scope="module")
def python(wheel, libraries, tmp_path_factory):
    return install(wheel.as_uri(), tmp_path_factory.mktemp("venv"), libraries) / "python"


def replays_the_web_example(python):
    shown = succeed(python, "-m", "main", cwd=ROOT / "examples" / "web_app")
    assert "'urgency': 'unsafe to ride'" in shown and "event: done" in shown


def test_from_a_wheel_it_replays_the_web_example(python):
    replays_the_web_example(python)
    assert not shutil.which("nola", path=python.parent)


def test_from_a_git_url_it_replays_the_web_example(libraries, tmp_path):
    url, _ = repository(tmp_path / "source")
    replays_the_web_example(install(f"{url}#subdirectory=runtime", tmp_path / "venv", libraries) / "python")


PROGRAM = """
import sys
from importlib.util import find_spec

from nola_core import NolaError, ask, configure, gather
from nola_providers import openai
from nola_providers.journals.runs import journal

assert not any(map(find_spec, ["nola_cli", "libcst", "rich", "ruff", "ty", "typer"]))
configure(model=openai("small", base_url=sys.argv[1]))
count = ..`how many` sys.argv[2]: list[int]
print([count.with_journal(journal("runs.db"), "first").run() for _ in range(2)])
for lacking in (lambda: gather([ask("never sent")], progress=True).run(), lambda: journal("postgresql:///shop")):
    try:
        lacking()
    except NolaError as error:
        print(error.code, error.hint.rpartition(": ")[2])
"""


def test_it_asks_and_journals_and_names_the_extra_that_it_lacks(python, tmp_path):
    write_files(tmp_path, {"shop.pyn": PROGRAM})
    reply = {"choices": [{"finish_reason": "stop", "message": {"content": '{"value": [2]}'}}]}
    with serve(lambda request: reply) as server:
        shown = succeed(python, "-m", "shop", server.url, "wheels", cwd=tmp_path)
    assert shown.splitlines() == [
        "[[2], [2]]",
        'NOLA3033 pip install "./runtime[progress]"',
        'NOLA3033 pip install "./runtime[postgres]"',
    ]
    assert len(server.requests) == 1


def test_an_editable_install_is_refused(tmp_path):
    """It would be a copy, which later edits never reach."""
    result = process(
        sys.executable, "-m", "hatchling", "build", "-t", "wheel:editable", "-d", tmp_path, cwd=ROOT / "runtime"
    )
    assert result.code and "pip install -e ." in result.err


def test_the_manual_shows_the_dockerfile_as_it_is():
    assert (ROOT / "examples/web_app/Dockerfile").read_text("utf-8") in (ROOT / "docs/deployment.md").read_text("utf-8")
