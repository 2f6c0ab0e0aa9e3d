"""coverage.py's report on a `.pyn` file is the one that it gives for the same program in Python."""

import json
import sys

import coverage
import pytest

from tests.support.cli import config, process, write_files

SETTINGS = '[tool.coverage.run]\nplugins = ["nola_cli.coverage_plugin"]\n'
SHOP = """\
infer def triage(.note: str) -> str:
    `It's a bike (or a trike).
    ...
    Be brief.`
    .seen = note
    if ask `is it unsafe?` note: bool:
        return "call"
    return ask `a reply to` note
        `in one line`
        : str

`You work in a bike shop.`

def unused():
    return ask `never`: int

def debug():  # pragma: no cover
    return ask `never`: int

class Desk:
    @staticmethod
    infer def count(notes):
        for note in notes:
            if note:  # pragma: no branch
                ask `count`
                    note: bool
        return len(notes)
"""
MAIN = "import shop\nask shop.triage('squeaks')\nask shop.Desk.count(['a'])\n"
FILES = {
    "pyproject.toml": SETTINGS,
    "nola.config.py": config("mock_provider(lambda request: False if request.schema else 'ok')"),
    "shop.pyn": SHOP,
    "main.pyn": MAIN,
    "extra/never.pyn": "x = 1\nif x:\n    ask `a`\n",
    "extra/__init__.pyn": "",
    ".venv/pyvenv.cfg": "",
    ".venv/other.pyn": "x = 1\n",
}


def python(*args, cwd):
    result = process(sys.executable, "-m", *args, cwd=cwd)
    assert (result.code, result.err) == (0, ""), result.out
    return result.out


def check(folder):
    files = json.loads((folder / "coverage.json").read_text("utf-8"))["files"]
    files = {name.replace("\\", "/"): report for name, report in files.items()}
    shop = files["shop.pyn"]
    assert shop["executed_lines"] == [1, 2, 5, 6, 8, 12, 14, 20, 21, 22, 23, 24, 25, 27]
    assert (shop["missing_lines"], shop["excluded_lines"]) == ([7, 15], [17, 18])
    assert shop["missing_branches"] == [[6, 7]]
    assert shop["functions"].keys() == {"triage", "unused", "debug", "Desk.count", ""}
    assert files["extra/never.pyn"]["missing_lines"] == [1, 2, 3]
    assert ".venv/other.pyn" not in files
    return files


@pytest.mark.parametrize("as_saved", [False, True], ids=["plain", "BOM, CRLF and relative files"])
def test_a_program(tmp_path, as_saved):
    write_files(tmp_path, FILES)
    if as_saved:
        shop = "\ufeff" + SHOP.replace("\n", "\r\n")
        write_files(tmp_path, {"shop.pyn": shop, "pyproject.toml": SETTINGS + "relative_files = true\n"})
    python("coverage", "run", "--source=.", "--branch", "-m", "nola_cli", "run", "main.pyn", cwd=tmp_path)
    python("coverage", "json", "-q", cwd=tmp_path)
    assert check(tmp_path)["main.pyn"]["summary"]["percent_covered"] == 100
    python("coverage", "html", "-q", cwd=tmp_path)
    page = (tmp_path / "htmlcov" / "shop_pyn.html").read_text("utf-8")
    assert "return ask `a reply to` note" in page
    assert "&#937;" not in page  # the line twin's mark


def test_under_pytest(tmp_path):
    test = "import shop\ndef test_it():\n    assert (ask shop.triage('a')) == 'ok'\n    ask shop.Desk.count(['a'])\n"
    write_files(tmp_path, {**FILES, "test_shop.pyn": test})
    python("pytest", "--cov=.", "--cov-branch", "--cov-report=json", cwd=tmp_path)
    assert check(tmp_path)["test_shop.pyn"]["summary"]["percent_covered"] == 100


def test_a_broken_file_is_named_and_can_be_ignored(tmp_path):
    write_files(tmp_path, {"pyproject.toml": SETTINGS, "main.pyn": "x = 1\n", "broken.pyn": "ask `a` b c\n"})
    python("coverage", "run", "--source=.", "-m", "nola_cli", "run", cwd=tmp_path)
    result = process(sys.executable, "-m", "coverage", "report", cwd=tmp_path)
    assert result.code == 1
    assert "broken.pyn:1:11: error NOLA1020" in result.out + result.err
    assert process(sys.executable, "-m", "coverage", "report", "--ignore-errors", cwd=tmp_path).code == 0


@pytest.mark.parametrize(("setting", "core"), [("", "ctrace"), ('core = "pytrace"', "pytrace")])
def test_the_core_is_one_that_runs_plugins_unless_one_is_named(tmp_path, monkeypatch, setting, core):
    monkeypatch.delenv("COVERAGE_CORE", raising=False)
    write_files(tmp_path, {"pyproject.toml": SETTINGS + setting})
    measure = coverage.Coverage(data_file=None, config_file=tmp_path / "pyproject.toml")
    measure.load()
    assert measure.get_option("run:core") == core
