"""`nola check` as a command: its output, the files that it reads, the user's settings and its cache."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

from nola_core import Intent
from tests.support.cli import NOLA, environment, nola, write_files

WRONG = "n = ask `a number`: int\nn.upper()\n"
WARNED = "infer def f(.text: str):\n    ask `about ${text}`\n"
COUNTER = "infer def bay() -> int:\n    return ask `the bay`: int\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in ("VIRTUAL_ENV", "PYTHONPATH", "GITHUB_WORKSPACE"):
        monkeypatch.delenv(name, raising=False)
    return lambda files: write_files(
        tmp_path / "project", {"pyproject.toml": "", "ruff.toml": "lint.select = []", **files}
    )


def found(folder, *paths, **options):
    result = nola("check", "--format=json", *paths, cwd=folder, **options)
    assert not result.err
    return [f"{each['path']}:{each['line']} {each['code']}" for each in json.loads(result.out)]


def test_text(project):
    folder = project(
        {"tools.py": "\ndef search(words): ...\n", "main.pyn": "import tools\nask `部品` [tools.search]\n"}
    )
    assert nola("check", cwd=folder) == (
        1,
        "main.pyn:2:11: error NOLA2002: the parameter `words` of the tool `search` has no type\n"
        "  |\n"
        "2 | ask `部品` [tools.search]\n"
        "  |             ^^^^^^^^^^^^\n"
        "  |\n"
        "The model learns a tool from its signature, at tools.py:2.\n"
        "help: annotate it, as in `words: str`, or bind it with functools.partial\n"
        "\n"
        "Found 1 error in 2 files.\n",
        "",
    )


def test_json_points_at_the_slot(project):
    source = "def book(fault: str): ...\nx = '🚲'; ask `é` x book(`the fault`: int)\n"
    assert json.loads(nola("check", "--format", "json", cwd=project({"a.pyn": source})).out) == [
        {
            "path": "a.pyn",
            "line": 2,
            "column": 25,
            "code": "invalid-argument-type",
            "severity": "error",
            "message": "Argument to function `book` is incorrect: Expected `str`, found `int`",
        }
    ]


def test_github_and_warnings_alone_exit_0(project):
    folder = project({"app/a,b.pyn": WARNED})
    result = nola("check", "--format", "github", cwd=folder / "app", env={"GITHUB_WORKSPACE": str(folder)})
    assert result.code == 0
    (line,) = result.out.splitlines()
    assert line.startswith("::warning title=NOLA2023,file=app/a%2Cb.pyn,line=2,col=18,endColumn=22::a,b.pyn:2:18")
    assert "%0Ahelp: " in line


def test_misuse_and_nothing_to_check(project):
    folder = project({})
    assert nola("check", "--format", "xml", cwd=folder).code == 2
    missing = nola("check", "nowhere", cwd=folder)
    assert (missing.code, "NOLA3036: cannot read nowhere" in missing.err) == (1, True)
    assert nola("check", "--format=json", cwd=folder)[:2] == (0, "[]\n")


def test_a_wheel_that_would_lack_its_pyn_modules(project):
    settings = '[build-system]\nrequires = ["setuptools"]\n'
    assert found(project({"a.py": "", "pyproject.toml": settings})) == []
    assert found(project({"b.pyn": "", "pyproject.toml": settings})) == ["pyproject.toml:1 NOLA2035"]


def test_ledgers(project):
    assert found(project({"a.replay.jsonl": '\nnonsense\n{"v": 1}\n', "data.jsonl": "x\n"})) == [
        "a.replay.jsonl:2 NOLA3007",
        "a.replay.jsonl:3 NOLA3007",
    ]


def test_it_runs_nothing(project, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    assert found(project({"nola.config.py": code, "a.pyn": "import b\n" + code, "b.py": code})) == []
    assert not (tmp_path / "ran").exists()


def test_which_files_are_checked(project):
    skipped = ["out/a.pyn", "app/old.pyn", "env/a.pyn", "node_modules/a.pyn", "a.gen.pyn"]
    files = dict.fromkeys([*skipped, "old.pyn", "app/keep.gen.pyn"], WRONG)
    files |= {".gitignore": "\ufeffout/\r\n*.gen.pyn\r\n!\n_made.py\n", "app/.gitignore": "/old.pyn\n!keep.gen.pyn\n"}
    files |= {"env/pyvenv.cfg": "", "_made.py": "N = 1\nN.nope\n", "uses.pyn": "from _made import N\nN + 1\n"}
    folder = project(files)
    assert found(folder) == ["app/keep.gen.pyn:2 missing-attribute", "old.pyn:2 missing-attribute"]
    assert found(folder / "app") == ["keep.gen.pyn:2 missing-attribute"]
    assert found(folder, "out", "app/old.pyn") == ["app/old.pyn:2 missing-attribute", "out/a.pyn:2 missing-attribute"]


def test_files_as_people_save_them(project):
    files = {
        "bom.pyn": "\ufeff" + WRONG,
        "crlf.pyn": WRONG.replace("\n", "\r\n"),
        "latin.pyn": "# coding: latin-1\n(ask `é`: int).upper()\n".encode("latin-1"),
        "my-app.v2.pyn": WRONG,
        "twin.py": "",
        "twin.pyn": WRONG,
    }
    folder = project({**files, "bytes.pyn": b"\n\n\xff"})
    expected = [f"{name}:2 missing-attribute" for name in files if name != "twin.py"]
    assert found(folder) == sorted([*expected, "bytes.pyn:3 NOLA1001", "twin.pyn:1 NOLA2034"])


@pytest.mark.parametrize(
    ("home", "settings", "env"),
    [
        ("src", "", {}),
        ("lib", '[tool.ty.environment]\nroot = ["./lib", "."]', {}),
        ("lib", '[tool.ty.environment]\nextra-paths = ["lib"]', {}),
        ("lib", "", {"PYTHONPATH": "lib"}),
        ("tests", "", {}),
    ],
)
def test_layouts(project, home, settings, env):
    files = {f"{home}/shop/__init__.py": "from .counter import bay\n", f"{home}/shop/counter.pyn": COUNTER}
    folder = project({**files, "pyproject.toml": settings, "tests/a.py": "import shop\nshop.bay().run().upper()\n"})
    assert found(folder, "tests/a.py", env=env) == ["tests/a.py:2 missing-attribute"]


def test_the_users_ty_settings(project):
    settings = """
        [src]
        exclude = ["old/*.pyn"]
        [[overrides]]
        include = ["soft.pyn"]
        rules = { missing-attribute = "warn" }
    """
    folder = project({"ty.toml": settings, "old/a.pyn": WRONG, "soft.pyn": WRONG})
    result = nola("check", cwd=folder)
    assert (result.code, result.out.splitlines()[-1]) == (0, "Found 1 warning in 2 files.")
    (folder / "ty.toml").unlink()
    assert len(found(folder)) == 2


def test_projects_inside_a_folder_are_checked_each_alone(project):
    files = {"one/tools.py": "x = 1", "two/tools.pyn": "x = ask `a`"}
    for name in ("one", "two"):
        files |= {f"{name}/pyproject.toml": "", f"{name}/main.py": "from tools import x\nx.upper()\n"}
    assert found(project(files)) == ["one/main.py:2 missing-attribute"]


def test_a_folder_with_no_project_file(tmp_path):
    main = "# /// script\n# dependencies = []\n# ///\nn = ask `a`: int\nn.upper()\n"
    files = {"shop/__init__.py": "", "shop/counter.pyn": COUNTER, "script.pyn": main}
    files["tests/a.py"] = "from shop.counter import bay\nbay()\n"
    files["shop/b.py"] = "from shop.counter import bay\nbay()\n"
    folder = write_files(tmp_path / "loose", files)
    assert found(folder / "shop") == ["b.py:2 NOLA2022"]
    (tmp_path / "away").mkdir()
    endings = [each.rpartition("loose/")[2] for each in found(tmp_path / "away", folder)]
    assert endings == ["script.pyn:5 missing-attribute", "shop/b.py:2 NOLA2022", "tests/a.py:2 NOLA2022"]


def test_an_environment_without_nola_is_no_silent_pass(project):
    folder = project({"a.pyn": WRONG})
    venv.create(folder / ".venv", symlinks=os.name != "nt")
    result = nola("check", cwd=folder)
    assert (result.code, "Nola is not installed in" in result.out) == (1, True)


@pytest.mark.parametrize(
    "settings", ["[tool.ty]\nnonsense = 1", "[tool.ty", '[tool.ty.environment]\npython = "nowhere"']
)
def test_bad_settings_are_no_silent_pass(project, settings):
    result = nola("check", cwd=project({"a.pyn": "", "pyproject.toml": settings}))
    assert (result.code, result.out, "NOLA3036" in result.err, ".nola" in result.err) == (1, "", True, False)


def test_a_warning_about_settings_is_only_a_warning(project):
    folder = project({"a.pyn": WRONG, "pyproject.toml": '[tool.ty.rules]\nno-such-rule = "error"'})
    assert found(folder) == ["a.pyn:2 missing-attribute", "pyproject.toml:1 unknown-rule"]


@pytest.mark.skipif(os.name == "nt", reason="it stands a shell script in for ty")
@pytest.mark.parametrize("script", ["exit 0", "echo []; exit 101", "echo []; exit 1", "kill -9 $$"])
def test_a_failure_of_ty_is_no_silent_pass(project, tmp_path, monkeypatch, script):
    program = write_files(tmp_path, {"ty": f"#!/bin/sh\n{script}\n"}) / "ty"
    program.chmod(0o755)
    monkeypatch.setattr("ty.find_ty_bin", lambda: str(program))
    result = nola("check", cwd=project({"a.pyn": ""}))
    assert (result.code, "types were not checked" in result.err) == (1, True)


def test_ruff_passes_over_the_cache_outside_a_git_repository(project):
    folder = project({"main.pyn": "x = ask `a`\n", "own.py": ""})
    assert found(folder) == []
    command = [sys.executable, "-m", "ruff", "check", "--no-cache", "--show-files"]
    listed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    assert "own.py" in listed and ".nola" not in listed


def test_the_rules_see_through_every_method_that_copies_an_intent(project):
    methods = [name for name, method in vars(Intent).items() if name[0] != "_" and _returns_self(method)]
    assert "aside" in methods
    lines = "".join(f'ask("a").{name}()\nif ask("a").{name}().run(): pass\n' for name in methods)
    result = nola("check", "--format=json", cwd=project({"main.py": f"from nola_core import ask\n{lines}"}))
    codes = [each["code"] for each in json.loads(result.out) if each["code"].startswith("NOLA")]
    assert codes == ["NOLA2022", "NOLA1018"] * len(methods)


def _returns_self(method):
    return getattr(method, "__annotations__", {}).get("return") == "Self"


def test_the_cache_is_never_stale(project):
    main = "from shop.tools import f\nask `a` [f]\nf(1).real\n"
    folder = project({"main.pyn": main, "shop/tools.py": "def f(x: int) -> int: return 1"})
    tools, cache = folder / "shop/tools.py", folder / ".nola/check"
    assert found(folder) == []
    assert (folder / ".nola/.gitignore").read_text("utf-8") == "*\n"

    before = tools.stat()
    tools.write_text("def f(x     ) -> str: return''", "utf-8")  # of the same size and age
    os.utime(tools, ns=(before.st_atime_ns, before.st_mtime_ns))
    expected = ["main.pyn:2 NOLA2002", "main.pyn:3 missing-attribute"]
    assert found(folder) == expected

    write_files(cache, {"mirror/main.py": "", "facts.json": (cache / "facts.json").read_bytes()[:-9]})
    assert found(folder) == expected

    shutil.rmtree(folder / "shop")
    write_files(folder, {"other.py": "import shop\n"})
    assert found(folder) == ["main.pyn:1 import-not-found", "other.py:1 import-not-found"]


def test_a_project_that_cannot_hold_a_cache(project, tmp_path):
    folder = project({"a.pyn": WRONG, ".nola": "a file in the way"})
    assert found(folder) == ["a.pyn:2 missing-attribute"]
    if os.name != "nt":
        (folder / ".nola").unlink()
        (folder / ".nola").symlink_to(write_files(tmp_path / "elsewhere", {"check/mirror/mine.txt": "kept"}))
        assert found(folder) == ["a.pyn:2 missing-attribute"]
        assert (tmp_path / "elsewhere/check/mirror/mine.txt").exists()


def test_runs_at_once_do_not_disturb_each_other(project):
    folder = project({f"{name}/{number}.pyn": WRONG for name in "ab" for number in range(20)})
    options = {"cwd": folder, "env": environment(), "stdout": subprocess.PIPE}
    runs = [subprocess.Popen([*NOLA, "check", "--format=json", path], **options) for path in ("a", "b", ".")]
    assert [len(json.loads(run.communicate()[0])) for run in runs] == [20, 20, 40]


def test_deep_and_long_code(project):
    chain = "".join(f"a{n + 1} = a{n}\n" for n in range(2000))
    files = {
        "chain.pyn": f"a0 = ..`a`\n{chain}a2000.with_retry(1).run()\n",
        "sum.pyn": "x = ask `a`\ny = " + " + ".join(["1"] * 400),
        "long.pyn": "y = " + " + ".join(["1"] * 600),
        "silenced.pyn": "import os\ny = " + " + ".join(["1"] * 600) + "  # noqa: NOLA2030",
        "plain.py": "y = " + " + ".join(["1"] * 600),
        "deep.py": "x = " + "[" * 1000,
    }
    assert found(project(files)) == ["deep.py:1 NOLA1001", "long.pyn:1 NOLA2030"]


def test_libcst_is_loaded_only_for_a_changed_file_that_may_hold_a_finding(project):
    def loaded(files):
        code = "import sys; from nola_cli.main import dispatch; dispatch(['check']); print(sorted(sys.modules))"
        done = subprocess.run([sys.executable, "-c", code], cwd=project(files), capture_output=True, text=True)
        assert "Found 1 error" in done.stdout
        return [name for name in ("libcst", "pygls", "rich") if repr(name) in done.stdout]

    assert loaded({"a.pyn": WRONG}) == ["libcst"]
    assert loaded({"plain.py": "import os\nos.getcwd()\n"}) == []


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("size: int = ask `the size in` note", "from its own end"),
        ("ask book(`the fault`)", "give its text a type"),
        ("ask book(note)", "a plain call needs no"),
        ("ask `a title for` note.with_retry(2)", "build one with `..`"),
        ("(ask `a title for` note).stream()", "build one with `..`"),
    ],
)
def test_a_slip_in_the_syntax_that_shows_as_a_type_error_says_what_to_write(project, line, hint):
    folder = project({"main.pyn": f"note = input()\ndef book(fault: str) -> int: return 1\n{line}\n"})
    assert hint in nola("check", cwd=folder).out
