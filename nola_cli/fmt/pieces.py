"""A phrase's node as the pieces that a layout may put on lines of their own, each with the comments before it."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import libcst as cst

from nola_cli.tree import Tree, nodes
from nola_cli.tree.nodes import Span
from nola_core.compiler.scanner.texts import margin_of

Kind = Literal["text", "value", "tools", "call", "intent", "link", "type"]
_KINDS: dict[type, Kind] = {nodes.Said: "text", nodes.Value: "value", nodes.Tools: "tools", nodes.Returns: "type"}


class Piece(NamedTuple):
    """A `link` is a `.method(...)` of an intent, which may start a line."""

    kind: Kind
    node: cst.BaseExpression
    span: Span
    after_last: str = ""  # the comment that ends the line of the piece before
    above: tuple[str, ...] = ()  # those on lines of their own

    @property
    def has_comment(self) -> bool:
        return bool(self.after_last or self.above)


def take_apart(phrase: nodes.Phrase, tree: Tree) -> tuple[str, list[Piece]] | None:
    """Give the keyword and the pieces, or None if a comment stands where no layout has a place for one."""
    if "#" in phrase.head + phrase.parts[0].before:
        return None
    head = "ask " if isinstance(phrase, nodes.Ask) else ".." if isinstance(phrase, nodes.Stored) else ""
    head += f"with {phrase.head.split()[-1]} " if "with" in phrase.head else ""
    pieces: list[Piece] = []
    for part in phrase.parts:
        value, (start, end), before = part.value, tree.span(part), part.before
        is_call = isinstance(value, cst.Call) and isinstance(value.func, nodes.Callee) and not value.lpar
        kind = _KINDS.get(type(part)) or ("call" if is_call else "intent")
        gaps = [*_gaps(value)]
        joints = [gap for gap, owner in gaps if kind == "intent" and _is_joint(gap, owner)]
        if any(has_comment(gap) for gap, _ in gaps if gap not in joints):
            return None
        for gap_start, gap_end in sorted(map(tree.span, joints)):
            pieces.append(Piece(kind, value, (start, gap_start), *_comments(before)))
            kind, start, before = "link", gap_end, tree.source[gap_start:gap_end]
        pieces.append(Piece(kind, value, (start, end), *_comments(before)))
    return head, pieces


def _gaps(root: cst.BaseExpression) -> Iterator[tuple[cst.BaseParenthesizableWhitespace, cst.BaseExpression]]:
    """The whitespace in a value, intent or type that none of its own brackets holds, and the node that it is in."""
    pending = [root]
    for node in pending:
        if node.lpar:
            continue
        if isinstance(node, cst.Attribute):
            yield from ((node.dot.whitespace_before, node), (node.dot.whitespace_after, node))
            pending.append(node.value)
        elif isinstance(node, cst.Subscript):
            pending.append(node.value)
        elif isinstance(node, nodes.Callee):
            pending.append(node.func)
        elif isinstance(node, cst.Call):
            yield node.whitespace_after_func, node
            pending.append(node.func)
        elif isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.BitOr):
            yield from ((node.operator.whitespace_before, node), (node.operator.whitespace_after, node))
            pending += node.left, node.right


def _is_joint(gap: cst.BaseParenthesizableWhitespace, node: cst.BaseExpression) -> bool:
    """A link starts at a dot that follows a `)` or a comment."""
    if not isinstance(node, cst.Attribute) or gap is not node.dot.whitespace_before:
        return False
    return isinstance(node.value, cst.Call) or bool(node.value.rpar) or has_comment(gap)


def has_comment(gap: cst.BaseParenthesizableWhitespace) -> bool:
    if not isinstance(gap, cst.ParenthesizedWhitespace):
        return False
    return bool(gap.first_line.comment) or any(line.comment for line in gap.empty_lines)


def _comments(gap: str) -> tuple[str, tuple[str, ...]]:
    first, *later = [_comment(line) for line in gap.split("\n")]
    return first, tuple(filter(None, later))


def _comment(line: str) -> str:
    _, mark, words = line.partition("#")
    return (mark + ("" if words[:1] in " !:#'" else " ") + words).rstrip()


def reindent(text: str, indent: str, step: str) -> str:
    """Move a text's later lines one step deeper than `indent`."""
    first, *later = text[:-1].split("\n")
    margin = margin_of(text)
    lines = [indent + step + line[margin:] if line.strip(" \t") else "" for line in later]
    lines[-1] = lines[-1] or indent
    return "\n".join([first if first.strip("` \t") else "`", *lines]) + "`"
