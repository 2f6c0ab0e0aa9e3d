"""Each `.pyn` in fmt_cases stands beside its result. `NOLA_TEST_UPDATE=1 pytest` rewrites those: read what changed."""

import ast
import os
import random
import re
import sys
from pathlib import Path

import pytest

from nola_cli.fmt import format_source, format_sources, layout
from nola_cli.fmt.ruff import Styles
from nola_core.compiler import parse, read_source
from tests.support import programs
from tests.support.cli import nola, nola_process, write_files

HERE = Path(__file__).parent
CASES = sorted(HERE.glob("fmt_cases/*.pyn"))
UNTIDY, TIDY = "x=ask  `a`job:int\n", "x = ask `a` job: int\n"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs file modes and links")


def formatted(sources, folder):
    results = format_sources({folder / f"{n}.pyn": text for n, text in enumerate(sources)}, Styles().of(folder / "x"))
    for source, result in zip(sources, results.values(), strict=True):
        assert isinstance(result, str), f"{result}\n{source}"
    return list(results.values())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    sources = [path.read_text(encoding="utf-8") for path in CASES]
    return dict(zip(CASES, formatted(sources, tmp_path_factory.mktemp("cases")), strict=True))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_layout(path, results):
    result = results[path]
    if os.environ.get("NOLA_TEST_UPDATE"):
        path.with_suffix(".formatted").write_text(result, encoding="utf-8")
    assert result == path.with_suffix(".formatted").read_text(encoding="utf-8")


def test_the_starters_are_formatted():
    paths = sorted(HERE.parents[1].glob("templates/*/*.pyn"))
    assert paths
    for path in paths:
        assert format_source(read_source(path), path) == read_source(path)


@pytest.mark.parametrize("settings", ["", 'line-length = 40\n[format]\nindent-style = "tab"\nquote-style = "single"'])
def test_any_program_settles_and_keeps_its_requests_and_comments(settings, tmp_path):
    write_files(tmp_path, {"ruff.toml": settings})
    sources = [programs.program(random.Random(seed)) for seed in range(int(os.environ.get("NOLA_TEST_SEEDS", 8)))]
    results = formatted(sources, tmp_path)
    assert formatted(results, tmp_path) == results
    for source, result in zip(sources, results, strict=True):
        assert result != source
        assert programs.comments(result) == programs.comments(source)
        assert programs.requests(result) == programs.requests(source)


def test_asks_in_the_standard_library_survive(tmp_path):
    sources = programs.library_with_asks(random.Random(1), int(os.environ.get("NOLA_TEST_SEEDS", 8)))

    def asks(source):
        calls = [node for node in ast.walk(parse(source)) if isinstance(node, ast.Call)]
        return [ast.dump(call) for call in calls if getattr(call.func, "attr", "") == "run"]

    assert sum(len(asks(source)) for source in sources) > 10
    for source, result in zip(sources, formatted(sources, tmp_path), strict=True):
        assert asks(result) == asks(source)
        assert programs.comments(result) == programs.comments(source)


def test_check_diff_and_write(tmp_path):
    write_files(tmp_path, {"a.pyn": UNTIDY, "b.pyn": TIDY, "c.py": "x=1\n", "pyproject.toml": ""})
    assert nola("fmt", "--check", cwd=tmp_path)[:2] == (1, "would reformat a.pyn\n")
    assert nola("fmt", "--diff", cwd=tmp_path)[:2] == (1, f"--- a.pyn\n+++ a.pyn\n@@ -1 +1 @@\n-{UNTIDY}+{TIDY}")
    assert (tmp_path / "a.pyn").read_bytes() == UNTIDY.encode()
    assert nola("fmt", cwd=tmp_path) == (0, "", "1 file reformatted, 1 file already formatted\n")
    assert [(tmp_path / name).read_bytes() for name in ("a.pyn", "c.py")] == [TIDY.encode(), b"x=1\n"]
    assert nola("fmt", "--check", cwd=tmp_path).code == 0
    assert "not a .pyn file" in nola("fmt", "c.py", cwd=tmp_path).err


def test_standard_input(tmp_path):
    write_files(tmp_path, {"sub/ruff.toml": '[format]\nquote-style = "single"'})
    assert nola("fmt", "-", cwd=tmp_path, input=UNTIDY) == (0, TIDY, "")
    assert nola("fmt", "-", cwd=tmp_path, input="") == (0, "", "")
    assert nola("fmt", "--check", "-", cwd=tmp_path, input=UNTIDY)[:2] == (1, "")
    assert nola("fmt", "-", "--stdin-filename=sub/new/a.pyn", cwd=tmp_path, input='x="a"').out == "x = 'a'\n"
    assert nola("fmt", "-", cwd=tmp_path, input="x = ask `open")[:2] == (1, "")


