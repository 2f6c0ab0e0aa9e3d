"""`nola check --fix`: apply the safe fixes, in memory and round after round, until none is left.

One fix may uncover another, as removing a name may leave its import unused. A file is written only at the end, in one
step, so a run that is killed leaves each file either as it was or fully fixed.
"""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nola_cli.check.findings import Edit, Finding, Fix, edited
from nola_cli.check.links import Links
from nola_cli.check.lint import run_lint
from nola_cli.check.module import Facts, Module
from nola_cli.check.project import Selection, merged
from nola_cli.check.settings import Settings
from nola_cli.check.store import open_store
from nola_cli.check.workspace import Workspace
from nola_cli.tree import parse
from nola_core.compiler.sources import source_encoding
from nola_core.errors import NolaError

_MAX_ROUNDS = 100  # as ruff has it


class Fixed(NamedTuple):
    path: Path
    before: bytes
    after: bytes
    fixes: int


def fixed_files(selection: Selection) -> Iterator[Fixed | NolaError]:
    """Each file that has something to fix: with its new content, or the reason why it must stay as it is."""
    for root, sources in selection.projects.items():
        # A link may lead out of the project, so it is written through only if it was named.
        writable = [path for path in sources if path in selection.named or not os.path.islink(path)]
        with open_store(root) as store:
            results = _Fixer(Settings(root), store.facts).fix(writable)
            store.save(store.facts)
        yield from results


class _Fixer:
    def __init__(self, settings: Settings, known: dict[str, Facts]) -> None:
        self._settings, self._known = settings, known
        self._results: dict[str, Fixed | NolaError] = {}

    def fix(self, sources: list[str]) -> list[Fixed | NolaError]:
        due, rounds = sources, Counter[str]()
        # The last round is over all files, as one that now compiles may show a mistake in another.
        while (changed := self._round(due)) or due is not sources:
            rounds.update(changed)
            self._results |= {path: _unsettled(path) for path in changed if rounds[path] > _MAX_ROUNDS}
            due = changed or sources
        return list(self._results.values())

    def _round(self, paths: list[str]) -> list[str]:
        """Apply the fixes that do not get in each other's way, and say which files changed."""
        paths = [path for path in paths if not isinstance(self._results.get(path), NolaError)]
        workspace = Workspace(self._settings, self._known)
        workspace.contents |= {path: each.after for path, each in self._results.items() if isinstance(each, Fixed)}
        workspace.load(paths)
        links, linted, changed = Links(workspace), run_lint(workspace, paths), []
        for path in paths:
            # Until a file compiles, only its compile errors are fixed.
            faults = list(map(Finding.from_json, workspace.facts[path]["faults"]))
            fixes = _safe_fixes(faults or merged(workspace, path, links.findings(path), linted.get(path)))
            try:
                if fixes and self._apply(workspace.module(path), workspace.contents[path], fixes):
                    changed.append(path)
            except NolaError as refusal:
                self._results[path] = refusal
        return changed

    def _apply(self, module: Module, content: bytes, fixes: list[Fix]) -> bool:
        # Two fixes may each be right and together leave, say, an empty block. Then they go in one at a time.
        for chosen in (_apart(fixes), *([fix] for fix in fixes)):
            result = Module(module.path, edited(module.source, {edit for fix in chosen for edit in fix.edits}))
            is_broken = result.faults and (not module.faults or not result.analysis)
            if result.source == module.source or is_broken:
                continue
            # A file with a compile error may have no tree before its fix.
            checked = result if module.faults else module
            parse(checked.source, checked.path, checked.scan).verify()
            earlier = self._results.get(module.path)
            before, count = (earlier.before, earlier.fixes) if isinstance(earlier, Fixed) else (content, 0)
            after = _encoded(result, like=content)
            self._results[module.path] = Fixed(Path(module.path), before, after, count + len(chosen))
            return True
        return False


def _safe_fixes(findings: list[Finding]) -> list[Fix]:
    return [fix for finding in findings for fix in finding.fixes if fix.is_safe]


def _apart(fixes: list[Fix]) -> list[Fix]:
    """The fixes that touch no earlier one. Two may share an edit, such as one that adds an import."""
    chosen: list[Fix] = []
    taken, position = set[Edit](), -1
    for fix in sorted(fixes, key=lambda fix: min(fix.edits)):
        new = [edit for edit in fix.edits if edit not in taken]
        if not new or min(new).start > position:
            chosen.append(fix)
            taken.update(new)
            position = max([position, *(edit.end for edit in new)])
    return chosen


def _encoded(module: Module, like: bytes) -> bytes:
    encoding = source_encoding(like)
    content = module.source.encode(encoding, "replace")
    if like.decode(encoding).encode(encoding) != like or content.decode(encoding) != module.source:
        message = f"this file would not come back byte for byte in its encoding, {encoding}"
        raise NolaError("NOLA2030", message, hint="save it as UTF-8", path=module.path)
    return content


def _unsettled(path: str) -> NolaError:
    hint = "this is a fault in Nola or in ruff: please report it, with the file"
    return NolaError("NOLA2021", "this file is left as it is, since its fixes do not settle", path=path, hint=hint)
