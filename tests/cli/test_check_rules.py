"""What `nola check` finds. A line that should have findings ends in `#! CODE ...`, and no other line may have any."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest

from tests.support.cli import nola, write_files

FILES = {
    "stock.py": """\
import functools
from dataclasses import dataclass
from os.path import join

@dataclass
class Part:
    name: str

def search(words: str, *, limit: int = 5) -> list[Part]: return []
def loose(words, limit: int = 5): ...
def many(*words: str): ...
def _private(x): ...
def book(fault: str, bay: int) -> int: return bay
async def order(size: str) -> Part: return Part(size)
def inject(function): return function

@inject
def wrapped(db, words: str): ...
@functools.cache
def cached(words): ...

class Shop:
    def find(self, words: str): ...
    @staticmethod
    def fixed(words): ...
    @classmethod
    def made(cls, words: str): ...
    @property
    def size(self): ...

class Clean(Shop):
    def own(self, words: str): ...

TOOLS = [search, loose]
""",
    "tidy.py": """\
from stock import loose
def good(x: int): ...
def _hidden(x): ...
""",
    "listed.py": "from stock import loose, search\n__all__ = ['search']\ndef other(x): ...\n",
    "pack/__init__.pyn": "from . import inner\nfrom .inner import *\n",
    "pack/inner.pyn": """\
from stock import Part
infer def take_in(.message: str, bay: int = 2) -> Part:
    return ask `the part in` bay: Part
class Desk:
    infer def greet(self, .name: str) -> str:
        return ask `a greeting`
    def open(self):
        self.greet("x")  #! NOLA2022
        ask `x` [self.bare]  #! NOLA2002
    def bare(self, x): ...
def untyped(x): ...
""",
    "tools.pyn": """\
from functools import partial
import listed, pack, stock, tidy
from stock import TOOLS, Clean, Shop, cached, loose, many, search, wrapped
ask `a` [search, wrapped, tidy, *tidy, listed, Clean(), Shop().find, Shop.made, Clean().find]
ask `a` [partial(loose, "x"), partial(loose, words="x"), pack.take_in]
ask `a` [loose]  #! NOLA2002
ask `a` [many]  #! NOLA2002
ask `a` [cached]  #! NOLA2002
ask `a` [tidy.loose]  #! NOLA2002
ask `a` [pack.untyped]  #! NOLA2002
ask `a` [pack.inner]  #! NOLA2002
ask `a` [*stock]  #! NOLA2002 NOLA2002 NOLA2002 NOLA2002
ask `a` [TOOLS]  #! NOLA2002
ask `a` [Shop()]  #! NOLA2002
ask `a` [Shop]  #! NOLA2002
ask `a` [Clean().fixed]  #! NOLA2002
ask `a` [partial(loose, limit=1)]  #! NOLA2002
x = ask `a`
    `b` [search,
         loose]  #! NOLA2002
def shadowed(loose):
    ask `a` [loose]
    return [(ask `a` [many]) for many in loose]
""",
    "dropped.pyn": """\
from nola_core import Intent, gather
from pack import take_in
from pack.inner import Desk
from stock import book
title = ..`a title`: str
def build() -> Intent[str]: return title
..`a joke`: str  #! NOLA2022
take_in("x")  #! NOLA2022
book(`the fault`: str, 2)  #! NOLA2022
title.with_retry(2)  #! NOLA2022
gather([title])  #! NOLA2022
build()  #! NOLA2022
Desk().greet("x")  #! NOLA2022
ask `about` title  #! NOLA2010
ask title
title.run()
print(take_in("x"), book("x", 2))
book("x", 2)
ask (title)  #! NOLA2025
async def later(desk: Desk):
    ask take_in("x")
    await title
    desk.greet("x")  #! NOLA2022
""",
    "spliced.pyn": """\
from stock import book
infer def f(.text: str, plain: str, .bare) -> None:
    ask `about ${text}`  #! NOLA2023
    ask `about ${bare.title()}`  #! NOLA2023
    `Mind ${text}.`  #! NOLA2023
    ask book(`like ${text}`: str, 1)  #! NOLA2023
    ask `for ${text}` book(`a`: str, 1)  #! NOLA2023
    ask `${plain} ${len(text)}, \\{text}` text
    print(`${text}`)
    ask `${text}`  # noqa: NOLA2023
    ask `${text}`  # NOQA:E501,nola2023 as it is ours
    ask `${text}`  # noqa
    ask `one ${text}
        two`  # noqa: NOLA2023
    ask `${text}`  # noqa: NOLA2022  #! NOLA2023
    ask `${text} # noqa`  #! NOLA2023
    f("a", "b", 1)  # noqa: NOLA2022
""",
    "typed.pyn": """\
