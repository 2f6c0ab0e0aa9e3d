"""`nola lsp` as an editor sees it, over stdio and with the real ty."""

import json
import random
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.cli import nola, write_files
from tests.support.editor import EVERYTHING, Editor, covered

STOCK = '''\
from dataclasses import dataclass

@dataclass
class Part:
    name: str
    price: int

def search(words: str, limit: int = 5) -> list[Part]:
    """Find parts in stock.

    Args:
        words: what to look for
    """
    return []

def book(fault: str, bay: int) -> float:
    return 1.0

def untyped(x): ...
'''
COUNTER = "x = 1\ninfer def take_in(.message: str) -> int:\n    return ask `the bay`: int\n"
HEAD = "from stock import Part, book, search, untyped\nfrom counter import take_in\n"
FILES = {"pyproject.toml": "", "ruff.toml": "lint.select = []", "stock.py": STOCK, "counter.pyn": COUNTER}
WATCHING = {"workspace": {"didChangeWatchedFiles": {"dynamicRegistration": True}}}
# The same server, with a compiler that fails on one word.
FRAGILE = """
from nola_cli.main import main
from nola_core.compiler import pipeline
scan = pipeline.scan
pipeline.scan = lambda source: 1 / 0 if "boom" in source else scan(source)
main()
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Editor(write_files(tmp_path_factory.mktemp("é project"), FILES), capabilities=WATCHING) as editor:
        yield editor


@pytest.fixture
def editor(shared):
    yield shared
    for name in list(shared.texts):
        shared.close(name)
    write_files(shared.folder, FILES)


def codes(diagnostics):
    return [found["code"] for found in diagnostics]


def hover(editor, at):
    found = editor.query("hover", "main.pyn", at)
    return found and found["contents"]["value"]


def labels(editor, after):
    return [item["label"] for item in editor.query("completion", "main.pyn", after=after)["items"]]


def test_diagnostics_follow_the_text_and_equal_those_of_check(editor):
    text = HEAD + 'part = ask `a part` [untyped]: Part\npart.nam\ntake_in("x")\nask book(`the fault`: int, 2)\n'
    found = editor.edit("main.pyn", text)
    assert codes(found) == ["NOLA2002", "missing-attribute", "NOLA2022", "invalid-argument-type"]
    assert [covered(text, each["range"]) for each in found] == [
        "untyped",
        "part.nam",
        'take_in("x")',
        "`the fault`: int",
    ]
    write_files(editor.folder, {"saved.pyn": text})
    checked = json.loads(nola("check", "saved.pyn", "--format=json", cwd=editor.folder).out)
    assert [each["message"].split("\n")[0] for each in found] == [each["message"] for each in checked]
    assert editor.edit("main.pyn", HEAD + "part = ask `a part` [search]: Part\n") == []


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_positions_count_utf16_units(editor, newline):
    text = (HEAD + '# \u2028 \f\nx = "🚲🚲é"; y = ask `🚲 部品` missing [search]: Part; y.price\n').replace(
        "\n", newline
    )
    (found,) = editor.edit("main.pyn", text)
    assert covered(text, found["range"]) == "missing"
    assert "int" in hover(editor, "price")
    (place,) = editor.query("definition", "main.pyn", "y.price")
    assert covered(text, place["range"]) == "y"


def test_hover_gives_the_type_of_an_ask(editor):
    lines = [
        "a = ask `the parts` take_in: list[Part]",
        "b = ask  book(`the fault`: str, 2)",
        "c = ..`maybe`: int | None",
        "d = ask   c",
        "async def f():",
        "    return ask    `yes?`: bool",
    ]
    assert editor.edit("main.pyn", HEAD + "\n".join(lines)) == []
    expected = {
        "ask `the": "list[Part]",
        "parts`": "list[Part]",
        "ask  book": "float",
        "fault`": "str",
        "..`": "Intent[int | None]",
        "ask   c": "int | None",
        "ask    `": "bool",
        "a = ": "list[Part]",
    }
    assert {at: hover(editor, at).split("\n")[1] for at in expected} == expected
    assert editor.edit("main.pyn", editor.texts["main.pyn"] + "\n") == []


def test_hover_gives_the_contract_of_a_tool(editor):
    editor.edit("main.pyn", HEAD + "import stock\nask `a` [search, take_in]\nask `b` [stock]\n")
    contract = hover(editor, "search, take_in]")
    assert "search(words: str, limit: int = 5)" in contract
    assert "Find parts in stock." in contract
    assert "`words` (required): what to look for\n- `limit` (optional)" in contract
    assert "take_in(message: str)" in hover(editor, "take_in]")
    assert hover(editor, "stock]").count("**Tool.**") == 3


def test_completion(editor):
    start = HEAD + "part = ask `a part`: Part\n"
    for line, after, wanted in [
        ("part.", "part.", "price"),
        ("x = ask `about` part.", "part.", "price"),
        ("x = ask `about ${part.} now`", "part.", "price"),
        ("x = ask `about` [sea]", "[sea", "search"),
        ("x = ask `about`: Pa", ": Pa", "Part"),
        ("x = ask book(`the fault`: str, ba)", ", ba", "bay"),
        ("import counter; counter.", "counter.", "take_in"),
    ]:
        editor.type("main.pyn", start + line + "\n")
        assert wanted in [label.rstrip("=") for label in labels(editor, after)], line
    editor.type("main.pyn", start + "_no")
    assert "_nola" not in labels(editor, "_no")
    assert labels(editor, "`a pa") == []


def test_definition_across_py_and_pyn(editor):
    editor.edit("main.pyn", HEAD + 'n = ask take_in("x")\nask `a` [search]\nprint(n)\n')
    for at, name, text in [("take_in", "counter.pyn", COUNTER), ("search", "stock.py", STOCK)]:
        (place,) = editor.query("definition", "main.pyn", at)
        assert (place["uri"], covered(text, place["range"])) == (editor.uri(name), at)
    assert editor.query("definition", "main.pyn", "print")[0]["uri"].endswith("builtins.pyi")
    assert editor.query("definition", "main.pyn", "ask `a`") == []


def test_other_files_count_whether_unsaved_or_changed_on_disk(editor):
    assert editor.edit("main.pyn", HEAD + 'n: int = ask take_in("x")\n') == []
    editor.edit("counter.pyn", COUNTER.replace("int", "str"))
    assert codes(editor.diagnostics("main.pyn", until=bool)) == ["invalid-assignment"]
    editor.close("counter.pyn")
    assert editor.diagnostics("main.pyn", until=lambda found: not found) == []
    assert editor.diagnostics("counter.pyn") == []

    assert editor.asked[0]["params"]["registrations"][0]["method"] == "workspace/didChangeWatchedFiles"
    write_files(editor.folder, {"counter.pyn": COUNTER.replace("int", "bytes")})
    changes = [{"uri": editor.uri("counter.pyn"), "type": 2}]
    editor.send(method="workspace/didChangeWatchedFiles", params={"changes": changes})
    assert "bytes" in editor.diagnostics("main.pyn", until=bool)[0]["message"]

    assert len(editor.edit("main.pyn", "from new.later import x\n")) == 1
    write_files(editor.folder, {"new/later.pyn": "x = ask `a`\n"})
    assert editor.edit("main.pyn", "from new.later import x\nx.upper()\n") == []
    (editor.folder / "new/later.pyn").unlink()
    assert len(editor.edit("main.pyn", "from new.later import x\n")) == 1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('[tool.ty.rules]\nunresolved-reference = "ignore"', []),
        ("[tool.ty]\nnonsense = 1", ["NOLA3036"]),
        ("[tool.ty", ["NOLA3036"]),
    ],
)
def test_a_change_of_settings_takes_effect(editor, settings, expected):
    assert codes(editor.edit("main.pyn", "missing\n")) == ["unresolved-reference"]
    write_files(editor.folder, {"pyproject.toml": settings})
    assert codes(editor.edit("main.pyn", "missing\n\n")) == expected


def test_half_typed_code_never_stops_it(editor):
    whole = HEAD + "infer def f(.m: str):\n    .n = ask `a ${m.title()}` m [search]: Part\n    ask book(`é`: str, 2)\n"
    chance = random.Random(6)
    cuts = [whole[: chance.randrange(len(HEAD), len(whole))] for _ in range(15)]
    for text in ["f(, 1)", "x = ask `open", "", "\ud83d", "def f(:\n", "\0", *cuts]:
        found = editor.edit("main.pyn", text)
        assert not {"NOLA2021", "NOLA3036"} & {*codes(found)}, text
        assert "_nola" not in json.dumps(found)
        for feature in ("hover", "completion", "definition", "signatureHelp"):
            editor.query(feature, "main.pyn", position={"line": text.count("\n"), "character": chance.randrange(40)})
        for feature in ("documentSymbol", "semanticTokens/full"):
            editor.query(feature, "main.pyn")
        assert "_nola" not in json.dumps(editor.query("inlayHint", "main.pyn", range=EVERYTHING))
    assert codes(editor.edit("main.pyn", "f(, 1)")) == ["NOLA1001"]
    for text in cuts:
        editor.type("main.pyn", text)
    assert codes(editor.edit("main.pyn", whole)) == ["NOLA2023"]


def test_format_document(editor):
    editor.edit("main.pyn", "x=ask   `a 🚲`  :int")
    options = {"tabSize": 4, "insertSpaces": True}
    (edit,) = editor.query("formatting", "main.pyn", options=options)
    assert edit["newText"] == "x = ask `a 🚲`: int\n"
    assert edit["range"] == {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 20}}
    editor.edit("main.pyn", "x = ask `open")
    assert editor.query("formatting", "main.pyn", options=options) is None


def test_it_outlives_the_compiler_and_ty(tmp_path):
    write_files(tmp_path, FILES)
    with Editor(tmp_path, [sys.executable, "-c", FRAGILE, "lsp"]) as editor:
        text = HEAD + "part = ask `a part`: Part\n"
        assert editor.edit("main.pyn", text) == []
        assert codes(editor.edit("main.pyn", text + "boom = part.")) == ["NOLA2021"]
        assert "price" in labels(editor, "part.")
        assert "Part" in hover(editor, "part = ")

        def after_killing_ty(number):
            (ty,) = [each for each in psutil.Process(editor.process.pid).children(True) if each.name()[:2] == "ty"]
            mirrors.add(ty.cwd())
            ty.kill()
            return codes(editor.edit("main.pyn", f"{text}take_in('{number}')\npart.nam\n"))

        mirrors = set()
        assert [after_killing_ty(number) for number in range(3)] == [["NOLA2022", "missing-attribute"]] * 3
        assert after_killing_ty(3) == ["NOLA3036", "NOLA2022"]
        assert hover(editor, "part.nam") is None
    assert not any(Path(mirror).exists() for mirror in mirrors)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(FILES)


def test_an_editor_may_count_in_utf8(tmp_path):
    with Editor(tmp_path, capabilities={"general": {"positionEncodings": ["utf-8"]}}) as editor:
        assert editor.capabilities["positionEncoding"] == "utf-8"
        (found,) = editor.edit("main.pyn", "ask `🚲` missing")
        assert found["range"]["start"] == {"line": 0, "character": 11}
