"""Show ty each call intent as the call that it will make.

Of `call(book, slot("fault", int))` ty can say only that no overload matches. So the mirror has
`call((book(slot("fault", int)),).__iter__().__next__)`, which has the same type, and there ty names the argument and
what was expected. A lambda would be shorter, but could hold no `await`, and would lose what ty has narrowed.
"""

from nola_core.compiler.nodes import CallIntent, Phrase, Scan, Span
from nola_core.compiler.positions import PositionMap, Segment

CallSpans = tuple[Span, int]  # in the source: the function, and the end of the whole call
# The made text's span to replace, the code to put there, and the source span that this stands for.
_Insertion = tuple[int, int, str, int, int]


def call_intents_in(scan: Scan) -> list[CallSpans]:
    found = [node.call if isinstance(node, Phrase) else node for node in scan.nodes]
    calls = [node for node in found if isinstance(node, CallIntent) and node.arguments != "generator"]
    return [((call.start, call.callee_end), call.end) for call in calls]


def with_direct_calls(lowered: PositionMap, calls: list[CallSpans]) -> PositionMap:
    edits: list[_Insertion] = []
    text = lowered.text
    for callee, call_end in calls:
        first, end = lowered.lowered_offset(callee[0]), lowered.lowered_offset(call_end, end=True)
        if first is None or end is None or not text.startswith(lowered.source[slice(*callee)], first):
            continue
        after = end - len(text[first + callee[1] - callee[0] : end].lstrip())
        has_comma = text.startswith(",", after)
        if has_comma or after == end - 1:  # else the callee is in parentheses, or has a comment after it
            edits.append((first, first, "(", *callee))
            edits.append((after, after + has_comma, "(", *callee))
            edits.append((end, end, ",).__iter__().__next__)", callee[0], call_end))
    return _edited(lowered, sorted(edits, reverse=True)) if edits else lowered


def _edited(positions: PositionMap, edits: list[_Insertion]) -> PositionMap:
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