from typing import Literal, assert_type
from pack import take_in
from stock import Part, book, order
part = ask `a part`: Part
part.nam  #! missing-attribute
part.nam  # ty: ignore[missing-attribute]
a: int = ask `words`  #! invalid-assignment
b: Literal["x"] | None = ask `a`: Literal["x"] | None
c: int = ask book(`the fault`: str, bay=`the bay`: int)
d: Part = ask `from` part order(`the size`: str)
ask book(`the fault`: int, 2)  #! invalid-argument-type
ask order(`the size`: int)  #! invalid-argument-type
ask book(`the fault`: str)  #! missing-argument
ask book``("x", 1, 2)  #! too-many-positional-arguments
ask book(`a`: str, ask book(`b`: int, 1))  #! invalid-argument-type
assert_type(ask print(`a line`: str), None)
e: str = ask book(`the fault`: str, 2)  #! invalid-assignment
ask take_in(1)  #! invalid-argument-type
take_in("x").name  #! missing-attribute
ask part  #! not-an-intent
ask book  #! not-an-intent
ask book("x", 1)  #! not-an-intent
ask with fast part  #! not-an-intent
ask `a` nothing  #! unresolved-reference
ask `a`: c  #! invalid-type-form
ask `a ${nothing}`  #! unresolved-reference
async def f():
    ask part  #! not-an-intent
await f()  #! NOLA1001
""",
    "plain.py": """\
import nola_core as n
from nola_core import Context, ask, call, infer, slot
from pack import take_in
from stock import Shop, book, loose, search
take_in("x").run().nam  #! missing-attribute
take_in("x")  #! NOLA2022
n.ask("a")  #! NOLA2022
ask("a", [loose]).run()  #! NOLA2002
ask("a", [{"mine": loose}]).run()  #! NOLA2002
ask("a", []).run()  #! NOLA1021
ask("a", ["search"]).run()  #! NOLA1021
ask("a", {"b": ask("b")}).run()  #! NOLA2010
call(book, slot("a", int), 2).run()  #! invalid-argument-type
call((book), slot("a", str), 2).run()
call(
    book,  # the callee
    slot("é", str), bay=1,
).run()
if ask("a").run(): pass  #! NOLA1018
if ask("a", returns=bool).run(): pass
@infer
def f(text: Context[str], plain: str):
    ask(f"about {text}").run()  #! NOLA2023
    ask("about", plain).run()  #! NOLA1024
    ask("about {plain}").run()  #! NOLA2024
    ask('about {plain["id"]}').run()  #! NOLA2024
    ask(f"{plain} " "has {len(plain)}, or {plain:>9.2f}").run()  #! NOLA2024 NOLA2024
    ask("simplify \\frac{1}{2}").run()  #! NOLA1026
    ask(f"is {plain} 2 \\times 3?").run()  #! NOLA1026
    ask(r"simplify \\frac{1}{2}" "\\nthen \\\\times, {{plain}}").run()
    ask(f"about {plain}", {"text": text}, 'as {"a": 1} or {other}', [search]).run()
data = {"shop": Shop(), "kind": Shop}
tools = [loose]
ask("a", data).run()
ask("a", tools).run()  #! NOLA2002
call(book, "x", 1).with_task("a", "b").run()  #! NOLA1024
def foreign(builder): builder.with_task("a", "b")
@infer
def g(): yield 1  #! NOLA1004
def h(text: Context[str]): ...  #! NOLA1010
def i(text: Context[str]): ...
j = infer(i)
j("x")  #! NOLA2022
""",
    "unsendable.pyn": """\
import pathlib
from pathlib import Path
from nola_core import Context, File, ask as plain, infer as marked
def f(path: Path, data: bytes, paths: list[pathlib.Path], either: Path | str, changed: Path):
    ask `a` path  #! NOLA3009
    ask `a` data  #! NOLA3009
    ask `a` paths  #! NOLA3009
    ask `a ${path}`  #! NOLA3009
    plain("a", {"path": path}).run()  #! NOLA3009
    changed = Path(changed)
    ask `a` File(path) `b` path.name `c` either `d` {"where": path} `e ${path.stem}` len(data)
infer def g(.path: Path):  #! NOLA3009
    .data: bytes = b""  #! NOLA3009
    ask `a`
@marked
def h(path: Context[Path]): ...  #! NOLA3009
""",
    "unused.pyn": """\
from nola_core import infer as marked
infer def forgot(message: str):  #! NOLA2031
    return ask `a reply`
infer def used(.shown: str, hole: str, value: str, inner: str, _spare: int, *rest: int):
    return ask `${hole}` value `and` (lambda: inner)()
infer def attribute(title: str):  #! NOLA2031
    return (ask `a reply`).title()
