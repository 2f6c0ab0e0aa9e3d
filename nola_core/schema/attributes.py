"""The docstrings under a class's attributes, which Python keeps only in the source.

Most classes are parsed alone, which is quick and needs no compiler. The whole file is parsed only when the class's
name is used twice in it, or its lines are not Python by themselves, as with an ask in a method.
"""

import ast
import inspect
import linecache
import sys
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise, takewhile

_NOT_THE_USERS = ("abc", "builtins", "enum", "nola_core", "pydantic", "typing", "typing_extensions")


def attribute_docs(cls: type) -> dict[str, str]:
    """By attribute name, those of base classes included."""
    # A TypedDict's bases are only in `__orig_bases__`.
    bases = [getattr(base, "__origin__", base) for base in (*cls.__bases__, *vars(cls).get("__orig_bases__", ()))]
    docs: dict[str, str] = {}
    for base in reversed(dict.fromkeys(bases)):
        if isinstance(base, type):
            docs |= attribute_docs(base)
    if cls.__module__.partition(".")[0] not in _NOT_THE_USERS:
        for path, lines in _sources(cls):
            if node := _definition(cls, path, lines):
                return docs | {name: doc for name, doc in _attributes(node) if doc}
    return docs


def _sources(cls: type) -> Iterator[tuple[str, list[str]]]:
    namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    if path := namespace.get("__file__"):
        linecache.checkcache(path)
        yield path, linecache.getlines(path, namespace)
    elif cls.__module__ == "__main__":
        # A notebook keeps its cells in this cache, with no time of change.
        for path, entry in reversed(list(linecache.cache.items())):
            if len(entry) == 4 and entry[1] is None:
                yield path, entry[2]


def _definition(cls: type, path: str, lines: list[str]) -> ast.ClassDef | None:
    name = cls.__name__
    starts = [number for number, line in enumerate(lines) if name in line and _opens(line, name)]
    if not starts:
        return None
    header, *rest = lines[starts[0] :]
    if len(starts) == 1:
        depth = len(header) - len(header.lstrip())
        body = takewhile(lambda line: line[: depth + 1].isspace() or line.lstrip()[:1] in "#)", rest)
        try:
            node = ast.parse("".join([header.lstrip(), *body])).body[0]
            return node if isinstance(node, ast.ClassDef) else None
        except SyntaxError:
            pass
    if not any(line.lstrip().lstrip("rRuU").startswith(("'", '"')) for line in rest):
        return None
    nodes = _classes(path, "".join(lines)).get(cls.__qualname__, [])
    own = {*vars(cls), *getattr(cls, "__annotations__", ())}
    # Of two with one name, as under `if` and `else`, take the one with these attributes.
    return min(reversed(nodes), key=lambda node: len(own ^ dict(_attributes(node)).keys()), default=None)


def _opens(line: str, name: str) -> bool:
    words = line.replace("(", " ").replace("[", " ").replace(":", " ").split(None, 2)
    return words[:2] == ["class", name]


@lru_cache(maxsize=8)
def _classes(path: str, source: str) -> dict[str, list[ast.ClassDef]]:
    """Every class of a file, by its qualified name."""
    found: dict[str, list[ast.ClassDef]] = {}

    def visit(parent: ast.AST, scope: str) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.ClassDef):
                found.setdefault(scope + node.name, []).append(node)
                visit(node, f"{scope}{node.name}.")
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                visit(node, f"{scope}{node.name}.<locals>.")
            elif not isinstance(node, ast.expr):
                visit(node, scope)

    try:
        if path.endswith(".pyn"):
            from nola_core.compiler import lower

            source = lower(source, path).text
        visit(ast.parse(source), "")
    except SyntaxError:
        pass  # The file has been edited since it was imported.
    return found


def _attributes(node: ast.ClassDef) -> Iterator[tuple[str, str]]:
    for statement, following in pairwise([*node.body, None]):
        match statement:
            case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
                match following:
                    case ast.Expr(value=ast.Constant(value=str(doc))):
                        yield name, inspect.cleandoc(doc).strip()
                    case _:
                        yield name, ""
