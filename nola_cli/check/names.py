"""What the names in one file stand for, as far as its own text says.

A name counts only where it is bound exactly once, so whatever is in doubt is unknown, and no rule fires on it.
LibCST's ScopeProvider knows more, but would take longer than all the rest of the check.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import libcst as cst
from libcst.helpers import get_full_name_for_node

from nola_cli.tree import nodes
from nola_cli.tree.walking import children

_STARRED = frozenset(
    {"ask", "call", "context", "gather", "infer", "members", "slot", "splice", "using", "Context", "Intent"}
)
_SCOPES = frozenset({cst.FunctionDef, cst.ClassDef, cst.Lambda})
_SCOPES |= {cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp}
# The nodes that bind names to something that we cannot follow, each with the field that holds those names.
_TARGETS: dict[type, str] = dict.fromkeys(
    [cst.AssignTarget, cst.AugAssign, cst.For, cst.CompFor, cst.NamedExpr, cst.Del], "target"
)
_TARGETS |= dict.fromkeys([cst.AsName, cst.MatchAs, cst.MatchStar, cst.TypeAlias], "name") | {cst.MatchMapping: "rest"}
_COLLECTED = frozenset(
    {cst.Call, cst.Expr, cst.Yield, cst.FunctionDef, nodes.ContextName}
    | {nodes.Ask, nodes.Stored, nodes.ContextStatement, nodes.Texts, nodes.Callee}
)


class Imported(NamedTuple):
    """`import module`, or `from module import name`."""

    module: str
    level: int = 0
    name: str = ""


Binding = Imported | cst.CSTNode | None


class NameScope:
    def __init__(self, node: cst.CSTNode, parent: "NameScope | None") -> None:
        self.node, self.parent = node, parent
        self.bound: dict[str, Binding] = {}
        self.assigned: list[cst.Name] = []
        self.mentioned: set[str] = set()  # here or in a scope inside

    def bind(self, name: str, binding: Binding) -> None:
        self.bound[name] = binding if self.bound.get(name, binding) == binding else None

    def assign(self, target: cst.CSTNode | None, binding: Binding = None) -> None:
        for name in names_in_target(target):
            self.bind(name.value, binding)
            self.assigned.append(name)

    def owner(self, name: str) -> "NameScope | None":
        scope: NameScope | None = self
        while scope and not (name in scope.bound and (scope is self or type(scope.node) is not cst.ClassDef)):
            scope = scope.parent
        return scope

    def binding(self, name: str) -> Binding:
        owner = self.owner(name)
        return owner.bound[name] if owner else None


class Names:
    """One pass over a tree. It also collects the nodes that the rules look at, each with its scope."""

    def __init__(self, module: cst.Module) -> None:
        self.top = NameScope(module, None)
        self.inside: dict[cst.CSTNode, NameScope] = {}
        self.stars: list[tuple[str, int]] = []
        self._collected: dict[type, list[tuple[Any, NameScope]]] = defaultdict(list)
        self._parents: dict[int, cst.CSTNode] = {}
        pending: list[tuple[list[cst.CSTNode], NameScope]] = [([module], self.top)]
        for todo, scope in pending:
            for node in todo:
                kind = type(node)
                if kind is cst.Name:
                    scope.mentioned.add(node.value)  # type: ignore[attr-defined]
                    continue
                if kind in _COLLECTED:
                    self._collected[kind].append((node, scope))
                inner = self._visit(node, scope)
                for child in inner:
                    self._parents[id(child)] = node
                if kind in _SCOPES:
                    self.inside[node] = NameScope(node, scope)
                    pending.append((inner, self.inside[node]))
                else:
                    todo += inner
        for _, scope in reversed(pending):
            if scope.parent:
                scope.parent.mentioned |= scope.mentioned

    def all(self, kind: type) -> list[tuple[Any, NameScope]]:
        """Every node of one of the kinds that are collected, with the scope that it stands in."""
        return self._collected[kind]

    def parent(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._parents[id(node)]

    def around(self, node: cst.CSTNode, scope: NameScope) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
        """Each node that holds this one, from the nearest out to its scope's own, with the child that it came from."""
        while node is not scope.node:
            child, node = node, self.parent(node)
            yield node, child

    def _visit(self, node: Any, scope: NameScope) -> list[cst.CSTNode]:
        """Note what a node binds, and give the children that are still to be read."""
        kind = type(node)
        if kind is cst.Attribute or kind is cst.Arg:
            return [node.value]
        if kind is cst.Assign and len(node.targets) == 1 and isinstance(target := node.targets[0].target, cst.Name):
            scope.assign(target, node)
            return [target, node.value]
        if kind is cst.Import or kind is cst.ImportFrom:
            self._import(node, scope)
            return []
        if kind is cst.Param:
            scope.bind(node.name.value, node)
            return [child for child in (node.annotation, node.default) if child]
        if kind is cst.AnnAssign:
            scope.assign(node.target, node)
        elif kind is cst.FunctionDef or kind is cst.ClassDef:
            scope.bind(node.name.value, node)
        elif kind in _TARGETS:
            scope.assign(getattr(node, _TARGETS[kind]))
        elif kind is cst.Global or kind is cst.Nonlocal:
            for name in (item.name.value for item in node.names):
                outer = self.top if kind is cst.Global else scope.parent and scope.parent.owner(name)
                (outer or scope).bound[name] = scope.bound[name] = None
        return children(node)

    def _import(self, node: cst.Import | cst.ImportFrom, scope: NameScope) -> None:
        if isinstance(node, cst.Import):
            for alias in node.names:
                first = alias.evaluated_name.partition(".")[0]
                scope.bind(alias.evaluated_alias or first, Imported(alias.evaluated_name if alias.asname else first))
            return
        module, level = (node.module and get_full_name_for_node(node.module)) or "", len(node.relative)
        if isinstance(node.names, cst.ImportStar):
            self.stars.append((module, level))
        else:
            for alias in node.names:
                scope.bind(alias.evaluated_alias or alias.evaluated_name, Imported(module, level, alias.evaluated_name))

    def dotted(self, node: cst.CSTNode | None, scope: NameScope) -> str:
        """The full name of something imported, such as "functools.partial". A builtin has its bare name."""
        tail = ""
        while type(node) is cst.Attribute:
            tail = f".{node.attr.value}{tail}"
            node = node.value
        if type(node) is not cst.Name:
            return ""
        if not (owner := scope.owner(node.value)):
            is_ours = node.value in _STARRED and ("nola_core", 0) in self.stars
            return f"{'nola_core.' if is_ours else ''}{node.value}{tail}"
        binding = owner.bound[node.value]
        if not isinstance(binding, Imported) or binding.level:
            return ""
        return f"{binding.module}.{binding.name}".rstrip(".") + tail

    def api(self, node: cst.CSTNode | None, scope: NameScope) -> str:
        """Which of nola_core's public names this is, or ""."""
        package, _, name = self.dotted(node, scope).partition(".")
        return name if package == "nola_core" else ""

    def decorators(self, function: cst.FunctionDef, scope: NameScope) -> list[str]:
        written = (each.decorator for each in function.decorators)
        return [self.dotted(each.func if isinstance(each, cst.Call) else each, scope) for each in written]

    def is_infer(self, function: cst.CSTNode, scope: NameScope) -> bool:
        return isinstance(function, cst.FunctionDef) and (
            type(function.asynchronous) is nodes.InferKeyword or "nola_core.infer" in self.decorators(function, scope)  # type: ignore[comparison-overlap]
        )

    def is_context(self, parameter: cst.Param, scope: NameScope) -> bool:
        written = parameter.annotation.annotation if parameter.annotation else None
        return type(parameter.name) is nodes.ContextName or self.api(generic_of(written), scope) == "Context"

    def declared_type(self, binding: Binding, scope: NameScope) -> cst.BaseExpression | None:
        """The annotation of a parameter or variable, without `Context[...]` around it."""
        if not isinstance(binding, cst.Param | cst.AnnAssign) or not binding.annotation:
            return None
        written = binding.annotation.annotation
        if isinstance(written, cst.Subscript) and self.api(written.value, scope) == "Context":
            return next(iter(type_arguments(written)), None)
        return written


def generic_of(written: cst.BaseExpression | None) -> cst.BaseExpression | None:
    """`list` for `list[int]`."""
    return written.value if isinstance(written, cst.Subscript) else written


def type_arguments(written: cst.Subscript) -> list[cst.BaseExpression]:
    return [element.slice.value for element in written.slice if isinstance(element.slice, cst.Index)]


def names_in_target(target: cst.CSTNode | None) -> Iterator[cst.Name]:
    if isinstance(target, cst.Name):
        yield target
    elif isinstance(target, cst.Tuple | cst.List):
        for element in target.elements:
            yield from names_in_target(element.value)


def parameters_of(function: cst.FunctionDef) -> list[tuple[cst.Param, str]]:
    """Each with its kind: "position", "*", "keyword" or "**"."""
    given = function.params
    kinds: list[tuple[str, list[Any]]] = [
        ("position", [*given.posonly_params, *given.params]),
        ("*", [given.star_arg]),
        ("keyword", [*given.kwonly_params]),
        ("**", [given.star_kwarg]),
    ]
    return [(parameter, kind) for kind, some in kinds for parameter in some if type(parameter) is cst.Param]