class Desk:
    infer def greet(self, name: str):  #! NOLA2031
        return ask `a greeting`
    infer def abstract(self, name: str) -> str:
        "For a subclass."
        raise NotImplementedError
@marked
def plain(message: str):  #! NOLA2031
    return ask `a reply`
""",
    "unreached.pyn": """\
def helper() -> str: return "a"
infer def late(rows: list[str]):
    `Reaches the ask.`
    answer = ask `a`
    `Too late.`  #! NOLA2032
    print(len(rows))
    return answer.strip()
infer def forgot_return():
    `Hello.`  #! NOLA2032
infer def branches(flag: bool):
    if flag:
        `Only this branch.`  #! NOLA2032
    else:
        ask `a`
infer def fine(rows: list[str]):
    for _ in rows:
        ask `a`
        `For the next pass.`
    `A plain function may ask.`
    return helper()
`The functions above see this.`
""",
    "previous_pass.pyn": """\
infer def letters(rows: list[str]):
    for row in rows:
        ask `a greeting for` row
        .record = row.upper()  #! NOLA2027
        ask `a letter`
infer def kinds(rows: list[str]):
    for row in rows:
        .kind = ask `the kind of` row  #! NOLA2027
        ask `a reply`
infer def statement(rows: list[str]):
    for row in rows:
        ask `a`
        `The customer:` row  #! NOLA2027
""",
    "carried_on.pyn": """\
infer def summary(rows: list[str]):
    .summary = ""
    for row in rows:
        .summary = ask `the summary, updated with` row
infer def draft(.text: str, rows: list[str]):
    for row in rows:
        .text = ask `the text, updated with` row
infer def reset(rows: list[str]):
    for row in rows:
        .kind = None
        .kind = ask `the kind of` row
        ask `a reply`
""",
    "only_context.pyn": "`Be brief.`  #! NOLA2032\nLIMIT = 3\n",
    "after_the_ask.pyn": "x = ask `a`\n`Be brief.`  #! NOLA2032\nprint(x)\n",
    "generators.py": """\
import contextlib
import pytest
from nola_core import ask, using
def rows():
    with open("a"), using(timeout=5):
        for _ in range(2):
            yield ask("a").run()  #! NOLA2033
def outside():
    with using(timeout=5):
        answer = ask("a").run()
        def inner(): yield answer
    yield inner
@contextlib.contextmanager
def manager():
    with using(timeout=5): yield
@pytest.fixture(scope="module")
def fixture():
    with using(timeout=5): yield
""",
    "truth.py": """\
from nola_core import ask
rows, safe = ["a"], ask("safe?")
assert ask("safe?").run()  #! NOLA1018
a = not ask("safe?").with_retry(1).run()  #! NOLA1018
b = 1 if ask("safe?").run() else 2  #! NOLA1018
c = [row for row in rows if ask("safe?", {"row": row}).run()]  #! NOLA1018
d = bool(ask("safe?").run())  #! NOLA1018
e = all(ask("safe?", {"row": row}).run() for row in rows)  #! NOLA1018
f = ask("safe?").run() and print("go")  #! NOLA1018
while rows and (ask("more?").run() or a): pass  #! NOLA1018
async def g():
    if await ask("safe?"): pass  #! NOLA1018
if ask("a").run() == "yes" or ask("a").run().isdigit() or ask("a", returns=str).run(): pass
i = ask("safe?").run() or print("stop")  #! NOLA1018
j = ask("a title").run() or "untitled"
h = ask("a").run() if rows else ask("b").run()
assert rows, ask("a message").run()
""",
    "tested.pyn": "if ask (..`safe?`).with_retry(1): pass  #! NOLA1018\nif ask `safe?`: pass  #! NOLA1018\n",
    "loops.py": """\
from nola_core import Context, ask, context, infer
@infer
def last_only(docs: list[str]):
    for doc in docs:
        context({"doc": doc.strip()})  #! NOLA2026
        context(lambda: f"Read {doc}")  #! NOLA2026
    return ask("compare them").run()
@infer
def all_sent(docs: list[str]):
    for number, doc in enumerate(docs):
        context({f"doc {number}": doc})
        context(f"Rule {number}:", {"rule": doc})
        context("Be brief.")
    return ask("compare them").run()
@infer
def letters(people: list[str]):
    for person in people:
        context({"person": person})
        if person == "Ann":
            context({"record": person})  #! NOLA2027
        context(f"Write to {person}.")  #! NOLA2027
        if person == "Bob":
            context({"tone": "warm"})
        else:
            context({"tone": "plain"})
        if not person:
            context("Say goodbye.")
            return ask("a letter").run()
        ask("a letter").run()
@infer
def replaced(people: list[str]):
    for person in people:
        context({"record": None})
        if person == "Ann":
            context({"record": person})
        ask("a letter").run()
    for person in people:
        if person:
            context({"person": person})
            ask("a letter").run()
