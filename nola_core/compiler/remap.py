"""Move the nodes of a lowered tree to the user's own lines and columns, so that tracebacks and debuggers show those."""

import ast
from bisect import bisect_left, bisect_right
from typing import Any

from nola_core.compiler.positions import PositionMap

_NEVER_NODES = {"ctx", "op", "ops", "id", "attr", "arg", "type_comment", "kind", "level", "module", "conversion"}
_FIELDS: dict[type, tuple[str, ...]] = {ast.Constant: (), ast.MatchSingleton: ()}


def remap(tree: ast.Module, positions: PositionMap) -> None:
    segments, starts = positions.segments, positions.starts
    text, source = positions.text_lines, positions.source_lines
    text_starts, source_starts = text.starts, source.starts
    is_ascii = positions.text.isascii() and positions.source.isascii()
    pending: list[Any] = list(tree.body)
    while pending:
        node = pending.pop()
        kind = type(node)
        fields = _FIELDS.get(kind)
        if fields is None:
            fields = _FIELDS[kind] = tuple(name for name in getattr(kind, "_fields", ()) if name not in _NEVER_NODES)
        line = getattr(node, "lineno", 0)
        if line:
            column, end_line, end_column = node.col_offset, node.end_lineno, node.end_col_offset
            if not is_ascii:
                column, end_column = text.to_characters(line, column), text.to_characters(end_line, end_column)
            start, end = text_starts[line - 1] + column, text_starts[end_line - 1] + end_column
            index = bisect_right(starts, start) - 1
            code, first, last, is_copy = segments[index]
            offset = starts[index]
            if is_copy:
                first += start - offset
            if end - offset > len(code):
                index = bisect_left(starts, end, index) - 1
                _, copied_from, last, is_copy = segments[index]
                if is_copy:
                    last = copied_from + end - starts[index]
                last = max(first, last)
            elif is_copy:
                last = first + end - start
                # This node was copied whole and has not moved, so neither have its children.
                is_in_place = line < len(source_starts) and source_starts[line - 1] + column == first
                if is_in_place and offset <= text_starts[line - 1] and "decorator_list" not in fields:
                    continue
            node.lineno = line = bisect_right(source_starts, first)
            node.end_lineno = end_line = line if last < source_starts[line] else bisect_right(source_starts, last)
            column, end_column = first - source_starts[line - 1], last - source_starts[end_line - 1]
            if not is_ascii:
                column, end_column = source.to_bytes(line, column), source.to_bytes(end_line, end_column)
            node.col_offset, node.end_col_offset = column, end_column
        for name in fields:
            child = getattr(node, name)
            if type(child) is list:
                pending += child
            elif child is not None:
                pending.append(child)
