"""Expressions as plain data, which can be cached and later followed into other files (links.py).

A file has one table. A symbol is an index into it, or None for what is unknown. The entries:

    ["import", name, level]    ["attribute", of, name]    ["starred", name]      a name from some `import *`
    ["call", of, first argument, count of the other positions, keywords]
    ["intent"]                 ["instance", of]           ["list" or "group", [symbol, ...]]
    ["class", name, {member: symbol}, [base, ...]]
    ["function", name, index in `functions`, [[parameter, kind, is annotated], ...], binding, gives an intent]
"""

from typing import Any

import libcst as cst

from nola_cli.check.names import Binding, Imported, Names, NameScope, generic_of, parameters_of
from nola_cli.tree import nodes

Symbol = int | None
_DEEPEST = 50
# Decorators that keep a signature. Under any other, a function is unknown.
_TRANSPARENT_DECORATORS = {"nola_core.infer", "staticmethod", "classmethod", "functools.cache", "functools.lru_cache"}
_TRANSPARENT_DECORATORS |= {
    f"{module}.{name}" for module in ("typing", "typing_extensions") for name in ("final", "override")
}


class Symbols:
    def __init__(self, names: Names) -> None:
        self.names = names
        self.table: list[list[Any]] = []
        self.functions: list[cst.FunctionDef] = []
        self._bindings: dict[int, Symbol] = {}
        self._depth = 0
        self.exports = {name: self._bound(name, names.top) for name in names.top.bound}

    def offered(self) -> list[str]:
        """The names that this module offers as a group of tools."""
        bound = self.names.top.bound
        if "__all__" not in bound:
            return [name for name, binding in bound.items() if isinstance(binding, cst.FunctionDef)]
        listed = getattr(getattr(bound["__all__"], "value", None), "elements", [])
        return [item.value.raw_value for item in listed if isinstance(item.value, cst.SimpleString)]

    def of(self, node: cst.CSTNode | None, scope: NameScope) -> Symbol:
        if node is None or self._depth > _DEEPEST:
            return None
        self._depth += 1
        symbol = self._of(node, scope)
        self._depth -= 1
        return symbol

    def _of(self, node: cst.CSTNode, scope: NameScope) -> Symbol:
        match node:
            case cst.Name(value=name):
                if owner := scope.owner(name):
                    return self._bound(name, owner)
                if self.names.api(node, scope):
                    return self._add("import", f"nola_core.{name}", 0)
                return self._add("starred", name) if self.names.stars else None
            case cst.Attribute() if (base := self.of(node.value, scope)) is not None:
                return self._add("attribute", base, node.attr.value)
            case nodes.Stored() | cst.Call(func=nodes.Callee()):
                return self._add("intent")
            case cst.Call() if (callee := self.of(node.func, scope)) is not None:
                keywords = [argument.keyword.value for argument in node.args if argument.keyword]
                positions = [argument.value for argument in node.args if not argument.keyword]
                wraps = self.names.dotted(node.func, scope).endswith((".partial", ".members", ".infer"))
                is_plain = not any(argument.star for argument in node.args)
                first = self.of(positions[0], scope) if wraps and is_plain and positions else None
                return self._add("call", callee, first, len(positions) - 1, keywords if wraps else [])
            case cst.List() | cst.Tuple() | cst.Dict():
                known = [symbol for item in node.elements if (symbol := self.of(item.value, scope)) is not None]
                return self._add("list" if isinstance(node, cst.List) else "group", known) if known else None
        return None

    def _bound(self, name: str, scope: NameScope) -> Symbol:
        binding = scope.bound[name]
        if id(binding) not in self._bindings:
            self._bindings[id(binding)] = None  # for `a = a.b`
            self._bindings[id(binding)] = self._binding(binding, scope)
        return self._bindings[id(binding)]

    def _binding(self, binding: Binding, scope: NameScope) -> Symbol:
        match binding:
            case Imported():
                module = self._add("import", binding.module, binding.level)
                return self._add("attribute", module, binding.name) if binding.name else module
            case cst.Assign() | cst.AnnAssign():
                return self.of(binding.value, scope)
            case cst.FunctionDef():
                return self._function(binding, scope)
            case cst.ClassDef():
                inside = self.names.inside[binding]
                members = {name: self._bound(name, inside) for name in inside.bound}
                bases = [self.of(base.value, scope) for base in binding.bases]
                return self._add("class", binding.name.value, members, bases)
            case cst.Param():
                return self._parameter(binding, scope)
        return None

    def _parameter(self, parameter: cst.Param, scope: NameScope) -> Symbol:
        around = scope.parent
        if not isinstance(scope.node, cst.FunctionDef) or around is None or parameter.star in ("*", "**"):
            return None
        kind = self.of(generic_of(self.names.declared_type(parameter, around)), around)
        if parameter.name.value == "self" and isinstance(around.node, cst.ClassDef) and around.parent:
            kind = self._bound(around.node.name.value, around.parent)
        return None if kind is None else self._add("instance", kind)

    def _function(self, node: cst.FunctionDef, scope: NameScope) -> Symbol:
        decorators = set(self.names.decorators(node, scope))
        if not decorators <= _TRANSPARENT_DECORATORS:
            return None
        parameters = [[each.name.value, kind, _is_annotated(each)] for each, kind in parameters_of(node)]
        binding = "static" if "staticmethod" in decorators else "class" if "classmethod" in decorators else ""
        returns = generic_of(node.returns.annotation if node.returns else None)
        builds = not node.asynchronous and self.names.api(returns, scope) == "Intent"
        self.functions.append(node)
        gives_intent = builds or self.names.is_infer(node, scope)
        return self._add("function", node.name.value, len(self.functions) - 1, parameters, binding, gives_intent)

    def _add(self, *entry: Any) -> int:
        self.table.append(list(entry))
        return len(self.table) - 1


def _is_annotated(parameter: cst.Param) -> bool:
    """A `.name` with no annotation takes any value, as a bare `Context` does."""
    return parameter.annotation is not None or type(parameter.name) is nodes.ContextName
