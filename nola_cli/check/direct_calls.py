"""Show ty each call intent as the call that it will make.

Of `call(book, slot("fault", int))` ty can say only that no overload matches. So the mirror has
`call((book(slot("fault", int)),).__iter__().__next__)`, which has the same type, and there ty names the argument and
what was expected. A lambda would be shorter, but could hold no `await`, and would lose what ty has narrowed.
"""

import ast

from nola_cli.check.names import Names
from nola_core.compiler.positions import PositionMap, Segment

# The made text's span to replace, the code to put there, and the source span that this stands for.
Edit = tuple[int, int, str, int, int]


def with_direct_calls(lowered: PositionMap, names: Names) -> PositionMap:
    edits: list[Edit] = []
    text = lowered.text
    for call, scope in names.calls:
        if names.api(call.func, scope) != "call" or not call.args:
            continue
        if not isinstance(call.args[0], ast.Name | ast.Attribute | ast.Subscript):
            continue
        (start, end), (first, last) = lowered.text_lines.span(call), lowered.text_lines.span(call.args[0])
        after = end - len(text[last:end].lstrip())
        whole, callee = lowered.source_span(start, end), lowered.source_span(first, last)
        if text[after] == "," or after == end - 1:  # else the callee is in parentheses, or has a comment after it
            edits.append((first, first, "(", *callee))
            edits.append((after, after + (text[after] == ","), "(", *callee))
            edits.append((end, end, ",).__iter__().__next__)", *whole))
    return _edited(lowered, sorted(edits, reverse=True)) if edits else lowered


def _edited(positions: PositionMap, edits: list[Edit]) -> PositionMap:
    """`edits` has the first one last."""
    segments: list[Segment] = []
    done = 0

    for (code, start, end, is_copy), at in zip(positions.segments, positions.starts, strict=True):
        limit = at + len(code)
        while True:
            stop = min(edits[-1][0], limit) if edits else limit
            if stop > done:
                span = (start + done - at, start + stop - at) if is_copy else (start, end)
                segments.append((code[done - at : stop - at], *span, is_copy))
                done = stop
            if not edits or edits[-1][0] > limit:
                break
            _, done, new, first, last = edits.pop()
            segments.append((new, first, last, False))
    return PositionMap(positions.source, segments)
