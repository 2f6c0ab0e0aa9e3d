import json
import os
import random
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from nola_cli.build import folder
from nola_cli.build.backends import missing_build_hook
from nola_core import ask
from nola_core.compiler import read_source
from nola_providers import cached, mock_provider, record
from tests.support import programs
from tests.support.cli import nola, nola_process, process, write_files

TEMPLATES = Path(__file__).parents[2] / "templates"
ASK = "x = ask `a`: int  # why\n"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs file modes and links")
# Takes the import hook away, and then runs a file as `python FILE` would.
WITHOUT_HOOK = """
import runpy, sys
sys.path_hooks[:] = [hook for hook in sys.path_hooks if not hasattr(hook, "finds_pyn")]
sys.path_importer_cache.clear()
runpy.run_path("main.py", run_name="__main__")
"""


def listing(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in TEMPLATES.glob("*/nola.config.py")))
def test_a_built_starter_replays_its_ledger_with_no_hook(name, tmp_path):
    project = shutil.copytree(TEMPLATES / name, tmp_path / name)
    assert nola("build", project, "--out", tmp_path / "out").code == 0
    assert not list((tmp_path / "out").rglob("*.pyn"))
    built = process(sys.executable, "-c", WITHOUT_HOOK, cwd=tmp_path / "out")
    assert built.code == 0, built.err
    assert built.out == nola_process("run", cwd=project).out


def test_built_programs_send_the_same_requests_and_keep_their_comments(tmp_path):
    sources = {
        f"p{n}.pyn": programs.program(random.Random(n)) for n in range(int(os.environ.get("NOLA_TEST_SEEDS", 15)))
    }
    assert nola("build", cwd=write_files(tmp_path, sources)).code == 0
    for name, source in sources.items():
        built = read_source(tmp_path / "dist" / name[:-1])
        assert programs.requests(built, plain=True) == programs.requests(source)
        assert sorted(programs.comments(built)) == sorted(programs.comments(source))
        assert "_nola" not in built and "\nimport nola_core\n" in built


@pytest.mark.parametrize(
    ("source", "start"),
    [
        (ASK, 'import nola_core\n\nx = nola_core.ask("a", returns=int).run()  # why\n'),
        (f'"""Doc."""  # note\n{ASK}', '"""Doc."""  # note\n\nimport nola_core\n\nx = '),
        (f'"""Doc."""; {ASK}', '"""Doc."""\n\nimport nola_core\n\nx = '),
        (f"#!/bin/sh\nimport os\nimport a\n{ASK}", "#!/bin/sh\n\nimport os\n\nimport nola_core\nimport a\n"),
        ("infer def f(): pass\n", "import nola_core\n\n\n@nola_core.infer\ndef f():\n"),
        (f"nola_core = 1\n{ASK}", "import nola_core as nola\n\nnola_core = 1\nx = nola.ask("),
        ("\ufeffx=1\r\n", "x = 1\n"),
    ],
)
def test_the_import_stands_where_a_person_would_put_it(source, start, tmp_path):
    assert nola("build", cwd=write_files(tmp_path, {"a.pyn": source})).code == 0
    assert read_source(tmp_path / "dist/a.py").startswith(start)


def test_what_is_left_out(tmp_path):
    secret = dict.fromkeys([".env", ".env.local", "sub/.env", ".nola/traces/t", "key.pem", "build/old.py"], "secret")
    write_files(tmp_path, {"a.pyn": ASK, "sub/data.txt": "", ".gitignore": "*.pem\nbuild/", **secret})
    assert nola("build", "--out=first", cwd=tmp_path).code == 0
    assert nola("build", cwd=tmp_path).err.splitlines() == [
        "left out (secrets): .env, .env.local, sub/.env",
        "left out (ignored by git): build/, key.pem",
    ]
    assert sorted(listing(tmp_path / "dist")) == [".gitignore", ".nola-build.json", "a.py", "sub/data.txt"]


