"""Rename a name in every `.pyn` and `.py` file of the project, or say why that would break the program."""

import keyword
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from nola_cli.check.findings import Edit, edited
from nola_cli.check.module import Module
from nola_cli.check.names import parameters_of
from nola_cli.lsp.lowered import name_under_cursor
from nola_cli.lsp.navigation import Location, load_whole_project, written_by_user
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
    places = _occurrences(session, path, offset)
    return next(((start, end) for at, _, start, end in places if at == path and start <= offset <= end), None)


def rename(session: Session, path: str, offset: int, new: str) -> Renaming | None:
    places = _occurrences(session, path, offset)
    if not places:
        return None
    if not new.isidentifier() or keyword.iskeyword(new):
        raise CannotRename(f"`{new}` is not a valid Python name.")
    old = places[0].lines.text[places[0].start : places[0].end]
    edits: dict[str, list[Edit]] = defaultdict(list)
    for place in places:
        edits[place.path].append(Edit(place.start, place.end, new))
    before = {file: session.workspace.module(file) for file in edits}
    after = {file: Module(file, edited(before[file].source, edits[file])) for file in edits}
    for file, module in before.items():
        if module.faults:  # What the compiler could not read may hold the name too.
            raise CannotRename(f"Correct the syntax error in {short_path(file)} first.")
        if after[file].faults:
            raise CannotRename(f"With `{new}`, {short_path(file)} would not compile.")
    warning = ledger_warning(session.workspace, before, edits, old) if new != old else ""

    session.refresh(session.texts | {file: module.source for file, module in after.items()})
    expected = {
        (file, edit.start + number * (len(new) - len(old))) for file in edits for number, edit in enumerate(edits[file])
    }
    first = min(start for file, start in expected if file == path)
    if {(place.path, place.start) for place in _occurrences(session, path, first)} != expected:
        raise CannotRename(f"`{new}` already means something else in a place where `{old}` is visible.")

    for file, module in before.items():
        spans = [*_in_dunder_all(module, after[file], old), *_in_docstring(module, edits[file], old)]
        edits[file] += [Edit(*span, new) for span in spans]
    return Renaming({file: (before[file].lines, sorted(edits[file])) for file in edits}, warning)


def _occurrences(session: Session, path: str, offset: int) -> list[Location]:
    """Every place that a rename changes, in order."""
    at = name_under_cursor(session.workspace.module(path).typed, offset)
    places = []
    # Without `prepareRename`, ty would also rename a module in its imports, or a name in an installed library.
    if at is not None and load_whole_project(session) and session.query("prepareRename", path, at):
        changes = (session.query("rename", path, at, newName="renamed") or {}).get("changes", {})
        places = written_by_user(session, ((uri, edit["range"]) for uri in changes for edit in changes[uri]))
    if not any(place.path.endswith(".pyn") for place in places):
        if path.endswith(".pyn"):
            raise CannotRename("Only a variable, function, class or attribute of this project can be renamed.")
        return []
    if outside := [place.path for place in places if place.path not in session.workspace.facts]:
        raise CannotRename(f"This name is also used in {outside[0]}, which is outside the project.")
    return places


def _in_dunder_all(before: Module, after: Module, old: str) -> Iterator[Span]:
    """ty leaves the strings of `__all__` alone. A module in a tool list would then lose that tool."""
    if "__all__" not in before.source or not before.analysis or not after.analysis:
        return
    if old not in before.analysis.names.top.bound or old in after.analysis.names.top.bound:
        return
    tree = before.analysis.tree
    for statement in tree.module.body:
        if isinstance(statement, cst.SimpleStatementLine) and tree.code(statement).startswith("__all__"):
            for node, _ in walk(statement):
                if isinstance(node, cst.SimpleString) and node.value[1:-1] == old:
                    yield tree.span(node)[0] + 1, tree.span(node)[1] - 1


def _in_docstring(module: Module, edits: list[Edit], old: str) -> Iterator[Span]:
    """A renamed parameter's entry in its function's docstring, from which a model learns what a tool takes."""
    if not module.analysis:
        return
    entry = re.compile(rf"(?m)^[ \t]*(?::(?:param|type) (?:\S+ )?)?\**({old})(?=[ \t]*(?:[:(]|\r?$))")
    tree, renamed = module.analysis.tree, {edit.end for edit in edits}
    for function, _ in module.analysis.names.all(cst.FunctionDef):
        is_renamed = any(tree.span(parameter.name)[1] in renamed for parameter, _ in parameters_of(function))
        if is_renamed and function.get_docstring():
            yield from (found.span(1) for found in entry.finditer(module.source, *tree.span(function.body.body[0])))
