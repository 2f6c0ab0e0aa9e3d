"""`nola migrate`.

In migrate_cases, each `.before` stands beside its `.after`: the result and the report, by default and with `--pyn`.
`NOLA_TEST_UPDATE=1 pytest` rewrites the results: read what changed.
"""

import codecs
import os
import random
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from nola_core import using
from nola_core.compiler import compile_source, read_source
from nola_providers import mock_provider
from tests.support.cli import nola, process, write_files

CASES = sorted(Path(__file__).parent.glob("migrate_cases/*.before"))
HEAD = 'import instructor\n\nclient = instructor.from_provider("openai/small")\n'
CALL = 'answer = client.create(response_model=int, messages=[{"role": "user", "content": %s}])\n'
SIMPLE = HEAD + CALL % '"A number."'
each_form = pytest.mark.parametrize("options", [(), ("--pyn",)], ids=["py", "pyn"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.py*")}


def run(path, monkeypatch, **variables):
    """Run a program on a stand-in for instructor and a mock model. Gives what each was sent, and the answer."""
    sent = []
    client = SimpleNamespace(create=lambda messages, **_: sent.append(messages[0]["content"]) or 7)
    monkeypatch.setitem(sys.modules, "instructor", SimpleNamespace(from_provider=lambda _: client))
    model = mock_provider(lambda _: 7)
    with using(model={"default": mock_provider([]), "small": model}):
        exec(compile_source(read_source(path), path), variables)
    return sent, model.requests, variables["answer"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_a_case_gives_its_result_and_a_second_run_changes_nothing(case, tmp_path):
    shown = []
    for name, options in {"default": (), "--pyn": ("--pyn",)}.items():
        folder = write_files(tmp_path / name, {"app.py": case.read_text("utf-8")})
        result = nola("migrate", ".", *options, cwd=folder)
        assert (result.code, result.err) == (0, "")
        first = contents(folder)
        (after,) = first.values()
        code = "(unchanged)\n" if after.decode() == case.read_text("utf-8") else after.decode()
        report = re.sub(r"(?s)\nEach ask has.*?\n\n", "", result.out)
        shown.append(f"==== {name}\n{code}---- report\n{report}")
        assert "Converted 0 of" in nola("migrate", ".", *options, cwd=folder).out
        assert contents(folder) == first
    if os.environ.get("NOLA_TEST_UPDATE"):
        case.with_suffix(".after").write_text("".join(shown), encoding="utf-8")
    assert "".join(shown) == case.with_suffix(".after").read_text("utf-8")


@each_form
def test_any_string_says_what_it_said(options, tmp_path, monkeypatch):
    bits = ["a", "times", " ", "  ", "`", "$", "{{", "}}", "{{x}}", "${{x}}", "\\\\", "\\n", "\\t", "\\r", "\\x00", "é"]
    bits += [
        "\\u2028",
        "\\'",
        '\\"',
        "#",
        "C:\\\\temp",
        "\n",
        "\\\n",
        " {x} ",
        "{x}",
        "{n:03d}",
        " {n!r} ",
        "{n=}",
        ".",
    ]
    chance = random.Random(1)
    strings = [
        f"{chance.choice(['f', 'rf', 'F', ''])}'''w{''.join(chance.choices(bits, k=chance.randint(1, 12)))} '''"
        for _ in range(80)
    ]
    write_files(tmp_path, {"app.py": HEAD + 'x = "text"\n' + "".join(CALL % string for string in strings)})
    before, _, _ = run(tmp_path / "app.py", monkeypatch, n=4)
    assert nola("migrate", "app.py", *options, cwd=tmp_path).out.endswith("Converted 80 of 80 calls.\n")
    unconverted, requests, answer = run(next(tmp_path.glob("app.*")), monkeypatch, n=4)
    assert (unconverted, answer) == ([], 7)
    for said, request in zip(before, requests, strict=True):
        if "<input" in request.prompt:  # Only the spaces around a value may differ.
            first, *rest = re.split(r'\n<input name=".*">\n|\n</input>', request.prompt[7:-8])
            assert re.fullmatch(
                r"\s*".join(re.escape(piece) for piece in [first, *(p.lstrip() for p in rest), ""]), said
            )
        else:
            assert request.prompt == f"<task>\n{said}\n</task>"


def test_the_manuals_example_is_what_the_command_writes(tmp_path):
    page = Path(__file__).parents[2].joinpath("docs/migrating.md").read_text("utf-8")
    before, plain, syntax = re.findall(r"(?s)\n(def find_rider.*?\n)```", page)
    source = HEAD.replace("small", "gpt-6.2-sol") + before
    write_files(tmp_path, {"a.py": source, "b.py": source})
    nola("migrate", "a.py", cwd=tmp_path)
    nola("migrate", "b.py", "--pyn", cwd=tmp_path)
    assert (tmp_path / "a.py").read_text().endswith(plain)
    assert (tmp_path / "b.pyn").read_text().endswith(syntax)


def test_the_printed_config_runs_the_result(tmp_path):
    write_files(tmp_path, {"app.py": SIMPLE})
    out = nola("migrate", "app.py", cwd=tmp_path).out
    names = {}
    exec(out[out.index("from nola_core") : out.index("Converted")], names)
    assert names["config"].pick("small")[0].name.endswith("small")
    assert names["config"].max_corrections == 3


@each_form
@pytest.mark.parametrize(
    ("start", "newline", "encoding"),
    [("", "\r\n", "utf-8-sig"), ("", "\r", "utf-8"), ("# coding: latin-1\n", "\n", "latin-1")],
)
def test_encodings_and_line_ends_survive(start, newline, encoding, options, tmp_path, monkeypatch):
    source = start + HEAD + CALL % '"""café\n\\u20ac"""  # naïve\n' + "last = 1"
    write_files(tmp_path, {"app.py": source.replace("\n", newline).encode(encoding)})
    assert nola("migrate", ".", *options, cwd=tmp_path).code == 0
    (path,) = tmp_path.glob("app.*")
    after = path.read_bytes()
    assert after.startswith(codecs.BOM_UTF8) == (encoding == "utf-8-sig")
    assert set(re.findall(r"\r\n|\r|\n", after.decode(encoding))) == {newline}
    assert "# naïve" in after.decode(encoding)
    assert after.endswith(b"last = 1")
    assert run(path, monkeypatch)[1][0].prompt == "<task>\ncafé\n€\n</task>"


@each_form
def test_diff_writes_nothing(options, tmp_path):
    write_files(tmp_path, {"app.py": SIMPLE})
    result = nola("migrate", ".", "--diff", *options, cwd=tmp_path)
    assert "\n+answer = ask" in result.out
    assert result.out.endswith("Nothing was written.\nConverted 1 of 1 call.\n")
    assert contents(tmp_path) == {"app.py": SIMPLE.encode()}


def test_a_file_with_a_fault_is_reported_and_the_others_are_converted(tmp_path):
    files = {
        "broken.py": SIMPLE + "(",
        "bytes.py": SIMPLE.encode() + b"#\xff",
        "twin.py": SIMPLE,
        "twin.pyn": "x = 1\n",
    }
    before = contents(write_files(tmp_path, files))
    write_files(tmp_path, {"good.py": SIMPLE, "conftest.py": SIMPLE})
    result = nola("migrate", ".", "--pyn", cwd=tmp_path)
    assert (result.code, result.err.count("error NOLA")) == (1, 3)
    assert result.out.endswith("Skipped 3 files with an error.\nConverted 2 of 2 calls.\n")
    after = contents(tmp_path)
    assert b"ask with small" in after.pop("good.pyn")
    assert b"ask(" in after.pop("conftest.py")  # pytest finds it only by that name
    assert after == before


def test_a_failed_write_takes_the_rename_back(tmp_path, monkeypatch):
    write_files(tmp_path, {"app.py": SIMPLE})
    monkeypatch.setattr(os, "access", lambda *_, **__: False)
    assert "read-only" in nola("migrate", ".", "--pyn", cwd=tmp_path).err
    assert contents(tmp_path) == {"app.py": SIMPLE.encode()}


def test_context_statements_would_change_the_prompt(tmp_path):
    write_files(tmp_path, {"app.pyn": "`Answer in French.`\n" + SIMPLE})
    assert "left: this file's context statements" in nola("migrate", ".", cwd=tmp_path).out


KILLED = """
import os, sys
from nola_cli.main import dispatch

def die(event, arguments, steps=[]):
    if event == "os.rename" and "app" in str(arguments[1]):
        steps.append(event)
        if len(steps) == int(sys.argv[1]):
            os._exit(9)

sys.addaudithook(die)
dispatch(["migrate", ".", *sys.argv[2:]])
"""


@pytest.mark.parametrize(("step", "options"), [(2, ()), (2, ("--pyn",)), (3, ("--pyn",))])
def test_a_killed_run_loses_nothing_and_the_next_one_finishes(step, options, tmp_path):
    files = {"app_a.py": SIMPLE, "app_b.py": SIMPLE}
    whole, killed = write_files(tmp_path / "whole", files), write_files(tmp_path / "killed", files)
    nola("migrate", ".", *options, cwd=whole)
    assert process(sys.executable, "-c", KILLED, step, *options, cwd=killed).code == 9
    left = contents(killed)
    assert sorted(Path(name).stem for name in left) == ["app_a", "app_b"]
    assert SIMPLE.encode() in left.values()
    assert set(left.values()) <= {SIMPLE.encode(), *contents(whole).values()}
    nola("migrate", ".", *options, cwd=killed)
    assert contents(killed) == contents(whole)


def mutated(source, chance):
    tokens = re.findall(r"\w+|\s+|.", source)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(tokens))
        more = ["  # note\n", "await ", "*", "None", "lambda: ", "not ", f"({tokens[at]})", f"{tokens[at]}.x"]
        tokens[at] = chance.choice(["", chance.choice(tokens), chance.choice(more) + tokens[at], chance.choice(more)])
    return "".join(tokens)


@each_form
def test_mutated_sources_keep_their_comments_and_settle(options, tmp_path):
    chance = random.Random(int(os.environ.get("NOLA_TEST_SEED", "1")))
    rounds = int(os.environ.get("NOLA_TEST_ROUNDS", "60"))
    files = {f"m{n}.py": mutated(chance.choice(CASES).read_text("utf-8"), chance) for n in range(rounds)}
    result = nola("migrate", ".", *options, cwd=write_files(tmp_path, files))
    assert "NOLA2021" not in result.err
    assert "Converted 0 of" not in result.out
    first = contents(tmp_path)
    for name, after in first.items():
        assert after.count(b"# note") == files[name.removesuffix("n")].count("# note")
    nola("migrate", ".", *options, cwd=tmp_path)
    assert contents(tmp_path) == first
