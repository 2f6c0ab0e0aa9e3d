"""What the names in one file stand for, as far as its own text says.

A name counts only where it is bound exactly once, so whatever is in doubt is unknown, and no rule fires on it.
"""

import ast
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
_STARRED = frozenset({"ask", "call", "context", "gather", "infer", "members", "slot", "splice", "Context", "Intent"})
_OWN_SCOPE = frozenset({ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp})
_CAPTURES = {ast.ExceptHandler: "name", ast.MatchAs: "name", ast.MatchStar: "name", ast.MatchMapping: "rest"}
_NEVER_NODES = {"ctx", "op", "ops", "attr", "arg", "name", "type_comment", "conversion", "is_async", "simple"}
_FIELDS: dict[type, list[str]] = {}


class Imported:
    """`import module`, or `from module import name`."""

    def __init__(self, module: str, level: int = 0, name: str = "") -> None:
        self.module, self.level, self.name = module, level, name


Binding = Imported | ast.AST | None


class Scope:
    def __init__(self, node: ast.AST, parent: "Scope | None") -> None:
        self.node, self.parent = node, parent
        self.bound: dict[str, Binding] = {}
        self.is_generator = False

    def bind(self, name: str, binding: Binding) -> None:
        earlier = self.bound.get(name, binding)
        are_imports = isinstance(earlier, Imported) and isinstance(binding, Imported)
        self.bound[name] = binding if earlier is binding or (are_imports and vars(earlier) == vars(binding)) else None

    def owner(self, name: str) -> "Scope | None":
        scope: Scope | None = self
        while scope and not (name in scope.bound and (scope is self or not isinstance(scope.node, ast.ClassDef))):
            scope = scope.parent
        return scope


class Names:
    """One pass over a tree. It also sets aside the nodes that the rules look at, each with its scope."""

    def __init__(self, tree: ast.Module) -> None:
        self.top = Scope(tree, None)
        self.inside: dict[ast.AST, Scope] = {}
        self.calls: list[tuple[ast.Call, Scope]] = []
        self.dropped: list[tuple[ast.Call, Scope]] = []
        self.tests: list[tuple[ast.expr, Scope]] = []
        self.imports: set[tuple[str, int]] = set()
        self.stars: list[tuple[str, int]] = []
        pending: list[tuple[list[Any], Scope]] = [(list(tree.body), self.top)]
        for nodes, scope in pending:
            for node in nodes:
                kind = type(node)
                if kind is ast.Name:
                    if type(node.ctx) is not ast.Load:
                        scope.bind(node.id, None)
                elif kind in _OWN_SCOPE or kind in (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef):
                    inner = self.inside[node] = Scope(node, scope)
                    pending.append((_children(node), inner))
                    if kind not in _OWN_SCOPE:
                        scope.bind(node.name, node)
                elif kind is not ast.Constant and isinstance(node, ast.AST):
                    nodes += self._visit(node, scope)

    def _visit(self, node: Any, scope: Scope) -> list[Any]:
        kind = type(node)
        if kind is ast.Call:
            self.calls.append((node, scope))
        elif kind is ast.Attribute:
            return [node.value]
        elif kind is ast.Expr and type(node.value) is ast.Call:
            self.dropped.append((node.value, scope))
        elif kind is ast.Assign and len(node.targets) == 1 and type(node.targets[0]) is ast.Name:
            scope.bind(node.targets[0].id, node)
            return [node.value]
        elif kind is ast.AnnAssign and type(node.target) is ast.Name:
            scope.bind(node.target.id, node)
            return [node.value, node.annotation]
        elif kind is ast.arg:
            scope.bind(node.arg, node)
        elif kind is ast.If or kind is ast.While:
            self.tests.append((node.test, scope))
        elif kind is ast.Yield or kind is ast.YieldFrom:
            scope.is_generator = True
        elif kind is ast.Import or kind is ast.ImportFrom:
            self._import(node, scope)
            return []
        elif kind is ast.Global or kind is ast.Nonlocal:
            for name in node.names:
                outer = self.top if kind is ast.Global else scope.parent and scope.parent.owner(name)
                (outer or scope).bound[name] = scope.bound[name] = None
        elif kind in _CAPTURES and (name := getattr(node, _CAPTURES[kind])):
            scope.bind(name, None)
        return _children(node)

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                self.imports.add((alias.name, 0))
                first = alias.name.partition(".")[0]
                scope.bind(alias.asname or first, Imported(alias.name if alias.asname else first))
            elif alias.name == "*":
                self.imports.add((node.module or "", node.level))
                self.stars.append((node.module or "", node.level))
            else:
                self.imports.add((f"{node.module or ''}.{alias.name}".lstrip("."), node.level))
                scope.bind(alias.asname or alias.name, Imported(node.module or "", node.level, alias.name))

    def dotted(self, node: ast.AST | None, scope: Scope) -> str:
        """The full name of something imported, such as "functools.partial". A builtin has its bare name."""
        tail = ""
        while isinstance(node, ast.Attribute):
            tail = f".{node.attr}{tail}"
            node = node.value
        if not isinstance(node, ast.Name):
            return ""
        if not (owner := scope.owner(node.id)):
            is_ours = node.id in _STARRED and ("nola_core", 0) in self.stars
            return f"{'nola_core.' if is_ours else ''}{node.id}{tail}"
        binding = owner.bound[node.id]
        if not isinstance(binding, Imported) or binding.level:
            return ""
        return f"{binding.module}.{binding.name}".rstrip(".") + tail

    def api(self, node: ast.AST | None, scope: Scope) -> str:
        """Which of nola_core's public names this is, or ""."""
        package, _, name = self.dotted(node, scope).partition(".")
        return name if package == "nola_core" else ""

    def is_context(self, parameter: ast.arg, scope: Scope) -> bool:
        written = parameter.annotation
        return self.api(written.value if isinstance(written, ast.Subscript) else written, scope) == "Context"

    def is_infer(self, function: Function, scope: Scope) -> bool:
        return any(self.api(decorator, scope) == "infer" for decorator in function.decorator_list)


def _children(node: ast.AST) -> list[Any]:
    kind = type(node)
    if kind not in _FIELDS:
        _FIELDS[kind] = [name for name in node._fields if name not in _NEVER_NODES]
    children: list[Any] = []
    for name in _FIELDS[kind]:
        child = getattr(node, name)
        if type(child) is list:
            children += child
        elif child is not None:
            children.append(child)
    return children
