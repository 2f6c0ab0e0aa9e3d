"""Hostile replies and types made for each request: CPU time and peak memory, each in a process capped at 1 GiB."""

import contextlib
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, create_model

from nola_core import NolaError, Tool, ask
from nola_providers import mock_provider, raw_text, tool_calls

MEGABYTE = 1_000_000


class Row(BaseModel):
    a: int
    b: str


class And(BaseModel):
    args: list["And | Or | int"]
    op: Literal["and"]


class Or(BaseModel):
    args: list["And | Or | int"]
    op: Literal["or"]


def reply(returns: Any, text: str) -> None:
    model = mock_provider([raw_text(text)] * 2)
    ask("go", returns=returns).with_model(model).run()


def call(schema: dict[str, Any], value: str) -> None:
    tool = Tool("take", "", {"type": "object", "properties": {"it": schema}}, lambda it: "taken")
    ask("go", [tool]).with_model(mock_provider([tool_calls(("take", f'{{"it": {value}}}')), "done"])).run()


def nested(leaf: str) -> str:
    return '{"op":"or","args":[' * 20 + leaf + "]}" * 20


def node(op: str) -> dict[str, Any]:
    args = {"type": "array", "items": {"anyOf": [{"$ref": "#/properties/it"}, {"type": "integer"}]}}
    return {"type": "object", "properties": {"args": args, "op": {"const": op}}}


def new_types() -> None:
    for number in range(1000):
        fields: dict[str, Any] = {f"field{number}_{index}": (int, 0) for index in range(10)}
        reply(list[create_model("Made", **fields)], "[{}]")  # type: ignore[misc]


def new_tools() -> None:
    for _ in range(5000):

        def look(query: str, session: object = bytearray(MEGABYTE)) -> str:
            return query

        ask("go", [look]).with_model(mock_provider(["done"])).run()


CASES: dict[str, Callable[[], None]] = {
    "15 MB of empty rows": lambda: reply(list[Row], "[" + "{}," * 5 * MEGABYTE + "{}]"),
    "as many empty rows as the limit allows": lambda: reply(list[Row], "[" + "{}," * 499_000 + "{}]"),
    "15 MB of open brackets": lambda: reply(list[Row], "[" * 15 * MEGABYTE),
    "15 MB of prose": lambda: reply(int, "a word " * 2_150_000),
    "15 MB of quotes": lambda: reply(list[str], "So: [" + '"' * 15 * MEGABYTE),
    "15 MB of numbers on their own lines": lambda: reply(int, "12\n" * 5 * MEGABYTE),
    "50 kB of careless JSON, wrong at its end": lambda: reply(list[Row], "[" + "{a:1,b:''}," * 4500 + "x]"),
    "a recursive union 20 deep": lambda: reply(And | Or, nested("1")),
    "the same, wrong at the bottom": lambda: reply(And | Or, nested('"x"')),
    "the same, in a tool's JSON Schema": lambda: call({"anyOf": [node("and"), node("or")]}, nested('"x"')),
    "uniqueItems over 20,000 objects": lambda: call(
        {"uniqueItems": True}, "[" + ",".join(f'{{"n":{n}}}' for n in range(20_000)) + "]"
    ),
    "1,000 types, each used once": new_types,
    "5,000 tools, each with a default of 1 MB": new_tools,
}

if __name__ == "__main__":
    if len(sys.argv) == 1:
        for name in CASES:
            with contextlib.suppress(subprocess.SubprocessError):
                subprocess.run([sys.executable, __file__, name], check=True, timeout=60, stderr=subprocess.DEVNULL)
                continue
            print(f"{name:45} crashed, or took over a minute", flush=True)
    else:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        started, outcome = time.process_time(), "ended"
        try:
            CASES[sys.argv[1]]()
        except NolaError as error:
            outcome = error.code
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(f"{sys.argv[1]:45} {outcome:9} {time.process_time() - started:5.2f} s {peak:4} MiB")
