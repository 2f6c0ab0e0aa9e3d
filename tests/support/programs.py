"""Seeded, untidy `.pyn` programs, and the requests that a program sends."""

import ast
import re
import sysconfig
from pathlib import Path

from nola_core import using
from nola_core.compiler import compile_source, read_source
from nola_providers import mock_provider

PRELUDE = '''"""A program."""
import os
from typing import Literal
def search(query: str) -> str:
  """Look something up.\x20\x20

  Then\tsay so.
  """
def read_the_sheet(name: str) -> str: ...
def book(fault: str, bay: int = 1): return fault
def pick(*given, **named): return given
job, rates = "a job", {"eu": 1}
'''
WORDS = ["the", "parts", "that fit", "${job}", "é", "你好", "\\`", "it's", '"so"', "# no comment", "(", "\\n"]
VALUES = ["job", "rates[ 'eu' ]", "(job+'!')", "{'a':job,'b':[1,2,],}", "pick(job,rates,key=0XFF)", "os.sep", "(`x`)"]
TOOLS = ["[search]", "[ search,read_the_sheet ]", "[search,read_the_sheet,book]"]
STATEMENTS = ["x=%s", "x = (%s)", "pick(1,%s)", "x=[%s,2]", "if (%s): pass", "x={'k':%s}", "x = job and (%s)"]


def phrase(chance, indent):
    def gap():
        remark = f"# note {chance.randrange(10**9)}"
        return chance.choice(
            [" "] * 5 + ["   ", f"\n{indent}      ", f" {remark}\n{indent} ", f"\n{remark}\n{indent}  "]
        )

    def text():
        words = " ".join(chance.choices(WORDS, k=chance.choice([1, 2, 4, 12])))
        return f"`\n  {words}\n\n     {words} \n`" if chance.random() < 0.1 else f"`{words}`"

    parts = text()
    for _ in range(chance.randrange(3)):
        parts += gap() + chance.choice(VALUES) + gap() + text()
    form = chance.randrange(6)
    if form == 0:
        return f"ask {parts}{gap()}book({text()}:str ,bay=2)"
    parts += gap() + chance.choice(TOOLS) if chance.random() < 0.4 else ""
    parts += chance.choice(["", gap()]) + chance.choice([":str", ":  Literal['yes','no']", ": str|None"])
    return f"ask (..{parts}).with_retry( 1 ){gap()}.detached()" if form == 1 else f"ask {parts}"


def program(chance):
    def statements(indent):
        return "".join(f"{indent}{chance.choice(STATEMENTS) % phrase(chance, indent)}\n" for _ in range(3))

    head = "infer def go(.topic:str,n=1):\n  `Keep to`   job\n  .role='clerk'\n"
    return f"{PRELUDE}{statements('')}{head}{statements('  ')}ask go('bikes')\n"


def with_asks(source, chance):
    """Plain Python with an ask in place of some of its names."""
    lines = source.encode().split(b"\n")
    kinds = ast.Assign | ast.Return | ast.For | ast.AugAssign
    holders = [node for node in ast.walk(ast.parse(source)) if isinstance(node, kinds)]
    tops = [getattr(node, "value", None) or getattr(node, "iter", None) for node in holders]
    nodes = [node for top in tops if top for node in [top, *getattr(top, "elts", [])] if isinstance(node, ast.Name)]
    for node in {node.lineno: node for node in nodes}.values():
        line, ask = lines[node.lineno - 1], f"({phrase(chance, ' ')})".encode()
        lines[node.lineno - 1] = line[: node.col_offset] + ask + line[node.end_col_offset :]
    return b"\n".join(lines).decode()


def library_with_asks(chance, count):
    """Some of the standard library's smaller modules, with asks put in."""
    files = [path for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")) if path.stat().st_size < 20_000]
    return [with_asks(read_source(path), chance) for path in chance.sample(files, min(count, len(files)))]


def comments(source):
    return re.findall(r"# note \d+", source)


def requests(source, plain=False):
    def answer(request):
        return {"fault": "yes"} if "<task call=" in request.prompt else "yes"

    model = mock_provider(answer)
    with using(model=model):
        exec(compile(source, "p.py", "exec") if plain else compile_source(source), {"__name__": "p"})
    assert len(model.requests) == 6
    return [
        (each.prompt, each.system, each.schema, [(tool.name, tool.description, tool.parameters) for tool in each.tools])
        for each in model.requests
    ]
