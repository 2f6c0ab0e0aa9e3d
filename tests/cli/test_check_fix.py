"""`nola check --fix` and `--diff`.

Each source in fix_cases stands beside its result, which is the same where nothing may be fixed. A first line such as
`# lint.select = [...]` is that case's ruff settings.
`NOLA_TEST_UPDATE=1 pytest` rewrites the results: read what changed.
"""

import os
import random
import signal
import sys
from pathlib import Path

import pytest

from nola_cli.check.findings import edited
from nola_cli.check.module import Module
from nola_cli.check.project import check
from nola_core.compiler import lower
from tests.support import programs
from tests.support.cli import nola, nola_process, process, write_files

CASES = {path.name: path for path in sorted(Path(__file__).parent.glob("fix_cases/*.py*")) if path.is_file()}
BROKEN, FIXED = "import os\n\n..`a joke`: str\n", "\nask `a joke`: str\n"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.py*") if ".nola" not in path.parts}


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    files = {"pyproject.toml": ""}
    for name, path in CASES.items():
        source = path.read_text(encoding="utf-8")
        if source.startswith("# lint."):
            files |= {f"{path.stem}/ruff.toml": source.partition("\n")[0][2:], f"{path.stem}/{name}": source}
        else:
            files[name] = source
    folder = write_files(tmp_path_factory.mktemp("fixes"), files)
    nola("check", "--fix", cwd=folder)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_case(name, fixed):
    result, expected = contents(fixed)[name].decode(), CASES[name].with_suffix(".fixed")
    if os.environ.get("NOLA_TEST_UPDATE"):
        expected.write_text(result, encoding="utf-8")
    assert result == expected.read_text(encoding="utf-8")


def test_a_second_run_changes_nothing(fixed):
    assert nola("check", "--diff", cwd=fixed) == (0, "", "Would apply 0 fixes in 0 files.\n")


def test_a_fix_with_two_readings_is_only_offered(fixed):
    offered = {}
    for found, fixes in check([fixed]).findings:
        for fix in fixes if "two_readings" in found.path else ():
            assert not fix.is_safe
            result = edited(Path(found.path).read_text(encoding="utf-8"), fix.edits)
            assert not lower(result, tolerant=True).diagnostics
            offered[fix.title] = result.splitlines()[found.line - 1].strip()
    assert offered == {
        "Put its value into the words": "greeting = ask `greet ${name}`",
        "Send the braces as they are": "greeting = ask `greet \\{name}`",
        "Ask for a bool": "title = ask `a title`: bool or input()",
        "Ask for a str": "title = ask `a title`: str or input()",
        "Run this intent": "ask title.with_retry(2)",
        "Show `message` to the model": "infer def reply(.message: str) -> str:",
        "Write .message": ".message = message.strip()",
    }


@pytest.mark.parametrize(("field", "hole"), [("{a}", "${a}"), ("{{ a.b }}", "${a.b}"), ("{a:.2f}", '${f"{a:.2f}"}')])
def test_the_fix_for_a_field_writes_the_hole_that_its_hint_names(field, hole):
    module = Module("m.pyn", f"ask `greet {field}`")
    [(diagnostic, fixes)] = module.faults
    assert edited(module.source, fixes[0].edits) == f"ask `greet {hole}`" and hole in diagnostic.hint


def test_diff_writes_nothing_and_fix_reports_what_is_left(tmp_path):
    write_files(tmp_path, {"a.pyn": BROKEN, "b.pyn": "print(nothing)\n", "pyproject.toml": ""})
    assert "`nola check --fix` corrects 2 of them." in nola("check", cwd=tmp_path).out
    diff = "--- a.pyn\n+++ a.pyn\n@@ -1,3 +1,2 @@\n-import os\n \n-..`a joke`: str\n+ask `a joke`: str\n"
    assert nola("check", "--diff", cwd=tmp_path) == (1, diff, "Would apply 2 fixes in 1 file.\n")
    assert (tmp_path / "a.pyn").read_text() == BROKEN
    result = nola("check", "--fix", cwd=tmp_path)
    assert (result.code, result.err) == (1, "Applied 2 fixes in 1 file.\n")
    assert result.out.endswith("Found 1 error in 2 files.\n")
    assert (tmp_path / "a.pyn").read_text() == FIXED
    assert nola("check", "--fix", "--watch", cwd=tmp_path).code == 2