def test_each_file_has_its_own_settings_and_a_change_to_them_is_seen(tmp_path):
    source = 'if x:\n    y = ask `the first` ("a") `the second` b: int\n'
    files = dict.fromkeys(["a.pyn", "sub/a.pyn", "made/a.pyn", "kept/a.pyn", "hidden/a.pyn"], source)
    project = '[tool.ruff]\nextend-exclude = ["made"]\nformat.exclude = ["kept/*"]\nformat.quote-style = "single"\n'
    sub = 'line-length = 40\nformat.indent-style = "tab"'
    write_files(tmp_path, {**files, "pyproject.toml": project, "sub/ruff.toml": sub, ".gitignore": "hidden"})
    assert nola("fmt", cwd=tmp_path).err == "2 files reformatted\n"
    assert read_source(tmp_path / "a.pyn") == source.replace('"', "'")
    assert read_source(tmp_path / "sub/a.pyn") == 'if x:\n\ty = ask `the first` ("a")\n\t\t`the second` b\n\t\t: int\n'
    assert (tmp_path / ".nola/.gitignore").read_text(encoding="utf-8") == "*\n"
    write_files(tmp_path, {"sub/ruff.toml": "", ".nola/other": ""})
    assert nola("fmt", "--check", cwd=tmp_path).out.replace("\\", "/") == "would reformat sub/a.pyn\n"
    write_files(tmp_path, {"sub/ruff.toml": "line-length = 'wide'", ".nola/fmt.json": "[1"})
    assert "NOLA3036" in nola("fmt", cwd=tmp_path).err


@pytest.mark.parametrize(
    ("head", "encoding", "end"), [("", "utf-8-sig", "\r\n"), ("# coding: latin-1\n", "latin-1", "\n")]
)
def test_encoding_and_line_ends_are_kept(head, encoding, end, tmp_path):
    before, after = (f"{head}{code}`\n    é\n`\n".replace("\n", end).encode(encoding) for code in ("x=", "x = "))
    assert nola("fmt", cwd=write_files(tmp_path, {"a.pyn": before})).code == 0
    assert (tmp_path / "a.pyn").read_bytes() == after


@posix
def test_modes_are_kept_and_links_are_not_followed(tmp_path):
    write_files(tmp_path, {"p/a.pyn": UNTIDY, "outside.pyn": UNTIDY})
    (tmp_path / "p/a.pyn").chmod(0o750)
    (tmp_path / "p/link.pyn").symlink_to(tmp_path / "outside.pyn")
    assert nola("fmt", cwd=tmp_path / "p").err == "1 file reformatted\n"
    assert (tmp_path / "p/a.pyn").stat().st_mode & 0o777 == 0o750
    assert read_source(tmp_path / "outside.pyn") == UNTIDY


def test_a_broken_file_is_left_and_the_rest_are_formatted(tmp_path):
    broken = {"a.pyn": b"x=ask `a` b c\n", "b.pyn": b"def (:\n", "c.pyn": b"x='\xff'\n"}
    result = nola("fmt", cwd=write_files(tmp_path, {**broken, "d.pyn": UNTIDY}))
    assert (result.code, sorted(re.findall(r"error (NOLA\d+)", result.err))[-1]) == (1, "NOLA1020")
    assert result.err.endswith("1 file reformatted, 3 files could not be formatted\n")
    assert {name: (tmp_path / name).read_bytes() for name in broken} == broken


def test_a_layout_that_changes_the_meaning_is_never_written(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "reindent", lambda *_: "`other words`")
    result = nola("fmt", cwd=write_files(tmp_path, {"a.pyn": "x = `\n a\n`\n"}))
    assert result.code == 1
    assert "meaning would change" in result.err
    assert read_source(tmp_path / "a.pyn") == "x = `\n a\n`\n"


def test_a_folder_with_an_accent_is_found_in_any_locale(tmp_path):
    folder = write_files(tmp_path / "café", {"a.pyn": UNTIDY, "ruff.toml": ""})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert nola_process("fmt", cwd=folder, env=ascii_only).err == "1 file reformatted\n"