@infer
def rebinds(message: Context[str], other: Context[str]):
    message = message[:10]  #! NOLA2028
    other = other[:10]
    context(lambda: {"other": other})
    message = ask("a reply").run()
    return message
""",
    "hidden.py": "",
    "hidden.pyn": "x = 1  #! NOLA2034\n",
    "own_ask.py": "def ask(*words): ...\nask('a', 'b', [])\n",
    "no_import.py": "ask('a')  #! NOLA2025\n",
    "starred.py": "from nola_core import *\nask('a')  #! NOLA2022\n",
    "faults.pyn": """\
from stock import book
a = b = 1
x = ask `a` a b  #! NOLA1020
y = ask `a` []  #! NOLA1021
z = ask `{a}`  #! NOLA2024
def f(.m: str): ...  #! NOLA1010
w = ask book(`a`: str, 1): int  #! NOLA2020
..`dropped`  #! NOLA2022
""",
    "mild.pyn": "a = 1\nz = ask `{a}`  # noqa  #! NOLA2024\nz.nam  #! missing-attribute\n",
    "broken.py": "x = (1 +  #! NOLA1001\n",
    "misnamed.py": "x = ask `a`  #! NOLA1001\n",
    "cycle_a.py": "from cycle_b import f  # ty: ignore\nf()  # ty: ignore\n",
    "cycle_b.py": "from cycle_a import f  # ty: ignore\n",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    ignoring = '[tool.ty.rules]\nunused-ignore-comment = "ignore"\nblanket-ignore-comment = "ignore"\n'
    return write_files(
        tmp_path_factory.mktemp("rules"), {**FILES, "pyproject.toml": ignoring, "ruff.toml": "lint.select = []"}
    )


@pytest.fixture(scope="module")
def findings(project):
    return json.loads(nola("check", "--format", "json", cwd=project).out)


@pytest.mark.parametrize("name", FILES)
def test_findings_are_where_they_are_marked(name, findings):
    lines = enumerate(FILES[name].splitlines(), 1)
    marked = [(number, code) for number, line in lines for code in line.partition("#!")[2].split()]
    assert [(found["line"], found["code"]) for found in findings if found["path"] == name] == marked


def test_no_lowered_name_shows(project):
    text = nola("check", *(name for name in FILES if name.endswith(".pyn")), cwd=project).out
    said = [line for line in text.splitlines() if not re.match(r" *\d* \|", line)]
    assert len(said) > 100
    assert not [line for line in said if re.search(r"_nola|\.nola|CallIntent|`run`|splice\b|__next__|overload", line)]


def test_the_cache_gives_the_same_findings(project, findings):
    assert json.loads(nola("check", "--format", "json", cwd=project).out) == findings


def test_the_starters_and_examples_are_clean(tmp_path):
    source = Path(__file__).parents[2]
    for name in ("templates", "examples"):
        if (source / name).exists():
            shutil.copytree(source / name, tmp_path / name, ignore=shutil.ignore_patterns(".nola"))
    write_files(tmp_path, {"examples/ruff.toml": 'lint.isort.known-first-party = ["nola_*"]'})
    result = nola("check", cwd=tmp_path)
    assert re.fullmatch(r"No problems in \d\d+ files\.\n", result.out), result.out


def test_a_slot_is_blamed_at_its_own_place_however_the_call_is_laid_out(tmp_path):
    chance, lines = random.Random(3), ["def book(a: object, fault: str) -> int: return 1", "shop = {'é': book}"]

    def gap():
        return chance.choice(["", " ", "\n", "  # 🚲\n    "])

    def call(depth):
        first = f"ask {call(depth - 1)}" if depth else chance.choice(["'🚲'", "`é ${shop}`", "(1)"])
        slot = chance.choice(["", "fault="]) + chance.choice(["`WRONG é`: int", "`right\n  too`: str"])
        callee = chance.choice(["book", "shop['é']", "book`a hint`"])
        return f"{callee}({gap()}{first},{gap()}{slot}{chance.choice(['', ','])}{gap()})"

    lines += [f"x = ask {chance.choice(['', '`部品` '])}{call(chance.randrange(3))}" for _ in range(60)]
    source = "\n".join(lines) + "\n"
    report = json.loads(
        nola(
            "check", "--format=json", cwd=write_files(tmp_path, {"a.pyn": source, "ruff.toml": "lint.select = []"})
        ).out
    )
    blamed = [source.split("\n")[found["line"] - 1][found["column"] - 1 :] for found in report]
    assert len(blamed) == source.count("WRONG") > 30
    assert all(text.removeprefix("fault=").startswith("`WRONG") for text in blamed)
