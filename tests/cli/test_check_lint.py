"""ruff's lint rules on `.pyn` files, and `nola check --watch`."""

import ast
import json
import os
import random
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from ruff import find_ruff_bin

from nola_cli.check.module import Module
from tests.support import programs
from tests.support.cli import NOLA, environment, nola, write_files


def found(folder, files, *paths):
    result = nola("check", "--format=json", *paths, cwd=write_files(folder, {"pyproject.toml": "", **files}))
    assert not result.err
    return [f"{each['path']}:{each['line']}:{each['column']} {each['code']}" for each in json.loads(result.out)]


def test_findings_are_at_the_users_own_positions(tmp_path):
    source = (
        "import os\n"
        "infer def f(.text: str, rows: list[int]):\n"
        "    .n = ask `é ${rows == None}` (f'a') `b`\n"
        "        {'a': 1, 'a': 2}: int; unused = 1\n"
        "    return ask `c ${nothing}`\n"
    )
    assert found(tmp_path, {"a.pyn": source, "ruff.toml": 'lint.select = ["E", "F", "ARG"]'}) == [
        "a.pyn:1:8 F401",
        "a.pyn:3:27 E711",
        "a.pyn:3:35 F541",
        "a.pyn:4:18 F601",
        "a.pyn:4:30 E702",
        "a.pyn:4:32 F841",
        "a.pyn:5:21 unresolved-reference",  # and not F821 as well
    ]


def test_no_rule_objects_to_nolas_own_syntax(tmp_path):
    source = '''\
"""A shop."""

from nola_core import gather

`You work at a shop.`


def book(fault: str, bay: int) -> str:
    """Book a repair."""
    return fault * bay


async infer def take_in(.message: str, bay: int) -> list[str]:
    """Take a bike in."""
    `Keep to what the rider says, and don't use "quotes".`
    .bike = ask with fast `
        the make, in bay ${bay}
    `
        [book]  # it may book
        : str
    if ask `is it unsafe?`: bool:
        return [ask book`be brief`(`the fault`: str, bay)]
    return ask gather(..`a title for` word: str for word in message)
'''
    settings = 'preview = true\nlint.select = ["ALL"]\nlint.ignore = ["CPY", "DOC", "D203", "D213"]'
    assert found(tmp_path, {"a.pyn": source, "ruff.toml": settings}) == []


def test_a_line_is_measured_as_it_was_written(tmp_path):
    lines = [f"x = ask `a b{'.' * (width - 18)}`: int" for width in (30, 31)]
    source = "\n".join([*lines, lines[1] + "  # noqa: E501", "y = `", "a b" + "." * 27, "a b" + "." * 28, "`", ""])
    settings = 'line-length = 30\nlint.select = ["E501"]'
    assert found(tmp_path, {"a.pyn": source, "ruff.toml": settings}) == ["a.pyn:2:31 E501", "a.pyn:6:31 E501"]
    assert "Line too long (31 > 30)" in nola("check", cwd=tmp_path).out


@pytest.mark.parametrize(
    ("files", "status"),
    [
        ({}, 0),
        ({"pyproject.toml": "[tool.ruff]\nline-length = 100\nfix = true"}, 0),
        ({"pyproject.toml": '[tool.ruff.lint]\nselect = ["F"]'}, 1),
        ({".ruff.toml": 'extend = "base.toml"', "base.toml": 'lint.extend-select = ["E"]'}, 1),
    ],
)
def test_findings_are_errors_only_if_the_project_selects_rules(tmp_path, files, status):
    result = nola("check", cwd=write_files(tmp_path, {"a.pyn": "import os\n", "b.py": "import os\n", **files}))
    assert (result.code, result.out.count("F401")) == (status, 1)


