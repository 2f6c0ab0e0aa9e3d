"""The places that a rename changes. ty finds most of them.

It leaves out the methods that override a renamed one or that it overrides, the keys of a TypedDict, and the files that
its settings exclude. Those are found here, by asking ty about each other place where the same word stands.
"""

import re
from collections.abc import Iterator

import libcst as cst

from nola_cli.check.module import Module
from nola_cli.lsp.lowered import original_of
from nola_cli.lsp.navigation import Location, written_by_user
from nola_cli.lsp.session import Session


def renamed_by_ty(session: Session, path: str, at: int) -> set[Location]:
    """`at` is an offset into the text that ty reads."""
    # Without `prepareRename`, ty would also rename what an installed library defines.
    if not session.query("prepareRename", path, at):
        return set()
    changes = (session.query("rename", path, at, newName="renamed") or {}).get("changes", {})
    return set(written_by_user(session, ((uri, edit["range"]) for uri in changes for edit in changes[uri])))


def files_to_search(session: Session, places: set[Location], name: str) -> list[str]:
    """Those that may refer to the name. Call this while the whole project is loaded."""
    workspace, paths = session.workspace, {place.path for place in places}
    if any(_may_be_public(workspace.module(path), name) for path in paths):
        word = re.compile(rf"\b{name}\b")
        paths |= {path for path, facts in workspace.facts.items() if word.search(facts["text"])}
    return sorted(paths)


def with_those_ty_misses(session: Session, places: set[Location], name: str, paths: list[str]) -> set[Location]:
    """`paths` must be open in the session."""
    places = set(places)
    families = [  # each member of a class, with those that override it
        family
        for path, at, place in _words(session, paths, rf"(?m)^[ \t]+(?:async )?(?:def )?({name})[ \t]*[(\[:=]")
        if place in (family := {each for each in _locations(session, "implementation", path, at) if each.path in paths})
    ]
    while related := [family for family in families if family & places and family - places]:
        for member in set.union(*related) - places:
            at = session.workspace.module(member.path).typed.lowered_offset(member.start) or 0
            places |= {member, *renamed_by_ty(session, member.path, at)}
    untouched = sorted(set(paths) - {place.path for place in places})
    others = [*_words(session, paths, rf"""["']({name})["']"""), *_words(session, untouched, rf"\b({name})\b")]
    return places | {place for path, at, place in others if _locations(session, "definition", path, at) & places}


def _may_be_public(module: Module, name: str) -> bool:
    if not module.analysis:
        return True
    names = module.analysis.names
    classes = [scope for node, scope in names.inside.items() if isinstance(node, cst.ClassDef)]
    return any(name in scope.bound for scope in (names.top, *classes)) or f".{name}" in module.typed.text


def _words(session: Session, paths: list[str], pattern: str) -> Iterator[tuple[str, int, Location]]:
    """Each match of the pattern's group: its file, its offset in ty's text, and its place in the source."""
    for path in paths:
        typed = session.workspace.module(path).typed
        for found in re.finditer(pattern, typed.text):
            if span := original_of(typed, *found.span(1)):
                yield path, found.start(1), Location(path, typed.source_lines, *span)


def _locations(session: Session, feature: str, path: str, at: int) -> set[Location]:
    return set(
        written_by_user(session, ((each["uri"], each["range"]) for each in session.query(feature, path, at) or ()))
    )
