"""`nola stubs`, and what mypy and pyright make of its files."""

import importlib.util
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.cli import nola, process, write_files
from tests.support.editor import Editor
from tests.support.needs import needs

COUNTER = '''\
"""The counter."""
from __future__ import annotations

import enum
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import overload

from .stock import Part

`You work at a counter.`
try:
    import tomllib
except ImportError:
    tomllib = None
client = None
minutes = ask with fast `the minutes`: int | None
title = ..`a title`
.rate = 1.5

class Size(enum.Enum):
    SMALL = 1

@dataclass
class Desk:
    bay: int
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.faults = ask `the faults`: list[str]
        for number in range(2):
            self.last = number

    async infer def quote(self, .job: str) -> float:
        return ask `a quote`: float

infer def take_in(.message: str, *, bay: int = 2) -> Part:
    """Book a bike in."""
    global client
    client = Desk(bay)
    return ask `the part`: Part

async def lines() -> AsyncIterator[str]:
    yield ask `a line`

@overload
def twice(x: int) -> int: ...
@overload
def twice(x: str) -> str: ...
def twice(x):
    return x * 2

class Queue:
    def __init__(self, size: int | None, name: str) -> None:
        if size is None:
            raise ValueError
        self.size, self.name = size, name
        self.limit = size
        self.desk = Desk(size)
        self.title = name

desk = Desk(1)
if __name__ == "__main__":
    shown = ask take_in("x")
'''
APP = """\
from collections.abc import AsyncIterator
from typing import Any, assert_type

from nola_core import Intent
from shop import VERSION, counter, stock
from shop.counter import Desk, Size, lines, take_in, twice

assert_type(take_in("x", bay=1).run(), stock.Part)
assert_type(Desk(1).quote("x"), Intent[float])
assert_type(counter.desk.faults, list[str])
assert_type(counter.minutes, int | None)
assert_type(counter.title, Intent[str])
assert_type(counter.rate, float)
assert_type(counter.client, Any)
assert_type(lines(), AsyncIterator[str])
assert_type(twice("a"), str)
print(VERSION, Size.SMALL.value, counter.desk.last, counter.Part)
queue = counter.Queue(1, "a")
assert_type((queue.desk, queue.title), tuple[Desk, str])
print(queue.limit + 1, queue.name)
take_in(1)  # wrong
Desk()  # wrong
print(counter.shown)  # wrong
"""
FILES = {
    "pyproject.toml": "",
    "src/shop/__init__.py": "VERSION = 1\n",
    "src/shop/stock.py": "class Part: ...\n",
    "src/shop/counter.pyn": COUNTER,
    "src/shop/app.py": APP
    + "from .counter import take_in as relative\n\nassert_type(relative('x').run(), stock.Part)\n",
}
WRONG = [("app.py", number) for number, line in enumerate(APP.splitlines(), 1) if line.endswith("# wrong")]


def errors_in(output):
    return [(name, int(line)) for name, line in re.findall(r"(\w+\.pyi?):(\d+)(?::\d+ -|:) error", output)]


def stubs_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.pyi"))


@pytest.mark.parametrize("options", [[], ["--out", "typings"]])
def test_mypy_sees_the_types(tmp_path, tmp_path_factory, options):
    needs(importlib.util.find_spec("mypy"), "needs mypy")
    assert nola("stubs", *options, cwd=write_files(tmp_path, FILES)) == (0, "Wrote 1 stub.\n", "")
    cache = tmp_path_factory.getbasetemp() / "mypy"
    done = process(sys.executable, "-m", "mypy", "--cache-dir", cache, "src", cwd=tmp_path, env={"MYPYPATH": "typings"})
    assert errors_in(done.out) == WRONG, done.out


def test_pyright_sees_the_types(tmp_path):
    package = importlib.util.find_spec("pyright")
    needs(package and shutil.which("node"), "needs pyright and Node")
    nola("stubs", cwd=write_files(tmp_path, FILES))
    program = Path(package.origin).parent / "dist" / "index.js"  # Its own launcher would look for updates.
    done = process("node", program, "--pythonpath", sys.executable, cwd=tmp_path)
    assert errors_in(done.out) == WRONG, done.out


def test_a_stub_holds_signatures_and_docstrings_but_no_prompts(tmp_path):
    nola("stubs", cwd=write_files(tmp_path, FILES) / "src")
    stub = (tmp_path / "src/shop/counter.pyi").read_text()
    assert 'def take_in(message: str, *, bay: int=2) -> _Intent[Part]:\n    """Book a bike in."""\n' in stub
    assert "_nola" not in stub


@pytest.mark.parametrize("folder", ["", "typings/"])
def test_stale_stubs_go_and_the_users_files_stay(tmp_path, folder):
    own = {f"{folder}mine.pyi": "x: bytes\n", f"{folder}other.pyi": "y: int\n"}
    sources = dict.fromkeys(["a/gone.pyn", "kept.pyn", "mine.pyn", "ported.pyn", "broken.pyn"], "x = ask `a`\n")
    write_files(tmp_path, {"pyproject.toml": "", ".gitignore": "*.pyi\n", **sources, **own})
    command = ["stubs", *(["--out", folder] if folder else [])]
    code, out, err = nola(*command, cwd=tmp_path)
    assert (code, out) == (0, "Wrote 4 stubs.\n")
    assert "mine.pyi was not written by `nola stubs`" in err

    (tmp_path / "a/gone.pyn").unlink()
    write_files(tmp_path, {"ported.py": "", "broken.pyn": "x = ask `a"})
    code, out, err = nola(*command, cwd=tmp_path)
    assert (code, out) == (1, "Wrote 0 stubs, 1 unchanged, 2 removed, 1 failed.\n")
    assert "broken.pyn:1:" in err
    assert stubs_in(tmp_path) == [f"{folder}{name}.pyi" for name in ("broken", "kept", "mine", "other")]
    assert {name: (tmp_path / name).read_text() for name in own} == own
    assert not (tmp_path / "typings/a").exists()


def test_two_sources_for_one_stub_are_refused(tmp_path):
    write_files(tmp_path, {"pyproject.toml": "", "m.pyn": "", "src/m.pyn": ""})
    code, _, err = nola("stubs", "--out", "typings", cwd=tmp_path)
    assert (code, stubs_in(tmp_path)) == (1, [])
    assert "would have the same stub" in err


def test_nolas_tools_read_the_source_and_the_editor_updates_its_stub(tmp_path):
    write_files(
        tmp_path, {"pyproject.toml": "", "m.pyn": "x = ask `a`: int\n", "app.py": "from m import x\n\nx.upper()\n"}
    )
    nola("stubs", cwd=tmp_path)
    assert nola("check", cwd=tmp_path).code == 1
    write_files(tmp_path, {"m.pyn": "x = ask `a`: str\n"})
    assert nola("check", cwd=tmp_path).code == 0
    with Editor(tmp_path) as editor:
        editor.type("m.pyi", (tmp_path / "m.pyi").read_text())
        editor.type("m.pyn", "x = ask `a`: str\n")
        assert sorted(editor.applied(editor.query("rename", "m.pyn", "x", newName="y"))) == ["app.py", "m.pyn"]
        editor.send(method="textDocument/didSave", params={"textDocument": {"uri": editor.uri("m.pyn")}})
    assert (tmp_path / "m.pyi").read_text().endswith("x: str\n")
