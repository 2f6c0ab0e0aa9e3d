"""The result types of the plain API, as ty and mypy see them."""

import re
import subprocess
import sys

import pytest

PROGRAM = """\
from typing import Literal, assert_type

from nola_core import Context, Event, Intent, ask, call, gather, infer, slot


def book(fault: str, bay: int = 1) -> float:
    return 1.0


async def look(part: str) -> bytes:
    return b""


@infer
def title(text: Context[str]) -> str:
    return text.upper()


@infer
async def count(text: Context[str]) -> int:
    return await ask("how many", returns=int)


async def main() -> None:
    assert_type(ask("x").run(), str)
    assert_type(ask("x", {"a": 1}, [book], returns=list[int]).with_retry(1).run(), list[int])
    assert_type(await ask("x", returns=int | None), int | None)
    assert_type(ask("x", returns=Literal["a", "b"]).run(), Literal["a", "b"])
    assert_type(call(book, slot("the fault", str), bay=2).with_task("x").run(), float)
    assert_type(await call(look, slot("the part", str)), bytes)
    assert_type(title("x"), Intent[str])
    assert_type(count("x").run(), int)
    assert_type(gather(count(text) for text in "ab").run(), list[int])
    assert_type(gather([count("a")], return_exceptions=True).run(), list[int | Exception])
    assert_type(count("x").stream().result, int)
    for event in count("x").stream():
        assert_type(event, Event)
    async for pair in gather([count("a")]).stream():
        assert_type(pair, tuple[int, int])
    call(book, slot("the fault", int))  # wrong
    title(5)  # wrong
    ask("x", returns=int).run().upper()  # wrong
"""


@pytest.mark.parametrize(
    "checker",
    [["ty", "check", "--output-format=concise", "--python", sys.executable], ["mypy", "--follow-imports=silent"]],
    ids=["ty", "mypy"],
)
def test_types_are_inferred_and_misuse_is_found(tmp_path, checker):
    (tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
    done = subprocess.run([sys.executable, "-m", *checker, "program.py"], cwd=tmp_path, capture_output=True, text=True)
    found = {int(line) for line in re.findall(r"program\.py:(\d+):.*error", done.stdout)}
    assert found == {n for n, line in enumerate(PROGRAM.splitlines(), 1) if "# wrong" in line}, (
        done.stdout + done.stderr
    )
