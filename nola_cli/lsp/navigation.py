"""Finding things: a name's definition, its references, and the outline of a file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nola_cli.check.project import Selection
from nola_cli.lsp.lowered import name_under_cursor, original_of
from nola_cli.lsp.session import Session
from nola_cli.lsp.ty_server import span_of
from nola_core.compiler.nodes import Span
from nola_core.compiler.positions import Lines


@dataclass(frozen=True, order=True)
class Location:
    path: str
    lines: Lines = field(compare=False)
    start: int
    end: int


class Symbol(NamedTuple):
    name: str
    kind: int
    span: Span
    name_span: Span
    children: list["Symbol"]


def definitions(session: Session, path: str, offset: int) -> list[Location]:
    at = name_under_cursor(session.workspace.module(path).typed, offset)
    answer = (None if at is None else session.query("definition", path, at)) or []
    places = []
    for location in answer if isinstance(answer, list) else [answer]:
        target, positions = session.file_at(location["uri"])
        start, end = span_of(positions.text_lines, location["range"])
        places.append(Location(target, positions.source_lines, *(positions.source_span(start, end) if end else (0, 0))))
    return places


def references(session: Session, path: str, offset: int, with_declaration: bool = True) -> list[Location]:
    at = name_under_cursor(session.workspace.module(path).typed, offset)
    if at is None or not load_whole_project(session):
        return []
    answer = session.query("references", path, at, context={"includeDeclaration": with_declaration})
    return written_by_user(session, ((each["uri"], each["range"]) for each in answer or ()))


def load_whole_project(session: Session) -> bool:
    """Show ty every file until the next refresh. It usually sees only the open files and their imports.

    Returns False, and loads nothing, if the project has no `.pyn` file.
    """
    texts = session.texts
    sources = [path for project in Selection([session.workspace.settings.root]).projects.values() for path in project]
    if not any(path.endswith(".pyn") for path in (*texts, *sources)):
        return False
    session.refresh(texts, sources)
    return True


def written_by_user(session: Session, ranges: Iterable[tuple[str, dict[str, Any]]]) -> list[Location]:
    """ty's ranges, each with its URI, as places in the sources. Those in code that the compiler wrote are left out."""
    places = []
    for uri, where in ranges:
        path, positions = session.file_at(uri)
        if span := original_of(positions, *span_of(positions.text_lines, where)):
            places.append(Location(path, positions.source_lines, *span))
    return sorted(places)


def outline(session: Session, path: str) -> list[Symbol]:
    typed = session.workspace.module(path).typed

    def mapped(symbols: list[dict[str, Any]] | None) -> list[Symbol]:
        found = []
        for symbol in symbols or ():
            if name := original_of(typed, *span_of(typed.text_lines, symbol["selectionRange"])):
                start, end = typed.source_span(*span_of(typed.text_lines, symbol["range"]))
                whole = min(start, name[0]), max(end, name[1])
                found.append(Symbol(symbol["name"], symbol["kind"], whole, name, mapped(symbol.get("children"))))
        return found

    return mapped(session.query("documentSymbol", path))
