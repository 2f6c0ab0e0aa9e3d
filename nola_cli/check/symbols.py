"""Expressions as plain data, which can be cached and later followed into other files (links.py).

A file has one table. A symbol is an index into it, or None for what is unknown. The entries:

    ["import", name, level]    ["attribute", of, name]    ["starred", name]      a name from some `import *`
    ["call", of, first argument, count of the other positions, keywords]
    ["instance", of]           ["list" or "group", [symbol, ...]]
    ["class", name, {member: symbol}, [base, ...]]
    ["function", name, line, column, [[parameter, kind, is annotated], ...], binding, gives an intent]
"""

import ast
from collections.abc import Sequence
from typing import Any

from nola_cli.check.names import Function, Imported, Names, Scope

Symbol = int | None
Entry = list[Any]
_DEEPEST = 50
# Decorators that keep a signature. Under any other, a function is unknown.
_CLEAR = {"nola_core.infer", "staticmethod", "classmethod", "functools.cache", "functools.lru_cache"}
_CLEAR |= {f"{module}.{name}" for module in ("typing", "typing_extensions") for name in ("final", "override")}


class Symbols:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.table: list[Entry] = []
        self._bindings: dict[int, Symbol] = {}
        self._depth = 0

    def exports(self) -> dict[str, Symbol]:
        return {name: self._bound(name, self.names.top) for name in self.names.top.bound}

    def offered(self) -> list[str]:
        """The names that this module offers as a group of tools."""
        bound = self.names.top.bound
        if "__all__" not in bound:
            return [name for name, binding in bound.items() if isinstance(binding, Function)]
        listed = getattr(getattr(bound["__all__"], "value", None), "elts", [])
        return [item.value for item in listed if isinstance(item, ast.Constant) and isinstance(item.value, str)]

    def of(self, node: ast.AST | None, scope: Scope) -> Symbol:
        if self._depth > _DEEPEST:
            return None
        self._depth += 1
        symbol = self._of(node, scope)
        self._depth -= 1
        return symbol

    def _of(self, node: ast.AST | None, scope: Scope) -> Symbol:
        match node:
            case ast.Name(id=name):
                if owner := scope.owner(name):
                    return self._bound(name, owner)
                if self.names.api(node, scope):
                    return self._add("import", f"nola_core.{name}", 0)
                return self._add("starred", name) if self.names.stars else None
            case ast.Attribute() if (base := self.of(node.value, scope)) is not None:
                return self._add("attribute", base, node.attr)
            case ast.Call() if (callee := self.of(node.func, scope)) is not None:
                keywords = [keyword.arg for keyword in node.keywords]
                wraps = self.names.dotted(node.func, scope).endswith((".partial", ".members", ".infer"))
                is_plain = all(keywords) and not any(isinstance(item, ast.Starred) for item in node.args)
                first = self.of(node.args[0], scope) if wraps and is_plain and node.args else None
                return self._add("call", callee, first, len(node.args) - 1, keywords if wraps else [])
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Dict(values=items):
                known = [symbol for item in items if (symbol := self.of(item, scope)) is not None]
                return self._add("list" if isinstance(node, ast.List) else "group", known) if known else None
            case ast.Starred():
                return self.of(node.value, scope)
        return None

    def _bound(self, name: str, scope: Scope) -> Symbol:
        binding = scope.bound[name]
        if id(binding) not in self._bindings:
            self._bindings[id(binding)] = None  # for `a = a.b`
            self._bindings[id(binding)] = self._binding(binding, scope)
        return self._bindings[id(binding)]

    def _binding(self, binding: object, scope: Scope) -> Symbol:
        match binding:
            case Imported():
                module = self._add("import", binding.module, binding.level)
                return self._add("attribute", module, binding.name) if binding.name else module
            case ast.Assign() | ast.AnnAssign():
                return self.of(binding.value, scope)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                return self._function(binding, scope)
            case ast.ClassDef():
                inside = self.names.inside[binding]
                members = {name: self._bound(name, inside) for name in inside.bound}
                return self._add("class", binding.name, members, [self.of(base, scope) for base in binding.bases])
            case ast.arg():
                return self._parameter(binding, scope)
        return None

    def _parameter(self, parameter: ast.arg, scope: Scope) -> Symbol:
        function, around = scope.node, scope.parent
        if not isinstance(function, Function) or around is None:
            return None
        if parameter in (function.args.vararg, function.args.kwarg):
            return None
        written = parameter.annotation
        kind = self.of(written.value if isinstance(written, ast.Subscript) else written, around)
        if parameter.arg == "self" and isinstance(around.node, ast.ClassDef) and around.parent:
            kind = self._bound(around.node.name, around.parent)
        return None if kind is None else self._add("instance", kind)

    def _function(self, node: Function, scope: Scope) -> Symbol:
        decorators = {self.names.dotted(d.func if isinstance(d, ast.Call) else d, scope) for d in node.decorator_list}
        if not decorators <= _CLEAR:
            return None
        given = node.args
        kinds: list[tuple[str, Sequence[ast.arg | None]]] = [
            ("position", [*given.posonlyargs, *given.args]),
            ("*", [given.vararg]),
            ("keyword", given.kwonlyargs),
            ("**", [given.kwarg]),
        ]
        parameters = [[one.arg, kind, one.annotation is not None] for kind, some in kinds for one in some if one]
        binding = "static" if "staticmethod" in decorators else "class" if "classmethod" in decorators else ""
        returns = node.returns.value if isinstance(node.returns, ast.Subscript) else node.returns
        builds = isinstance(node, ast.FunctionDef) and self.names.api(returns, scope) == "Intent"
        gives_intent = builds or "nola_core.infer" in decorators
        return self._add("function", node.name, node.lineno, node.col_offset, parameters, binding, gives_intent)

    def _add(self, *entry: Any) -> int:
        self.table.append(list(entry))
        return len(self.table) - 1
