"""The compiler, strict and tolerant, and the checker's tree, from a file's bytes."""

import ast
import warnings
from pathlib import Path

from nola_cli.check.module import Module
from nola_core.compiler import compile_source, decode_source, lower, make_line_twin
from nola_core.errors import NolaSyntaxError

WORDS = [
    word.encode("utf-8")
    for word in [
        *"`()[]{}:,.\\\n\r\t\f#'\"=*;|@é\u2028\ufeff",
        *(
            "..",
            "${",
            "``",
            "`a`",
            "`a`: int",
            "\\\n",
            "\n    ",
            "\r\n",
            ":=",
            "->",
            "\\N{",
            "\\x",
            "\\u",
            '"""',
            'f"{',
        ),
        *("ask ", " with ", "lambda ", "infer def ", "async ", "await ", " for x in ", " if ", " else ", "yield "),
        *("class A:", "match x:\n case ", "from . import ", "global ", "del ", "# coding: ", "_nola"),
    ]
]


def seeds():
    for path in sorted(Path(__file__).parents[1].glob("compiler/*/*.pyn")):
        lines = path.read_bytes().splitlines(keepends=True)
        yield from (b"".join(lines[start : start + 4]) for start in range(0, len(lines), 2))


def check(data):
    with warnings.catch_warnings(action="ignore"):
        try:
            source = decode_source(data)
        except NolaSyntaxError as error:
            assert error.code == "NOLA1001" and str(error)
        else:
            check_source(source)
            check_tree(source)


def check_tree(source):
    module = Module("a.pyn", source)
    findings = [*module.facts["faults"], *module.tree_facts["findings"]]
    assert "NOLA2021" not in [finding.diagnostic.code for finding in findings], source


def check_source(source):
    lowered = lower(source, tolerant=True)
    twin = make_line_twin(source, tolerant=True)
    assert "NOLA2021" not in [found.code for found in lowered.diagnostics + twin.diagnostics], source
    assert all(found.render() for found in lowered.diagnostics)
    try:
        compile_source(source, flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except NolaSyntaxError as error:
        assert error.code != "NOLA2021", source
        assert lowered.diagnostics, source
    else:
        assert not lowered.diagnostics, source
        ast.parse(twin.text)
    try:
        ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    assert lowered.text == source
