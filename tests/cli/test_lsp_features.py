"""References, rename, quick fixes, signatures, the outline, hints, colours and prompts, over stdio with the real ty."""

import re
import sys

import pytest

from tests.support.cli import process, write_files
from tests.support.editor import EVERYTHING, Editor, Refused, covered, offset_in

STOCK = '''\
from dataclasses import dataclass

__all__ = ["Part", "search"]

@dataclass
class Part:
    price: int

def search(words: str) -> list[Part]:
    """Find parts by their words.

    Args:
        words: what to look for
    """
    return [Part(price=len(words))]

def book(fault: str, bay: int) -> float:
    return 1.0

def unused(size: int) -> int:
    return size
'''
COUNTER = """\
import stock
from stock import Part, book

infer def take_in(.message: str, bay: int = 2) -> float:
    .bike = ask `🚲 the make`: str
    note = bike.upper()
    part = ask `a part for ${note}` [stock]: Part
    cost = part.price
    return ask `about` cost book(`the fault`: str, bay=bay)
"""
FILES = {
    "pyproject.toml": "",
    "ruff.toml": 'lint.select = ["F401"]',
    "stock.py": STOCK,
    "counter.pyn": COUNTER,
    "app.py": '\ufeffimport counter\r\n\r\ncounter.take_in(message="x", bay=1).run()\r\n',
    "jobs/night.pyn": 'from counter import take_in\n\ntotal = ask take_in(message="y")\n',
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Editor(write_files(tmp_path_factory.mktemp("é project"), FILES)) as editor:
        yield editor


@pytest.fixture
def editor(shared):
    shared.type("counter.pyn", COUNTER)
    yield shared
    for name in list(shared.texts):
        shared.close(name)
    shared.messages.clear()


def renamed(editor, at, new, name="counter.pyn"):
    return editor.applied(editor.query("rename", name, at, newName=new))


def replaced(old, new, *names):
    return {name: re.sub(rf"\b{old}\b", new, FILES[name].removeprefix("\ufeff")) for name in names}


def test_references_reach_files_that_are_not_open(editor):
    found = editor.query("references", "counter.pyn", "take_in", context={"includeDeclaration": True})
    names = ["app.py", "counter.pyn", "jobs/night.pyn", "jobs/night.pyn"]
    assert [place["uri"] for place in found] == [editor.uri(name) for name in names]
    assert {covered(FILES[name], place["range"]) for name, place in zip(names, found, strict=True)} == {"take_in"}
    found = editor.query("references", "counter.pyn", "bike.upper", context={"includeDeclaration": True})
    assert [covered(COUNTER, place["range"]) for place in found] == ["bike", "bike"]


@pytest.mark.parametrize(
    ("at", "old", "files", "warning"),
    [
        ("take_in", "take_in", ["counter.pyn", "app.py", "jobs/night.pyn"], ""),
        ("note}", "note", ["counter.pyn"], ""),
        ("Part\n", "Part", ["counter.pyn", "stock.py"], ""),
        ("message", "message", ["counter.pyn", "app.py", "jobs/night.pyn"], "as at counter.pyn:4"),
        ("bike =", "bike", ["counter.pyn"], "as at counter.pyn:5"),
        ("cost book", "cost", ["counter.pyn"], "as at counter.pyn:9"),
        ("book(", "book", ["counter.pyn", "stock.py"], "a call of `book`"),
        ("price", "price", ["counter.pyn", "stock.py"], "return a `Part`"),
    ],
)
def test_rename(editor, at, old, files, warning):
    assert covered(COUNTER, editor.query("prepareRename", "counter.pyn", at)) == old
    assert renamed(editor, at, "other_é") == replaced(old, "other_é", *files)
    assert [warning in message and "Ledgers will miss" in message for message in editor.messages] == [True] * bool(
        warning
    )


def test_renaming_a_tools_parameter_keeps_its_description(editor):
    editor.type("main.pyn", 'from stock import search, unused\nsearch(words="a"), unused(size=1)\n')
    renamed(editor, "size", "n", "main.pyn")
    assert editor.messages == []
    expected = STOCK.replace("words:", "query:").replace("len(words)", "len(query)")
    assert renamed(editor, "words", "query", "main.pyn")["stock.py"] == expected
    assert "offer `search` as a tool, as in counter.pyn" in editor.messages[0]


def test_rename_uses_unsaved_python_and_may_start_there(editor):
    editor.type("stock.py", "# unsaved\n" + STOCK)
    expected = replaced("book", "reserve", "counter.pyn", "stock.py")
    expected["stock.py"] = "# unsaved\n" + expected["stock.py"]
    assert renamed(editor, "book(", "reserve") == renamed(editor, "book(", "reserve", "stock.py") == expected
    # What concerns no .pyn file is left to the editor's Python server.
    assert editor.query("prepareRename", "stock.py", "size") is None
    assert editor.query("hover", "stock.py", "size") is None


@pytest.mark.parametrize(
    ("at", "new", "reason"),
    [
        ("note =", "bike", "already means something else"),
        ("note =", "book", "already means something else"),
        ("note =", "class", "not a valid Python name"),
        ("note =", "a b", "not a valid Python name"),
        ("upper", "lower", "of this project"),
        ("stock]", "store", "of this project"),
        ("the make", "x", "of this project"),
    ],
)
def test_a_rename_that_would_break_the_program_is_refused(editor, at, new, reason):
    with pytest.raises(Refused, match=reason):
        renamed(editor, at, new)


def test_rename_finds_what_ty_alone_misses(tmp_path):
    files = {
        "pyproject.toml": '[tool.ty.src]\nexclude = ["old"]\n',
        "base.py": "class Base:\n    def run(self): ...\n\ndef helper(): ...\n",
        "sibling.py": "from base import *\n\n__all__ = ['helper']\nclass Other(Base):\n    def run(self): ...\n",
        "old/script.py": "import base\n\nbase.helper(), base.Base().run()\n",
        "unrelated.py": "class Race:\n    def run(self): ...\n\nhelper = {'key': 1}['key']\n",
        "main.pyn": "from typing import TypedDict\nfrom base import Base, helper\n"
        "class Row(TypedDict):\n    key: int\nclass Mine(Base):\n    def run(self): ...\n"
        "row = ask `a row`: Row\nprint(row['key'])\n",
    }
    with Editor(write_files(tmp_path, files)) as editor:
        editor.type("main.pyn", files["main.pyn"])
        related = ["base.py", "sibling.py", "old/script.py", "main.pyn"]
        for at, old, names in [("run", "run", related), ("helper", "helper", related), ("key:", "key", ["main.pyn"])]:
            assert renamed(editor, at, "x", "main.pyn") == {name: files[name].replace(old, "x") for name in names}


def test_rename_waits_for_a_file_that_does_not_compile(editor):
    editor.type("main.pyn", "from counter import take_in\nask `a` b take_in\n")
    with pytest.raises(Refused, match=r"syntax error in main\.pyn"):
        renamed(editor, "take_in", "other")


def test_quick_fixes(editor):
    text = "import os\nfrom counter import take_in\nname = '🚲'; take_in(name)\n"

    def fixes(line):
        where = {"start": {"line": line, "character": 0}, "end": {"line": line, "character": 0}}
        actions = editor.query("codeAction", "main.pyn", range=where, context={"diagnostics": []})
        return [(editor.applied(each["edit"])["main.pyn"], each["isPreferred"]) for each in actions]

    editor.edit("main.pyn", text)
    assert fixes(0) == [(text.removeprefix("import os\n"), True)]
    assert fixes(1) == []
    assert fixes(2) == [(text.replace("; take", "; ask take"), True)]
    editor.type("main.pyn", "name = 1\nask `hi {name}`\n")
    assert fixes(1) == [("name = 1\nask `hi ${name}`\n", False), ("name = 1\nask `hi \\{name}`\n", False)]


@pytest.mark.parametrize(
    ("line", "after", "parameter"),
    [
        ("ask book(`the fault`: str, )", "str, ", "bay: int"),
        ("ask `about` book()", "book(", "fault: str"),
        ("ask take_in('x', )", "'x', ", "bay: int = 2"),
        ("ask `about ${book('a', )}`", "'a', ", "bay: int"),
        ("ask `about` (1 + 2)", "1 +", None),
        ("ask `about ${book}`", "${bo", None),
    ],
)
def test_signature_help(editor, line, after, parameter):
    editor.type("main.pyn", f"from counter import book, take_in\n{line}\n")
    found = editor.query("signatureHelp", "main.pyn", after=after)
    assert (found and found["signatures"][0]["parameters"][found["activeParameter"]]["label"]) == parameter


def test_outline(editor):
    text = "x = ask `a`: int\nclass A:\n    infer def f(self, .b):\n        ask `c`\n"
    editor.type("main.pyn", text)
    variable, owner = editor.query("documentSymbol", "main.pyn")
    (method,) = owner["children"]
    assert [covered(text, each["selectionRange"]) for each in (variable, owner, method)] == ["x", "A", "f"]
    assert covered(text, method["range"]) == "infer def f(self, .b):\n        ask `c`"


def test_inlay_hints(editor):
    text = COUNTER
    for hint in reversed(editor.query("inlayHint", "counter.pyn", range=EVERYTHING)):
        at = offset_in(COUNTER, hint["position"])
        text = f"{text[:at]}<{hint['label']}>{text[at:]}"
    assert text.splitlines()[4:] == [
        "    .bike = ask `🚲 the make`: str",
        "    note<: str> = bike.upper()",
        "    part = ask `a part for ${note}` [stock]: Part",
        "    cost<: int> = part.price",
        "    return ask `about` cost book(<fault=>`the fault`: str, bay=bay)",
    ]


def colours(editor, text):
    editor.type("main.pyn", text)
    data, line, column, found = editor.query("semanticTokens/full", "main.pyn")["data"], 0, 0, []
    for down, right, length, kind, _ in zip(*[iter(data)] * 5, strict=True):
        line, column = line + down, (0 if down else column) + right
        where = {"start": {"line": line, "character": column}, "end": {"line": line, "character": column + length}}
        name = editor.capabilities["semanticTokensProvider"]["legend"]["tokenTypes"][kind]
        found.append(f"{name} {covered(text, where).strip()}")
    return found


COLOURED = "infer def f(.a):  # c\r\n    return ask with fast `🚲\r\n  ${a} b` 'x'.upper()\r\n".replace("'x'", "('x')")


def test_colours(editor):
    assert colours(editor, COLOURED) == [
        *["keyword infer def", "function f", "keyword .", "parameter a", "comment # c"],
        *["keyword return", "keyword ask", "keyword with", "variable fast", "string `🚲"],
        *["string ", "keyword ${", "parameter a", "keyword }", "string b`", "string 'x'", "method upper"],
    ]


def test_an_editor_with_the_grammar_gets_only_the_colours_of_names(tmp_path):
    with Editor(tmp_path, options={"hasGrammar": True}) as editor:
        assert colours(editor, COLOURED) == ["function f", "parameter a", "parameter a", "method upper"]


# Each value is its own placeholder, so what the hover shows must be exactly what the model gets.
PROMPTS = """\
from nola_core import ask as plain, configure
from nola_providers import mock_provider
from stock import book, search

def reply(request):
    print(request.transcript[-1].text, end="\\0")
    return {"fault": "x"} if request.schema else "«bike»"

configure(model=mock_provider(reply))
job, jobs = "«job»", ["«jobs[0]»"]
ask `first` jobs[ 0 ]
`You work at a counter.` job

infer def take_in(.message: str, bay: int = 2):
    `Be brief about ${message}.`
    .bike = ask `
        second, with \\`\\`\\` in it
          and an indent
    ` job [search] `at last`
    ask `third` job book`be exact`(`the fault`: str, bay)
    `Not sent to any.`

ask take_in("«message»")
plain("fourth", {"job": job}, [search]).run()
"""


def test_hovering_an_ask_shows_the_prompt_that_it_sends(editor):
    write_files(editor.folder, {"prompts.pyn": PROMPTS})
    ran = process(sys.executable, "-c", "import prompts", cwd=editor.folder, env={"PYTHONDONTWRITEBYTECODE": "1"})
    (editor.folder / "prompts.pyn").unlink()
    assert ran.code == 0, ran.err
    editor.type("prompts.pyn", PROMPTS)

    def shown(at):
        found = editor.query("hover", "prompts.pyn", at)
        prompt = found and re.search(r"(?s)\*\*Prompt\*\*\n(`+)text\n(.*?)\n\1", found["contents"]["value"])
        return prompt and prompt[2]

    assert [shown(at) for at in ("ask `first", "an indent", "third", "plain(")] == ran.out.split("\0")[:-1]
    assert shown("the fault") == shown("be exact") == shown("third")
    assert [shown(at) for at in ("job [search]", "ask take_in", "You work")] == [None] * 3
