"""One file that is being migrated: what its names hold, and the edits made so far."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import libcst as cst

from nola_cli.check.findings import Edit, edited
from nola_cli.check.names import Names, NameScope
from nola_cli.tree import Tree
from nola_cli.tree.walking import walk

_TEXT_FUNCTIONS = {"str", "repr", "input", "json.dumps", "textwrap.dedent", "inspect.cleandoc"}
_TEXT_METHODS = {"format", "join", "strip", "lstrip", "rstrip", "lower", "upper", "replace"}
_ALWAYS_TEXT_METHODS = {"read_text", "model_dump_json"}


class CannotConvert(Exception):
    """The message is the reason, as the user reads it."""


class Source:
    def __init__(self, tree: Tree) -> None:
        self.tree, self.names = tree, Names(tree.module)
        self.edits: list[Edit] = []
        self.parent = dict(walk(tree.module))
        self._mentions: dict[tuple[object, str], list[cst.CSTNode]] = defaultdict(list)
        for node in self.parent:
            if variable := self._variable(node):
                self._mentions[variable].append(node)

    def around(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The nodes that hold this one, from the nearest outwards."""
        while node in self.parent:
            yield (node := self.parent[node])

    def scope(self, node: cst.CSTNode) -> NameScope:
        inside = self.names.inside
        return next((inside[outer] for outer in self.around(node) if outer in inside), self.names.top)

    def dotted(self, node: cst.CSTNode) -> str:
        return self.names.dotted(node, self.scope(node))

    def _variable(self, node: cst.CSTNode) -> tuple[object, str] | None:
        """What tells one variable from another: a name and its scope, or `self.name` and its class."""
        match node, self.parent[node]:
            case cst.Name(), cst.Attribute(attr=label) | cst.Arg(keyword=label) if label is node:
                return None
            case cst.Name(value=name), cst.FunctionDef() | cst.ClassDef() as parent if parent.name is node:
                return self.scope(parent).owner(name), name
            case cst.Name(value=name), cst.NameItem():  # `global name` ties it to the module's variable
                return self.names.top, name
            case cst.Name(value=name), _:
                return self.scope(node).owner(name), name
            case cst.Attribute(value=cst.Name(value="self"), attr=cst.Name(value=name)), _:
                return next((n for n in self.around(node) if isinstance(n, cst.ClassDef)), None), name
        return None

    def mentions(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """Every place that names the same variable as `node`."""
        variable = self._variable(node)
        return self._mentions[variable] if variable else []

    def assigned(self, mention: cst.CSTNode) -> cst.BaseExpression | None:
        """The value, if the mention is the target of a plain assignment."""
        parent = self.parent[mention]
        match parent, self.parent.get(parent):
            case cst.AssignTarget(), cst.Assign(targets=[_]) as statement:
                return statement.value
            case cst.AnnAssign(target=target, value=value), _ if target is mention:
                return value
        return None

    def values(self, node: cst.CSTNode) -> list[cst.BaseExpression]:
        """All that a variable is ever assigned. Empty if it may also get a value in any other way."""
        found = []
        for mention in self.mentions(node):
            if value := self.assigned(mention):
                found.append(value)
            elif self._is_bound(mention):
                return []
        return found

    def _is_bound(self, node: cst.CSTNode) -> bool:
        parent = self.parent[node]
        if isinstance(parent, cst.Element | cst.StarredElement | cst.Tuple | cst.List):
            return self._is_bound(parent)
        return any(getattr(parent, field, None) is node for field in ("target", "name"))

    def followed(self, node: cst.BaseExpression) -> cst.BaseExpression:
        """For a variable that is assigned once, its value."""
        seen = set()
        while node not in seen and len(values := self.values(node)) == 1:
            seen.add(node)
            node = values[0]
        return node

    def literal(self, node: cst.CSTNode | None) -> Any:
        """The value of a literal. Anything else gives `...`."""
        try:
            return evaluate(self.code(node)) if node else ...
        except (ValueError, SyntaxError, TypeError):
            return ...

    def is_text(self, node: cst.BaseExpression, seen: frozenset[cst.CSTNode] = frozenset()) -> bool:
        """Whether the file shows that this is a `str`."""
        match node:
            case cst.SimpleString() | cst.FormattedString():
                return "b" not in node.prefix
            case cst.ConcatenatedString() | cst.BinaryOperation(operator=cst.Add() | cst.Modulo()):
                return self.is_text(node.left, seen)
            case cst.Call(func=cst.Attribute(value=value, attr=cst.Name(value=method))) if method in _TEXT_METHODS:
                return self.is_text(value, seen)
            case cst.Call(func=function):
                return self.dotted(function) in _TEXT_FUNCTIONS or last_name(function) in _ALWAYS_TEXT_METHODS
        if node in seen:
            return False
        for mention in self.mentions(node):
            match self.parent[mention]:
                case cst.Param(star="", annotation=cst.Annotation(annotation=written), default=default):
                    return self.dotted(written) == "str" and self.literal(default) is not None
                case cst.AnnAssign(annotation=cst.Annotation(annotation=written), target=target) if target is mention:
                    return self.dotted(written) == "str"
        values = self.values(node)
        return bool(values) and all(self.is_text(value, seen | {node}) for value in values)

    def code(self, node: cst.CSTNode) -> str:
        """A node's code without its parentheses, with the edits that lie inside it."""
        start, end = self.tree.span(node)
        inside = [Edit(e.start - start, e.end - start, e.text) for e in self.edits if start <= e.start <= e.end <= end]
        return edited(self.tree.source[start:end], inside)

    def operand(self, node: cst.CSTNode) -> str:
        """The same, in parentheses unless it can stand anywhere without them."""
        code = self.code(node)
        is_string = isinstance(node, cst.SimpleString | cst.FormattedString)
        is_chain = isinstance(node, cst.Name | cst.Attribute | cst.Subscript | cst.Call | cst.BaseNumber)
        return code if is_string or (is_chain and "\n" not in code) else f"({code})"

    def replace(self, node: cst.CSTNode, text: str) -> None:
        start, end = self.tree.span(node)
        self.edits = [*(edit for edit in self.edits if not start <= edit.start < end), Edit(start, end, text)]


def evaluate(literal: str) -> Any:
    return ast.literal_eval(f"({literal})")


def last_name(node: cst.CSTNode) -> str:
    """`c` for `a.b.c`."""
    name = node.attr if isinstance(node, cst.Attribute) else node
    return name.value if isinstance(name, cst.Name) else ""


def arguments(call: cst.Call, *positional: str) -> dict[str, cst.BaseExpression]:
    """A call's arguments by name. `positional` names those that may come without one."""
    found, names = {}, iter(positional)
    for argument in call.args:
        name = argument.keyword.value if argument.keyword else next(names, "")
        if argument.star or not name:
            raise CannotConvert(f"`{last_name(call.func)}` is given arguments without names, or with * or **")
        found[name] = argument.value
    return found