def test_secrets_and_databases_are_left_out_and_named(tmp_path):
    private = dict.fromkeys(["Prod.ENV", "id_rsa", ".aws/credentials", "conf/secrets.toml", "app.db", "app.db-wal"], "")
    private |= {"store": b"SQLite format 3\0", "account.json": '"-----BEGIN PRIVATE KEY-----\\nMIIEvQIBADAN'}
    shipped = dict.fromkeys(["secrets.py", "credentials.html", "id_rsa.pub", "data/catalog.db", "tokens.json"], "")
    shipped |= {"ca.pem": "-----BEGIN CERTIFICATE-----", "pyproject.toml": "tool.nola.build.include = ['data/*.db']"}
    result = nola("build", cwd=write_files(tmp_path, private | shipped))
    assert listing(tmp_path / "dist").keys() - {".nola-build.json"} == shipped.keys()
    assert all(name in result.err for name in [*private, "[tool.nola.build]"])


def test_a_cache_is_left_out_and_a_recorded_ledger_is_shipped(tmp_path):
    write_files(tmp_path, {"a.pyn": ASK, "other.jsonl": '{"v": 1, "cached": true}\n'})
    for wrap, name in [(record, "tests.jsonl"), (cached, "answers"), (record, "both.jsonl"), (cached, "both.jsonl")]:
        ask(f"{wrap.__name__} " * 20_000).with_model(wrap(mock_provider(["ok"]), tmp_path / name)).run()
    assert "left out (cached answers): answers, both.jsonl" in nola("build", cwd=tmp_path).err
    assert sorted(listing(tmp_path / "dist")) == [".nola-build.json", "a.py", "other.jsonl", "tests.jsonl"]


@pytest.mark.parametrize("name", ["runs.db", "runs.journal", "runs"])
def test_the_files_beside_a_database_are_left_out(name, tmp_path):
    beside = {f"{name}-{suffix}": "rows" for suffix in ("wal", "shm", "journal", "locks")}
    write_files(tmp_path, {name: b"SQLite format 3\0", **beside, "a.pyn": ASK, "door": "", "door-locks": ""})
    assert nola("build", cwd=tmp_path).code == 0
    assert sorted(listing(tmp_path / "dist")) == [".nola-build.json", "a.py", "door", "door-locks"]


def test_what_git_excludes_outside_a_gitignore_is_left_out(tmp_path):
    files = {"p/.git/info/exclude": "notes.txt", "home/git/ignore": "*.bak", "p/app/a.py": ""}
    write_files(tmp_path, files | dict.fromkeys(["p/app/notes.txt", "p/app/a.bak"], ""))
    env = {"XDG_CONFIG_HOME": str(tmp_path / "home"), "GIT_CONFIG_GLOBAL": os.devnull}
    assert "a.bak, notes.txt" in nola("build", tmp_path / "p/app", env=env).err
    assert sorted(listing(tmp_path / "p/app/dist")) == [".nola-build.json", "a.py"]


def test_only_its_own_files_are_replaced_or_deleted(tmp_path):
    write_files(tmp_path, {"a.pyn": ASK, "sub/b.pyn": ASK, "c.pyn": ASK, "d.csv": "1", "dist/mine.txt": "mine"})
    assert nola("build", cwd=tmp_path).code == 0
    write_files(tmp_path, {"a.pyn": "x = 2\n", "dist/c.py": "edited", "dist/d.csv": "1,2"})
    for name in ("sub/b.pyn", "c.pyn"):
        (tmp_path / name).unlink()
    assert nola("build", cwd=tmp_path).code == 0
    before = listing(tmp_path / "dist")
    kept = {"a.py": b"x = 2\n", "c.py": b"edited", "d.csv": b"1,2", "mine.txt": b"mine"}
    assert {**before, ".nola-build.json": 0} == {**kept, ".nola-build.json": 0}
    for name, content, said in [
        ("mine.txt", "theirs", "was not written by nola build"),
        ("a.py", "", "would be built as a.py"),
        ("bad.pyn", "ask `a` b c", "NOLA1020"),
    ]:
        result = nola("build", cwd=write_files(tmp_path, {"a.pyn": "x = 3\n", name: content}))
        assert result.code == 1 and said in result.err
        assert listing(tmp_path / "dist") == before
        (tmp_path / name).unlink()