def test_patterns_may_name_py_or_pyn_files(tmp_path):
    settings = """
        extend-exclude = ["made", "old/*.pyn"]
        lint.select = ["F"]
        lint.per-file-ignores = { "tests/*.py" = ["F401"], "scripts/*.pyn" = ["F"] }
    """
    names = ["a.pyn", "made/a.pyn", "old/a.pyn", "tests/a.pyn", "scripts/a.pyn", "own/a.pyn", "dist/a.pyn"]
    files = {**dict.fromkeys(names, "import os\n"), "ruff.toml": settings, "own/ruff.toml": "lint.select = []"}
    assert found(tmp_path / "venv" / "é shop", files) == ["a.pyn:1:8 F401"]


@pytest.mark.parametrize("settings", [{}, {"ruff.toml": 'lint.select = ["I"]'}])
def test_a_pyn_module_counts_as_the_projects_own(tmp_path, settings):
    main = (
        "import os\n\nimport pydantic\n\nimport counter\nfrom shop.desk import x\n\nprint(os, pydantic, counter, x)\n"
    )
    files = {"tests/a.pyn": main, "counter.pyn": "", "src/shop/desk.pyn": "x = 1\n", **settings}
    assert found(tmp_path, files, "tests") == []


def test_noqa(tmp_path):
    source = (
        "import os  # noqa: F401\n"
        "..`a`  # noqa: NOLA2022\n"
        "..`b`  # noqa\n"
        "x = ask `c` (f'd')  # noqa: F541\n"
        "    : str\n"
        "y = 1  # noqa\n"
    )
    assert found(tmp_path, {"a.pyn": source, "ruff.toml": 'lint.select = ["F", "RUF"]'}) == ["a.pyn:6:8 RUF100"]


def test_bad_settings_are_no_silent_pass(tmp_path):
    result = nola("check", cwd=write_files(tmp_path, {"a.pyn": "", "ruff.toml": 'lint.select = ["NOSUCH"]'}))
    assert (result.code, "NOLA3036" in result.err, "NOSUCH" in result.err) == (1, True, True)


def test_ruff_gets_valid_python_on_the_same_lines_and_none_shorter():
    chance = random.Random(4)
    for source in (programs.program(chance) for _ in range(int(os.environ.get("NOLA_TEST_SEEDS", 20)))):
        text = Module("a.pyn", source).linted.text
        ast.parse(text)
        assert programs.comments(text) == programs.comments(source)
        assert all(len(ours) >= len(line) for ours, line in zip(text.split("\n"), source.split("\n"), strict=True))


def test_renaming_a_package_to_pyn_changes_no_finding(tmp_path):
    import h11

    shutil.copytree(Path(h11.__file__).parent, tmp_path / "h11", ignore=shutil.ignore_patterns("tests", "*.pyc"))
    types = found(tmp_path, {"ruff.toml": 'lint.select = ["ALL"]'})
    done = subprocess.run([find_ruff_bin(), "check", "-n", "--output-format=json"], cwd=tmp_path, capture_output=True)
    lint = [
        f"h11/{Path(each['filename']).name}:{each['location']['row']}:{each['location']['column']} {each['code']}"
        for each in json.loads(done.stdout)
    ]
    for path in tmp_path.glob("h11/*.py"):
        path.rename(path.with_suffix(".pyn"))
    assert len(lint) > 100
    assert {each.replace(".pyn:", ".py:") for each in found(tmp_path, {})} == {*types, *lint}


def test_watch_checks_again_on_each_save(tmp_path):
    write_files(tmp_path, {"a.pyn": "import b\n\nb.x.upper()\n", "b.py": "x = 'a'\n", "pyproject.toml": ""})
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": environment()}
    with subprocess.Popen([*NOLA, "check", "--watch", "a.pyn"], cwd=tmp_path, **options) as watcher:

        def says(words):
            return any(words in line for line in watcher.stdout)

        (limit := threading.Timer(90, watcher.kill)).start()
        try:
            assert says("No problems in 1 file")
            write_files(tmp_path, {"b.py": "x = 1\n"})
            assert says("b.py changed") and says("missing-attribute")
            write_files(tmp_path, {"pyproject.toml": "[oops"})
            assert says("NOLA3036")
            write_files(tmp_path, {"pyproject.toml": "", "a.pyn": ""})
            assert says("No problems in 1 file")
        finally:
            limit.cancel()
            watcher.kill()
