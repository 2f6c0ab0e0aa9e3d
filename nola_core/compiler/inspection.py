"""Patches `inspect`, which parses a source as Python to find a class or a function's end, to work on `.pyn`.

Pydantic, pdb and IPython all go through it, and would crash on a text that holds a bracket or an apostrophe.
"""

import ast
import inspect
import linecache
import sys
from functools import lru_cache, wraps
from typing import Any

CELLS: dict[str, str] = {}
"""The source of each notebook cell that has Nola's syntax, by the file name in its code objects."""


def patch_inspect() -> None:
    original, original_lines = inspect.findsource, inspect.getsourcelines
    if getattr(original, "reads_pyn", False):
        return

    @wraps(original)
    def findsource(object: Any) -> tuple[list[str], int]:
        if inspect.isclass(object):
            path = getattr(sys.modules.get(object.__module__), "__file__", None)
            if isinstance(path, str) and path.endswith(".pyn"):
                return _find_class(object, path)
        # Before 3.13 pydantic reads from a frame's line on. Debuggers ask the same, and must get the user's text.
        elif inspect.isframe(object) and object.f_code.co_filename.endswith(".pyn"):
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if caller.startswith("pydantic."):
                return _twin_lines("".join(linecache.getlines(object.f_code.co_filename))), 0
        return original(object)

    @wraps(original_lines)
    def getsourcelines(object: Any) -> tuple[list[str], int]:
        code = inspect.unwrap(object)
        for step in ("__func__", "__code__", "tb_frame", "f_code"):
            code = getattr(code, step, code)
        if inspect.iscode(code) and code.co_name != "<module>":
            path, start = code.co_filename, code.co_firstlineno - 1
            if (path.endswith(".pyn") or path in CELLS) and (lines := linecache.getlines(path))[start:]:
                block = inspect.getblock(_twin_lines(CELLS.get(path) or "".join(lines))[start:])
                return lines[start : start + len(block)], start + 1
        return original_lines(object)

    findsource.reads_pyn = True  # type: ignore[attr-defined]
    inspect.findsource, inspect.getsourcelines = findsource, getsourcelines


def _find_class(cls: type, path: str) -> tuple[list[str], int]:
    linecache.checkcache(path)
    lines, classes = _classes("".join(linecache.getlines(path)))
    first_line = vars(cls).get("__firstlineno__")  # from 3.13 on, it tells classes of the same name apart
    for name, source_line, line in classes:
        if name == cls.__qualname__ and first_line in (None, source_line):
            return lines, line - 1
    raise OSError("could not find class definition")


@lru_cache(8)
def _twin_lines(source: str) -> list[str]:
    from nola_core.compiler.pipeline import make_line_twin

    return _split(make_line_twin(source, tolerant=True).text)


@lru_cache(8)
def _classes(source: str) -> tuple[list[str], list[tuple[str, int, int]]]:
    """The lowered lines, and each class's qualified name with its first line in the source and in those."""
    from nola_core.compiler.pipeline import lower

    lowered, found = lower(source, tolerant=True), []
    pending: list[tuple[ast.AST, str]] = [] if lowered.diagnostics else [(ast.parse(lowered.text), "")]
    for node, prefix in pending:
        if isinstance(node, ast.ClassDef):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found.append((prefix + node.name, lowered.map.to_source(line, 1).line, line))
            prefix += f"{node.name}."
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            prefix += f"{node.name}.<locals>."
        pending += [(child, prefix) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
    return _split(lowered.text), found


def _split(text: str) -> list[str]:
    return [line + "\n" for line in text.split("\n")]
