"""Rename a name in every `.pyn` and `.py` file of the project, or say why that would break the program."""

import keyword
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from nola_cli.check.findings import Edit, edited
from nola_cli.check.module import Module
from nola_cli.check.names import parameters_of
from nola_cli.check.workspace import Workspace
from nola_cli.lsp.lowered import name_under_cursor
from nola_cli.lsp.navigation import Location, definitions, load_whole_project
from nola_cli.lsp.occurrences import files_to_search, renamed_by_ty, with_those_ty_misses
from nola_cli.lsp.renamed_prompts import ledger_warning
from nola_cli.lsp.session import Session
from nola_cli.output import short_path
from nola_cli.tree.walking import walk
from nola_core.compiler.nodes import Span
from nola_core.compiler.positions import Lines


class CannotRename(Exception):
    """The editor shows its message."""


class Renaming(NamedTuple):
    edits: dict[str, tuple[Lines, list[Edit]]]  # by path
    warning: str


def renameable(session: Session, path: str, offset: int) -> Span | None:
    """The name at the cursor. None if no `.pyn` file has it: that rename is for the editor's Python server."""
    places = _found_by_ty(session, path, offset)
    return next(((at.start, at.end) for at in places if at.path == path and at.start <= offset <= at.end), None)


def rename(session: Session, path: str, offset: int, new: str) -> Renaming | None:
    if not (places := _found_by_ty(session, path, offset)):
        return None
    if not new.isidentifier() or keyword.iskeyword(new):
        raise CannotRename(f"`{new}` is not a valid Python name.")
    first = min(place for place in places if place.path == path)
    old = first.lines.text[first.start : first.end]
    files = files_to_search(session, places, old)
    session.refresh(
        session.texts | {file: session.workspace.module(file).source for file in files}, session.workspace.facts
    )
    workspace = session.workspace
    before = {file: workspace.module(file) for file in files}
    if broken := [file for file in files if before[file].faults]:  # What cannot be parsed may hold the name too.
        raise CannotRename(f"Correct the syntax error in {short_path(broken[0])} first.")

    edits: dict[str, list[Edit]] = {file: [] for file in files}
    for place in sorted(with_those_ty_misses(session, places, old, files)):
        edits[place.path].append(Edit(place.start, place.end, new))
    warning = ledger_warning(workspace, {file: before[file] for file in files if edits[file]}, edits, old)
    after = _try_out(session, edits, first, old, new)

    ended = {file for file in files if edits[file] and _binds(before[file], old) and not _binds(after[file], old)}
    for file, module in before.items():
        spans = list(_in_docstring(module, edits[file], old))
        if "__all__" in module.source and (file in ended or _has_by_star(workspace, module, old, ended)):
            spans += _in_dunder_all(module, old)
        edits[file] = sorted({*edits[file], *(Edit(*span, new) for span in spans)})
    return Renaming(
        {file: (before[file].lines, edits[file]) for file in files if edits[file]}, warning if new != old else ""
    )


def _found_by_ty(session: Session, path: str, offset: int) -> set[Location]:
    at = name_under_cursor(session.workspace.module(path).typed, offset)
    places = renamed_by_ty(session, path, at) if at is not None and load_whole_project(session) else set()
    if places and not _is_defined_by_a_statement(session, path, offset, min(places)):
        places = set()
    if not any(place.path.endswith(".pyn") for place in places):
        if path.endswith(".pyn"):
            raise CannotRename("Only a variable, function, class or attribute of this project can be renamed.")
        return set()
    if outside := [place.path for place in places if place.path not in session.workspace.facts]:
        raise CannotRename(f"This name is also used in {outside[0]}, which is outside the project.")
    return places


def _is_defined_by_a_statement(session: Session, path: str, offset: int, place: Location) -> bool:
    """ty would also rename a module, or an import that it cannot resolve, and so break the import."""
    name = place.lines.text[place.start : place.end]
    found = definitions(session, path, offset)
    return any(each.end or name not in Path(each.path).with_suffix("").parts[-2:] for each in found)


def _try_out(session: Session, edits: dict[str, list[Edit]], first: Location, old: str, new: str) -> dict[str, Module]:
    """Make the edits in the session alone, and return the edited files.

    Afterwards the new name must stand for the very same places. If not, it hides another name, or another hides it.
    """
    texts = {file: edited(session.workspace.module(file).source, edits[file]) for file in edits}
    session.refresh(session.texts | texts, session.workspace.facts)
    after = {file: session.workspace.module(file) for file in edits}
    if broken := [file for file in after if after[file].faults]:
        raise CannotRename(f"With `{new}`, {short_path(broken[0])} would not compile.")
    growth = len(new) - len(old)
    moved = {(file, edit.start): edit.start + n * growth for file in edits for n, edit in enumerate(edits[file])}
    at = after[first.path].typed.lowered_offset(moved[first.path, first.start]) or 0
    places = renamed_by_ty(session, first.path, at)
    found = {(place.path, place.start) for place in with_those_ty_misses(session, places, new, list(edits))}
    if found != {(file, start) for (file, _), start in moved.items()}:
        raise CannotRename(f"`{new}` already means something else in a place where `{old}` is visible.")
    return after


def _binds(module: Module, name: str) -> bool:
    return bool(module.analysis and name in module.analysis.names.top.bound)


def _has_by_star(workspace: Workspace, module: Module, name: str, sources: set[str]) -> bool:
    """Does the module get this name by `import *` from one of the `sources`?"""
    stars = module.analysis.names.stars if module.analysis and not _binds(module, name) else []
    return any(workspace.resolve(module.path, *star) in sources for star in stars)


def _in_dunder_all(module: Module, old: str) -> Iterator[Span]:
    """ty leaves the strings of `__all__` alone. A module in a tool list would then lose that tool."""
    if not module.analysis:
        return
    tree = module.analysis.tree
    for statement in tree.module.body:
        if isinstance(statement, cst.SimpleStatementLine) and tree.code(statement).startswith("__all__"):
            for node, _ in walk(statement):
                if isinstance(node, cst.SimpleString) and node.value[1:-1] == old:
                    yield tree.span(node)[0] + 1, tree.span(node)[1] - 1


def _in_docstring(module: Module, edits: list[Edit], old: str) -> Iterator[Span]:
    """A renamed parameter's entry in its function's docstring, from which a model learns what a tool takes."""
    if not edits or not module.analysis:
        return
    entry = re.compile(rf"(?m)^[ \t]*(?::(?:param|type) (?:\S+ )?)?\**({old})(?=[ \t]*(?:[:(]|\r?$))")
    tree, renamed = module.analysis.tree, {edit.end for edit in edits}
    for function, _ in module.analysis.names.all(cst.FunctionDef):
        is_renamed = any(tree.span(parameter.name)[1] in renamed for parameter, _ in parameters_of(function))
        if is_renamed and function.get_docstring():
            yield from (found.span(1) for found in entry.finditer(module.source, *tree.span(function.body.body[0])))