def test_a_folder_may_become_a_file_and_a_file_a_folder(tmp_path):
    assert nola("build", cwd=write_files(tmp_path, {"a.pyn": ASK, "data/old/d.csv": "1"})).code == 0
    shutil.rmtree(tmp_path / "data")
    write_files(tmp_path, {"data": "2", "dist/data/mine.txt": "mine"})
    before = listing(tmp_path / "dist")
    assert "was not written by nola build" in nola("build", cwd=tmp_path).err
    assert listing(tmp_path / "dist") == before
    (tmp_path / "dist/data/mine.txt").unlink()
    assert nola("build", cwd=tmp_path).code == 0
    assert listing(tmp_path / "dist")["data"] == b"2"
    (tmp_path / "data").unlink()
    assert nola("build", cwd=write_files(tmp_path, {"data/d.csv": "3"})).code == 0
    assert listing(tmp_path / "dist")["data/d.csv"] == b"3"


@pytest.mark.parametrize("out", [".", "..", "src", "src/a.pyn"])
def test_the_sources_are_no_place_for_a_build(out, tmp_path):
    before = listing(write_files(tmp_path, {"p/src/a.pyn": ASK, "p/main.py": ""}))
    assert "NOLA3036" in nola("build", "--out", out, cwd=tmp_path / "p").err
    assert listing(tmp_path) == before


@pytest.mark.parametrize("writes", range(4))
def test_a_build_that_is_cut_short_is_finished_by_the_next(writes, tmp_path, monkeypatch):
    def version(number):
        return write_files(tmp_path, dict.fromkeys(["a.pyn", "b.pyn"], f"x = {number}\n"))

    def dying(*args, left=[writes], write=folder.write_atomically, **options):  # noqa: B006
        left[0] -= 1
        if left[0] < 0:
            raise KeyboardInterrupt
        write(*args, **options)

    assert nola("build", cwd=version(1)).code == 0
    with monkeypatch.context() as patch:
        patch.setattr(folder, "write_atomically", dying)
        assert nola("build", cwd=version(2)).code == 130
    assert {read_source(tmp_path / "dist" / name) for name in ("a.py", "b.py")} <= {"x = 1\n", "x = 2\n"}
    assert nola("build", cwd=version(3)).code == 0
    assert {read_source(tmp_path / "dist" / name) for name in ("a.py", "b.py")} == {"x = 3\n"}


@posix
def test_links_lead_neither_in_nor_out(tmp_path):
    write_files(tmp_path, {"p/a.pyn": ASK, "p/.env": "key", "p/sub/run.sh": "", "away/key": "key"})
    project, away = tmp_path / "p", tmp_path / "away"
    (project / "sub/run.sh").chmod(0o755)
    for name, target in {"key": away / "key", "folder": away, "env": ".env", "same.sh": "sub/run.sh"}.items():
        (project / name).symlink_to(target)
    assert "left out key" in nola("build", cwd=project).err
    assert sorted(listing(project / "dist")) == [".nola-build.json", "a.py", "same.sh", "sub/run.sh"]
    assert (project / "dist/sub/run.sh").stat().st_mode & 0o777 == 0o755

    manifest = json.loads((project / "dist/.nola-build.json").read_bytes())
    shutil.copy(project / "dist/a.py", away)
    manifest["files"] |= dict.fromkeys(["../../away/a.py", str(away / "a.py")], manifest["files"]["a.py"])
    write_files(project, {"dist/.nola-build.json": json.dumps(manifest)})
    assert nola("build", cwd=project).code == 0
    for name in ("dist/sub", "dist"):
        shutil.rmtree(project / name)
        (project / name).symlink_to(away)
        assert "is a link" in nola("build", cwd=project).err
    assert sorted(listing(away)) == ["a.py", "key"]


