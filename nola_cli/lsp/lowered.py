"""Reading the Python that a source was lowered to, which may be half typed."""

import ast
import warnings
from bisect import bisect_right

from nola_core.compiler.nodes import Span
from nola_core.compiler.positions import PositionMap


def python_tree(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def copy_of(positions: PositionMap, offset: int) -> int | None:
    """Where the lowered text has this character of the source. None on Nola's keywords and in the words of a text."""
    at = positions.lowered_offset(offset)
    return at if at is not None and original_of(positions, at, at + 1) == (offset, offset + 1) else None


def name_under_cursor(positions: PositionMap, offset: int) -> int | None:
    """As `copy_of`, but a cursor just after a name counts as on it."""
    is_after_name = f"_{positions.source[offset - 1 : offset] or ' '}".isidentifier()
    return copy_of(positions, offset - is_after_name)


def original_of(positions: PositionMap, start: int, end: int) -> Span | None:
    """The source span that this span of the lowered text was copied from. None if the compiler wrote any of it."""
    index = max(bisect_right(positions.starts, start) - 1, 0)
    code, first, _, is_copy = positions.segments[index]
    shift = first - positions.starts[index]
    return (start + shift, end + shift) if is_copy and end <= positions.starts[index] + len(code) else None