@pytest.mark.parametrize(
    ("head", "encoding", "end"),
    [("", "utf-8-sig", "\r\n"), ("# coding: latin-1\n", "latin-1", "\n"), ("", "utf-8", "\r")],
)
def test_encoding_and_line_ends_are_kept(head, encoding, end, tmp_path):
    before = f"{head}import sys\nimport os\n\n..`\n  é ${{os.sep}}\n` sys.argv"
    after = f"{head}import os\nimport sys\n\nask `\n  é ${{os.sep}}\n` sys.argv"
    write_files(tmp_path, {"a.pyn": before.replace("\n", end).encode(encoding)})
    assert nola("check", "--fix", cwd=tmp_path).code == 0
    assert (tmp_path / "a.pyn").read_bytes() == after.replace("\n", end).encode(encoding)


@pytest.mark.parametrize("command", [("check", "--fix"), ("fmt",)])
def test_a_file_with_no_faithful_tree_is_reported_and_left(command, tmp_path):
    refused = {
        "deep.pyn": "import os\nx=" + " + ".join(["1"] * 600) + "\n",
        "unread.pyn": "import os\n(x): int=1\n",
        "lossy.pyn": "import os\nif os:\n    x=1\n\f    y=2\nimport sys\n",
    }
    result = nola(*command, cwd=write_files(tmp_path, {**refused, "fine.pyn": BROKEN + "x=1\n"}))
    assert result.code == 1
    for name, source in refused.items():
        assert (tmp_path / name).read_bytes() == source.encode()
        assert any(line.startswith(name) and "NOLA2030" in line for line in (result.out + result.err).splitlines())
    assert (tmp_path / "fine.pyn").read_text() != BROKEN + "x=1\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs file modes and links")
def test_modes_are_kept_and_links_are_not_followed(tmp_path):
    write_files(tmp_path, {"p/a.pyn": BROKEN, "outside.pyn": BROKEN})
    (tmp_path / "p/a.pyn").chmod(0o640)
    (tmp_path / "p/link.pyn").symlink_to(tmp_path / "outside.pyn")
    assert nola("check", "--fix", cwd=tmp_path / "p").err == "Applied 2 fixes in 1 file.\n"
    assert (tmp_path / "p/a.pyn").stat().st_mode & 0o777 == 0o640
    assert (tmp_path / "outside.pyn").read_text() == BROKEN


def test_a_file_that_is_edited_meanwhile_is_left(tmp_path, monkeypatch):
    from nola_cli.check import fixing

    def lint_and_edit(*arguments, run=fixing.run_lint):
        (tmp_path / "a.pyn").write_text("mine = 1\n")
        return run(*arguments)

    monkeypatch.setattr(fixing, "run_lint", lint_and_edit)
    result = nola("check", "--fix", cwd=write_files(tmp_path, {"a.pyn": BROKEN}))
    assert (result.code, "was edited while" in result.err, (tmp_path / "a.pyn").read_text()) == (1, True, "mine = 1\n")


KILLED = """
import os, signal, sys
from nola_cli.main import main
step, calls = os.replace, []
def dying(*arguments):
    calls.append(arguments)
    if len([call for call in calls if ".nola/" not in str(call)]) == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    return step(*arguments)
os.replace = dying
sys.argv[1:] = ["check", "--fix"]
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_being_killed_between_writing_and_renaming_loses_nothing(tmp_path):
    write_files(tmp_path, {f"m{number}.pyn": BROKEN for number in range(5)})
    assert process(sys.executable, "-c", KILLED, cwd=tmp_path).code == -signal.SIGKILL
    assert sorted(contents(tmp_path).values()) == [FIXED.encode()] * 2 + [BROKEN.encode()] * 3
    assert nola_process("check", "--fix", cwd=tmp_path).code == 0
    assert {path.read_text() for path in tmp_path.iterdir() if path.is_file()} == {FIXED}


def test_fixes_keep_comments_and_requests_and_settle(tmp_path):
    """With every rule of ruff's, on seeded programs that have slips put in."""
    sources, meant = {}, {}
    for seed in range(int(os.environ.get("NOLA_TEST_SEEDS", 8))):
        chance = random.Random(seed)
        program = programs.program(chance)
        extra = [
            f"import {name}{chance.choice(['', f'  # note {seed}'])}\n"
            for name in chance.sample(["re", "io", "abc"], 2)
        ]
        meant[f"p{seed}.pyn"] = program
        program = program.replace("import os\n", "".join([*extra, "import os\n"]))
        sources[f"p{seed}.pyn"] = program.replace("\nask go(", "\ngo(")
    write_files(tmp_path, {**sources, "ruff.toml": 'lint.select = ["ALL"]'})
    assert "NOLA2021" not in nola("check", "--fix", cwd=tmp_path).err
    for name, result in contents(tmp_path).items():
        assert "\nask go(" in result.decode()
        assert sorted(programs.comments(result.decode())) == sorted(programs.comments(sources[name]))
        assert programs.requests(result.decode()) == programs.requests(meant[name])
    assert nola("check", "--diff", cwd=tmp_path)[:2] == (0, "")
