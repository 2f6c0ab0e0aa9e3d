"""The stub of one `.pyn`: its lowered Python reduced to declarations.

Assignments keep their values, so the user's own checker infers their types, and still understands enums, dataclass
fields and type variables. An ask is replaced by its type.
"""

import ast
from collections import Counter
from collections.abc import Iterable, Iterator

from nola_core.compiler.pipeline import Lowered

_ANY, _INTENT, _UNKNOWN = "_Any", "_Intent", "_unknown"
_HELPERS = {
    _ANY: "from typing import Any as _Any",
    _INTENT: "from nola_core import Intent as _Intent",
    _UNKNOWN: "_unknown: _Any",
}
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda


def stub_text(lowered: Lowered, package: str = "") -> str:
    """`package` is given for a stub that stands apart from its source, to make relative imports absolute."""
    tree = ast.parse(lowered.text)
    body = _StubWriter(lowered.alias, package, tree).block(tree.body, set())
    used = {node.id for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name)}
    used |= {_ANY} if _UNKNOWN in used else set()
    helpers = {lowered.alias: f"import nola_core as {lowered.alias}"} | _HELPERS
    needed = ast.parse("\n".join(line for name, line in helpers.items() if name in used)).body
    module = ast.Module([*_docstring(tree), *needed, *body], [])
    return ast.unparse(ast.fix_missing_locations(module)) + "\n"