def test_the_hatch_hook_ships_plain_python(tmp_path):
    pytest.importorskip("hatchling")
    project = '[project]\nname = "bikes"\nversion = "1"\n[tool.hatch.build.targets.wheel]\npackages = ["src/bikes"]\n'
    files = {
        "src/bikes/__init__.pyn": "from .jobs import title\n",
        "src/bikes/jobs.pyn": "title = ..`a title`  # why\n",
        "src/bikes/prod.env": "KEY=1",
        "src/bikes/app.db": "",
    }
    write_files(tmp_path, {**files, "pyproject.toml": f"{project}[tool.hatch.build.targets.wheel.hooks.nola]\n"})
    done = process(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=tmp_path)
    assert done.code == 0, done.err
    assert "prod.env" in done.err and "app.db" in done.err
    (path,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        assert [name for name in wheel.namelist() if "dist-info" not in name] == ["bikes/__init__.py", "bikes/jobs.py"]
        assert wheel.read("bikes/jobs.py") == b'import nola_core\n\ntitle = nola_core.ask("a title")  # why\n'


def setuptools_build(project, step):
    """Run a step of setuptools' backend in `project`, and give the path of what it built."""
    pytest.importorskip("setuptools")
    done = process(sys.executable, "-c", f"from setuptools import build_meta; build_meta.{step}('../out')", cwd=project)
    assert done.code == 0, done.err
    return next(project.parent.glob("out/*"))


FLAT_PROJECT = {
    "p/pyproject.toml": 'project = {name = "b", version = "1"}\n'
    'tool.setuptools = {packages = ["bikes"], py-modules = ["counter"]}',
    "p/counter.pyn": "NOTE = `bent rim`\n",
    "p/bikes/jobs.pyn": "TITLE = `new chain`\n",
}


@pytest.mark.parametrize(
    ("step", "init"), [("build_wheel", "pyn"), ("build_editable", "py"), ("build_editable", "pyn")]
)
def test_setuptools_installs_pyn_modules(tmp_path, step, init):
    write_files(tmp_path, {**FLAT_PROJECT, f"p/bikes/__init__.{init}": "from .jobs import TITLE\n"})
    with zipfile.ZipFile(setuptools_build(tmp_path / "p", step)) as wheel:
        wheel.extractall(tmp_path / "site")
        assert not any(name.endswith(".pyn") for name in wheel.namelist())
    use = "import site; site.addsitedir('site'); import bikes, counter; print(counter.NOTE, bikes.TITLE)"
    assert process(sys.executable, "-c", use, cwd=tmp_path) == (0, "bent rim new chain\n", "")


def test_a_setuptools_sdist_keeps_the_sources(tmp_path):
    with tarfile.open(setuptools_build(write_files(tmp_path, FLAT_PROJECT) / "p", "build_sdist")) as sdist:
        assert {"b-1/counter.pyn", "b-1/bikes/jobs.pyn"} <= set(sdist.getnames())


@pytest.mark.parametrize(
    ("system", "is_named"),
    [
        ({"requires": ["setuptools"], "build-backend": "setuptools.build_meta"}, True),
        ({"requires": ["setuptools", "nola-lang @ file:///nola"]}, False),
        ({"requires": ["hatchling"], "build-backend": "hatchling.build"}, False),
    ],
)
def test_a_backend_that_would_drop_the_sources_is_named(system, is_named):
    assert bool(missing_build_hook({"build-system": system})) is is_named


@pytest.mark.skipif(os.environ.get("NOLA_TEST_ALL") != "1", reason="PyInstaller is slow: set NOLA_TEST_ALL=1")
def test_an_executable_replays_a_ledger_that_was_recorded_from_source(tmp_path):
    project = shutil.copytree(TEMPLATES / "feature-extraction", tmp_path / "invoices")
    pool = (
        "    from multiprocessing import get_context\n"
        "    with get_context('spawn').Pool(1) as pool:\n"
        "        print(pool.map(read_invoice, paths))\n"
    )
    write_files(project, {"main.pyn": read_source(project / "main.pyn") + pool})
    expected = nola_process("run", cwd=project)
    done = nola("build", project, "--exe", "--out", tmp_path / "out")
    assert done.code == expected.code == 0, done.err + expected.err
    shutil.rmtree(project)
    (program,) = (tmp_path / "out").glob("invoices*")
    assert process(program, cwd=tmp_path) == expected
