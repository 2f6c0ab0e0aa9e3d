"""The prompt that an ask will send. The runtime's `Prompt` writes it, from placeholders for the values.

None of the user's code runs. The parts are read from the lowered text, which has the exact words and names.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nola_cli.check.module import Module
from nola_cli.lsp.lowered import copy_of, python_tree
from nola_core.engine.prompt import Prompt
from nola_core.engine.scopes import Scope
from nola_core.errors import NolaError
from nola_core.schema.tools import Tool

_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
_BRANCHES = ast.If, ast.For, ast.AsyncFor, ast.While, ast.Try, ast.Match


def prompt_at(module: Module, offset: int) -> str | None:
    """Markdown for the ask whose keyword or words are at `offset`."""
    tree = python_tree(module.lowered.text)
    try:
        return _PromptFinder(module, tree).prompt_at(offset) if tree else None
    except (NolaError, RecursionError):  # The runtime would refuse this ask too.
        return None


class _PromptFinder:
    def __init__(self, module: Module, tree: ast.Module) -> None:
        self._module, self._tree, self._positions = module, tree, module.lowered
        self._parents = {child: parent for parent in ast.walk(tree) for child in ast.iter_child_nodes(parent)}
        self._imported = {
            alias.asname or alias.name: alias.name
            for node in self._parents
            if isinstance(node, ast.ImportFrom) and node.module == "nola_core"
            for alias in node.names
        }
        self._notes: dict[str, None] = {}

    def prompt_at(self, offset: int) -> str | None:
        is_python = copy_of(self._positions, offset) is not None
        asks = [
            node
            for node in self._parents
            if isinstance(node, ast.Call) and self._api(node.func) in ("ask", "call") and node.args
            if offset in range(*self._span(node.func if is_python else node))
            if not is_python or self._code(node.func).endswith(ast.unparse(node.func))
        ]
        if not asks:
            return None
        ask = asks[-1]  # the innermost, as `ast.walk` goes breadth first
        arguments, callee = ask.args, None
        if self._api(ask.func) == "call":
            if not any(isinstance(node, ast.Call) and self._api(node.func) == "slot" for node in ast.walk(ask)):
                return None  # No request is sent.
            task = self._with_task(ask)
            arguments, callee = task.args if task else [], ast.unparse(ask.args[0]).rpartition(".")[2]
        text = Prompt(self._scopes(ask), [*map(self._part, arguments)], callee, frozenset()).message.text
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
        return "\n\n".join([f"**Prompt**\n{fence}text\n{text}\n{fence}", *self._notes])

    def _scopes(self, ask: ast.Call) -> list[Scope]:
        """The module's context, and that of each infer function that the ask is written in."""
        functions = [node for node in self._ancestors(ask) if isinstance(node, _FUNCTIONS)]
        scopes: dict[ast.AST | None, Scope] = {None: Scope("module", _module_name(Path(self._module.path)))}
        for function in reversed(functions):
            if any(self._api(decorator) == "infer" for decorator in function.decorator_list):
                parameters = [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]
                shown = [each.arg for each in sorted(parameters, key=self._span) if self._is_context(each)]
                scopes[function] = Scope("function", function.name)
                scopes[function].add({name: _placeholder(name) for name in shown})
        if functions:
            self._notes["An infer function that calls this one adds its own context."] = None
        statements = [
            node for node in self._parents if isinstance(node, ast.Call) and self._api(node.func) == "context"
        ]
        for statement in sorted(statements, key=self._positions.text_lines.span):
            around = list(self._ancestors(statement))
            owner = next((node for node in around if isinstance(node, _FUNCTIONS)), None)
            is_above = (statement.lineno, statement.col_offset) < (ask.lineno, ask.col_offset)
            if owner in scopes and statement.args and (is_above or (functions and not owner)):
                scopes[owner].add(*map(self._part, statement.args))
                if any(isinstance(node, _BRANCHES) for node in around):
                    self._notes["Context under a condition or in a loop is sent only if it has run."] = None
        return list(scopes.values())

    def _part(self, node: ast.expr) -> Any:
        match node:
            case ast.Lambda(_, body):
                return self._part(body)
            case ast.Dict(keys, values):
                names = [self._words(key or value) for key, value in zip(keys, values, strict=True)]
                return {name: _placeholder(name) for name in names}
            case ast.List(entries):
                return [Tool(name, "", {}, print) for entry in entries for name in self._tool_names(entry)]
        return self._words(node)

    def _words(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(str(words)):
                return words
            case ast.BinOp(left, ast.Add(), right):
                return self._words(left) + self._words(right)
            case ast.JoinedStr(pieces) | ast.Call(ast.Attribute(ast.Constant(""), "join"), [ast.List(pieces)]):
                return "".join(map(self._words, pieces))
            case ast.FormattedValue(value):
                return _placeholder(ast.unparse(value))
            case ast.Call(function, [value]) if self._api(function) == "splice":
                return _placeholder(self._code(value))
        return _placeholder(self._code(node))

    def _tool_names(self, entry: ast.expr) -> list[str]:
        if isinstance(entry, ast.Dict):
            return [self._words(key) for key in entry.keys if key]
        return [entry.id if isinstance(entry, ast.Name) else _placeholder(self._code(entry))]

    def _api(self, node: ast.expr | None) -> str:
        """Which of nola_core's names this is, or ""."""
        match node:
            case ast.Attribute(ast.Name(package), name) if package in (self._module.alias, "nola_core"):
                return name
            case ast.Name(name):
                return self._imported.get(name, "")
        return ""

    def _is_context(self, parameter: ast.arg) -> bool:
        written = parameter.annotation
        return self._api(written.value if isinstance(written, ast.Subscript) else written) == "Context"

    def _with_task(self, call: ast.Call) -> ast.Call | None:
        method = self._parents[call]
        outer = self._parents.get(method)
        is_task = isinstance(method, ast.Attribute) and method.attr == "with_task"
        return outer if is_task and isinstance(outer, ast.Call) else None

    def _ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def _span(self, node: ast.expr | ast.arg) -> tuple[int, int]:
        """In the source."""
        return self._positions.source_span(*self._positions.text_lines.span(node))

    def _code(self, node: ast.expr) -> str:
        return " ".join(self._positions.source[slice(*self._span(node))].split())


def _placeholder(code: str) -> str:
    return f"«{code}»"


def _module_name(path: Path) -> str:
    names = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if not any(folder.glob("__init__.py*")):
            break
        names.insert(0, folder.name)
    return ".".join(names)