class _StubWriter:
    """Writes the body of one module or class."""

    def __init__(self, alias: str, package: str, scope: ast.Module | ast.ClassDef) -> None:
        self._alias, self._package = alias, package
        assignments = [node for node in _own_nodes(scope.body) if isinstance(node, ast.Assign)]
        names = Counter(target.id for node in assignments for target in node.targets if isinstance(target, ast.Name))
        names.update(name for node in ast.walk(scope) if isinstance(node, ast.Global) for name in node.names)
        self._reassigned = {name for name, times in names.items() if times > 1} - {"__all__"}

    def block(self, statements: Iterable[ast.stmt], declared: set[str]) -> list[ast.stmt]:
        """The declarations of a module or class. `declared` holds the names so far, and gets the new ones."""
        return [declaration for statement in statements for declaration in self._statement(statement, declared)]

    def _statement(self, node: ast.stmt, declared: set[str]) -> Iterator[ast.stmt]:
        match node:
            case ast.Import() | ast.ImportFrom():
                declared.update((alias.asname or alias.name).partition(".")[0] for alias in node.names)
                yield from self._import(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                is_overload = any(_last_name(decorator) == "overload" for decorator in node.decorator_list)
                if is_overload or f"overloaded {node.name}" not in declared:  # A stub has no implementation.
                    declared |= {node.name, f"overloaded {node.name}"} if is_overload else {node.name}
                    yield self._function(node)
            case ast.ClassDef():
                declared.add(node.name)
                members = _StubWriter(self._alias, self._package, node).block(node.body, set())
                node.body = _or_ellipsis([*_docstring(node), *members])
                yield node
            case ast.If(test) if ast.unparse(test) == "__name__ == '__main__'":
                yield from self.block(node.orelse, declared)
            case ast.If(test) if _is_known_to_checkers(test):
                branches = [set(declared), set(declared)]
                node.body, node.orelse = (
                    _or_ellipsis(self.block(node.body, branches[0])),
                    self.block(node.orelse, branches[1]),
                )
                declared.update(*branches)
                yield node
            case ast.AnnAssign(ast.Name(name)) if name not in declared:
                declared.add(name)
                node.value = node.value and (ast.Constant(...) if self._asks(node.value) else node.value)
                yield node
            case ast.Assign([ast.Name(name)]) if name not in declared:
                declared.add(name)
                is_known = name not in self._reassigned  # The first value of a name may be just a None.
                yield (
                    self._assignment(ast.Name(name), node.value)
                    if is_known
                    else _annotated(ast.Name(name), ast.Name(_ANY))
                )
            case ast.AugAssign(ast.Name("__all__")) | ast.Expr(ast.Call(ast.Attribute(ast.Name("__all__")))):
                yield node
            case _ if type(node).__name__ == "TypeAlias":  # Python 3.12's `type` statement
                yield node
            case _:
                yield from self._inside(node, declared)

    def _inside(self, node: ast.AST, declared: set[str]) -> Iterator[ast.stmt]:
        """What a `try`, loop or other statement defines. Where two branches define a name, the first one counts."""
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt):
                if getattr(child, "name", None) not in declared:
                    yield from self._statement(child, declared)
            elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store) and child.id not in declared:
                declared.add(child.id)
                yield _annotated(ast.Name(child.id), ast.Name(_ANY))
            elif not isinstance(child, ast.comprehension | ast.Lambda):
                yield from self._inside(child, declared)

    def _import(self, node: ast.Import | ast.ImportFrom) -> Iterator[ast.stmt]:
        if isinstance(node, ast.ImportFrom):
            if node.level and self._package:
                base = self._package.rsplit(".", node.level - 1)[0]
                node.module, node.level = ".".join(filter(None, [base, node.module])), 0
            for alias in node.names:  # A stub exports an import only in the form `x as x`.
                alias.asname = alias.asname or (None if alias.name == "*" else alias.name)
        if getattr(node, "module", "") != "__future__" and node.names[0].asname != self._alias:
            yield node

    def _function(self, node: _Function) -> _Function:
        parameters = [each for each in ast.walk(node.args) if isinstance(each, ast.arg)]
        for parameter in parameters:
            match parameter.annotation:
                case ast.Subscript(generic, inner) if self._api(generic) == "Context":
                    parameter.annotation = inner
                case written if self._api(written) == "Context":
                    parameter.annotation = ast.Name(_ANY)
        node.args.defaults = list(map(_default, node.args.defaults))
        node.args.kw_defaults = [default and _default(default) for default in node.args.kw_defaults]
        is_infer = bool(node.decorator_list) and self._api(node.decorator_list[-1]) == "infer"
        is_generator = any(isinstance(each, ast.Yield) for each in _own_nodes(node.body))
        if is_infer:
            node.decorator_list.pop()
            node.returns = ast.Subscript(ast.Name(_INTENT), node.returns or ast.Name(_ANY))
        node.body = [*_docstring(node), *_or_ellipsis(list(self._attributes(node)))]
        # Calling either gives no coroutine, which in a stub only a plain `def` can say.
        return ast.FunctionDef(**vars(node)) if is_infer or is_generator else node

    def _attributes(self, method: _Function) -> Iterator[ast.stmt]:
        """The assignments to `self.name`. They stay in the method, since in a dataclass's body they would be fields."""
        nodes = list(_own_nodes(method.body))
        # A stub has no local variables, and none of the tests that narrow the type of a parameter.
        tests = [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp | ast.Assert)]
        tests += [node.subject for node in nodes if isinstance(node, ast.Match)]
        tests += [node for node in nodes if isinstance(node, ast.BoolOp)]
        parameters = {node.arg for node in ast.walk(method.args) if isinstance(node, ast.arg)} - {"self"}
        unknown = parameters & {node.id for node in _own_nodes(tests) if isinstance(node, ast.Name)}
        unknown |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        kept = set()
        for node in nodes:
            match node:
                case ast.AnnAssign(ast.Attribute(ast.Name("self")) as target, annotation):
                    yield _annotated(target, annotation)
                    kept.add(target)
                case ast.Assign([ast.Attribute(ast.Name("self")) as target], value):
                    for name in (each for each in ast.walk(value) if isinstance(each, ast.Name)):
                        name.id = _UNKNOWN if name.id in unknown else name.id
                    yield self._assignment(target, value)
                    kept.add(target)
                case ast.Attribute(ast.Name("self"), _, ast.Store()) if node not in kept:
                    yield ast.Assign([node], ast.Name(_UNKNOWN))

    def _assignment(self, target: ast.Name | ast.Attribute, value: ast.expr) -> ast.stmt:
        written = self._type_of(value)
        if written or any(isinstance(node, ast.Await) for node in ast.walk(value)):
            return _annotated(target, written or ast.Name(_ANY))
        return ast.Assign([target], value)

    def _type_of(self, node: ast.expr) -> ast.expr | None:
        """Of an ask or a stored intent. Not every checker can infer it from a union such as `int | None`."""
        match node:
            case ast.Call(function, _, keywords) if self._api(function) == "ask":
                return ast.Subscript(ast.Name(_INTENT), keywords[0].value if keywords else ast.Name("str"))
            case ast.Call(ast.Attribute(intent, method)) if method.startswith("with_"):
                return self._type_of(intent)
            case ast.Call(ast.Attribute(intent, "run")) | ast.Await(intent):
                written = self._type_of(intent)
                return written.slice if isinstance(written, ast.Subscript) else None
        return None

    def _asks(self, value: ast.expr) -> bool:
        return any(isinstance(node, ast.Name) and node.id == self._alias for node in ast.walk(value))

    def _api(self, node: ast.expr | None) -> str:
        """The name in `nola_core` that the compiler wrote here, or ""."""
        match node:
            case ast.Attribute(ast.Name(self._alias), name):
                return name
        return ""


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all inside them, in order, without the functions and classes that they define."""
    for node in nodes:
        if not isinstance(node, _SCOPES):
            yield node
            yield from _own_nodes(ast.iter_child_nodes(node))


def _is_known_to_checkers(test: ast.expr) -> bool:
    return any(_last_name(node) in ("TYPE_CHECKING", "version_info", "platform") for node in ast.walk(test))


def _last_name(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _annotated(target: ast.Name | ast.Attribute, annotation: ast.expr) -> ast.stmt:
    return ast.AnnAssign(target, annotation, None, simple=int(isinstance(target, ast.Name)))


def _default(value: ast.expr) -> ast.expr:
    return value if isinstance(value, ast.Constant) else ast.Constant(...)


def _docstring(node: ast.Module | ast.ClassDef | _Function) -> list[ast.stmt]:
    return node.body[:1] if ast.get_docstring(node) is not None else []


def _or_ellipsis(body: list[ast.stmt]) -> list[ast.stmt]:
    return body or [ast.Expr(ast.Constant(...))]
