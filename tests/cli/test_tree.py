"""The LibCST tree of a source: its nodes, their places, and that it gives the source back."""

import os
import random
import re
from pathlib import Path

import libcst as cst
import pytest

from nola_cli.tree import nodes, parse
from nola_cli.tree.walking import walk
from nola_core.compiler import lower, read_source
from nola_core.errors import NolaError
from tests.support import programs

ROOT = Path(__file__).parents[2]
SEEDS = int(os.environ.get("NOLA_TEST_SEEDS", 10))


def assert_lossless(source):
    tree = parse(source)
    assert tree.module.code == source
    for node, _ in walk(tree.module):
        if isinstance(node, cst.Name):
            assert tree.code(node).removeprefix(".") == node.value
    return tree


def test_each_form_is_a_node():
    source = (
        "async infer def f(.text: str):\n"
        "    `Be brief.` text\n"
        "    .n = ask with fast `in ${ a, b }` job[0] [search]  # why\n"
        "        : int\n"
        "    return ask book`hint`(`the fault`: str), ..`later`\n"
    )
    tree = assert_lossless(source)
    in_order = sorted(tree.forms, key=lambda node: (tree.span(node)[0], -tree.span(node)[1]))
    assert [(type(node).__name__, tree.code(node)[:13]) for node in in_order if not isinstance(node, nodes.Said)] == [
        ("InferKeyword", "async infer "),
        ("ContextName", ".text"),
        ("ContextStatement", "`Be brief.` t"),
        ("Text", "`Be brief.`"),
        ("Value", "text"),
        ("ContextName", ".n"),
        ("Ask", "ask with fast"),
        ("Text", "`in ${ a, b }"),
        ("Hole", "${ a, b }"),
        ("Value", "job[0]"),
        ("Tools", "[search]"),
        ("Returns", "int"),
        ("Ask", "ask book`hint"),
        ("Target", "book`hint`(`t"),
        ("Callee", "book`hint`"),
        ("Text", "`hint`"),
        ("Texts", "`the fault`: "),
        ("Text", "`the fault`"),
        ("Returns", "str"),
        ("Stored", "..`later`"),
        ("Text", "`later`"),
    ]


def test_a_libcst_transformer_reaches_into_forms():
    class Rename(cst.CSTTransformer):
        def leave_Name(self, _, name):
            return name.with_changes(value="order") if name.value == "job" else name

    tree = parse("x = ask `a job, ${job}`  job `and` job.book(`b`: job)  # job\n")
    assert tree.module.visit(Rename()).code == "x = ask `a job, ${order}`  order `and` order.book(`b`: order)  # job\n"


def test_every_pyn_of_the_project_comes_back():
    paths = [path for name in ("examples", "templates", "tests") for path in sorted((ROOT / name).rglob("*.pyn"))]
    sources = [source for source in map(read_source, paths) if not lower(source, tolerant=True).diagnostics]
    assert len(sources) > 15
    for source in sources:
        assert_lossless(source)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", ["", "\n", "\n  ", "\n# end", "\n\n"])
def test_line_ends_and_endings(line_end, last):
    assert_lossless(f"if a:\n\tx = ask `\n\t  b\n\t` c  # d\n\t\t: int{last}".replace("\n", line_end))


def test_a_form_may_touch_a_keyword():
    assert_lossless("def f(): return..`a`if b else`c`\n")


def test_a_space_before_the_colon_of_an_except():
    assert_lossless("try: ask `a`\nexcept A  : pass\nexcept (B,\n C) :\n  d\nexcept E as e : f\nexcept : g\n")


def test_seeded_programs_and_the_standard_library_come_back():
    chance = random.Random(2)
    for source in [*(programs.program(chance) for _ in range(SEEDS)), *programs.library_with_asks(chance, SEEDS // 3)]:
        assert_lossless(source)


def test_a_damaged_source_comes_back_or_is_refused():
    chance, outcomes = random.Random(3), []
    bits = [*"`()[]{}:,.\\\n\r\t\f#'\" ", "${", "..", "ask ", "\\\n", " with ", "infer "]
    for _ in range(SEEDS * 10):
        source = programs.program(chance).removeprefix(programs.PRELUDE)
        at = chance.randrange(len(source))
        source = source[:at] + chance.choice(bits) + source[at + chance.randrange(2) :]
        try:
            tree = parse(source)
            tree.verify()
            outcomes.append(tree.module.code == source)
        except NolaError as error:
            assert error.code == "NOLA2030"
    assert all(outcomes) and len(outcomes) > SEEDS


@pytest.mark.parametrize(
    "chain", [" + a", " or a", ".b()", " if a else a", "\nelif a: pass"], ids=lambda chain: re.sub(r"\W", "", chain)
)
def test_the_limit_on_depth(chain):
    def source(length):
        return f"if ask `a`: bool: pass{chain * length}\n" if "elif" in chain else f"x = (ask `a`){chain * length}\n"

    assert_lossless(source(240))
    for length in (501, 50_000):
        with pytest.raises(NolaError, match="NOLA2030: this file is too deep"):
            parse(source(length))
