"""A finding, and the changes to the source that would correct it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from nola_core.compiler.positions import Lines
from nola_core.diagnostic import Diagnostic


class Edit(NamedTuple):
    """Put `text` in place of `source[start:end]`."""

    start: int
    end: int
    text: str


class Fix(NamedTuple):
    """`--fix` applies only a safe fix: one that has a single reading. An editor offers them all."""

    title: str
    edits: tuple[Edit, ...]
    is_safe: bool = False


class Finding(NamedTuple):
    diagnostic: Diagnostic
    fixes: tuple[Fix, ...] = ()

    @classmethod
    def from_json(cls, data: Any) -> "Finding":
        fields, fixes = data
        fixes = (Fix(title, tuple(Edit(*edit) for edit in edits), is_safe) for title, edits, is_safe in fixes)
        return cls(Diagnostic(*fields), tuple(fixes))


def diagnostic_at(path: str, lines: Lines, start: int, end: int, code: str, message: str, **more: Any) -> Diagnostic:
    first, last = lines.position(start), lines.position(end)
    return Diagnostic(code, message, path, *first, *last, lines.line(first.line), **more)


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    def place(finding: Finding) -> tuple[str, int, int, str, str]:
        found = finding.diagnostic
        return found.path, found.line, found.column, found.code, found.message

    return sorted(set(findings), key=place)


def edited(source: str, edits: Iterable[Edit]) -> str:
    """The edits must not overlap."""
    pieces, position = list[str](), 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += source[position:start], text
        position = end
    return "".join([*pieces, source[position:]])
