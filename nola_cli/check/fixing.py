"""`nola check --fix`: apply the safe fixes, in memory and round after round, until none is left.

One fix may uncover another, as removing a name may leave its import unused. A file is written only at the end, in one
step, so a run that is killed leaves each file either as it was or fully fixed.
"""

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
        with open_store(root) as store:
            results = _Fixer(Settings(root), store.facts).fix(sources)
            store.save(store.facts)
        yield from results


class _Fixer:
    def __init__(self, settings: Settings, known: dict[str, Facts]) -> None:
        self._settings, self._known = settings, known
        self._before: dict[str, bytes] = {}
        self._texts: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        self._refusals: dict[str, NolaError] = {}

    def fix(self, sources: list[str]) -> list[Fixed | NolaError]:
        due = sources
        for _ in range(_MAX_ROUNDS):
            # A file that was corrected may now have a tree, which tells other files what it holds.
            if not (changed := self._round(due)) and due is sources:
                break
            due = changed or sources
        else:
            for path in changed:
                self._refuse(path, _fault(path, "its fixes do not settle"))
        results: list[Fixed | NolaError] = [*self._refusals.values()]
        for path, text in self._texts.items():
            before = self._before[path]
            results.append(Fixed(Path(path), before, text.encode(source_encoding(before)), self._counts[path]))
        return results

    def _round(self, paths: list[str]) -> list[str]:
        """Apply the fixes that do not get in each other's way, and say which files changed."""
        paths = [path for path in paths if path not in self._refusals]
        buffers = {path: Module(path, text) for path, text in self._texts.items()}
        workspace = Workspace(self._settings, self._known, buffers)
        workspace.load(paths)
        links, linted, changed = Links(workspace), run_lint(workspace, paths), []
        for path in paths:
            # Until a file compiles, only its compile errors are fixed.
            faults = list(map(Finding.from_json, workspace.facts[path]["faults"]))
            if fixes := _safe_fixes(faults or merged(workspace, path, links.findings(path), linted.get(path))):
                try:
                    changed += [path] * self._apply(workspace, path, fixes)
                except NolaError as refusal:
                    self._refuse(path, refusal)
        return changed

    def _apply(self, workspace: Workspace, path: str, fixes: list[Fix]) -> bool:
        module = workspace.module(path)
        if path not in self._before:
            self._before[path] = workspace.content(path)
        for chosen in (_apart(fixes), *([fix] for fix in fixes)):
            result = Module(path, edited(module.source, {edit for fix in chosen for edit in fix.edits}))
            # Two fixes may each be right and still leave, say, an empty block. Then they go in one at a time.
            if result.source != module.source and (len(result.faults) < len(module.faults) or not result.faults):
                _must_be_writable(result if module.faults else module, result.source, self._before[path])
                self._texts[path], self._counts[path] = result.source, self._counts.get(path, 0) + len(chosen)
                return True
        return False

    def _refuse(self, path: str, refusal: NolaError) -> None:
        self._texts.pop(path, None)
        self._refusals[path] = refusal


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


def _must_be_writable(module: Module, text: str, content: bytes) -> None:
    """Raise unless the file's tree and its encoding both give it back unchanged."""
    from nola_cli.tree import parse

    if not module.faults:
        parse(module.source, module.path, module.scan).verify()
    encoding = source_encoding(content)
    if (
        content.decode(encoding).encode(encoding) != content
        or text.encode(encoding, "replace").decode(encoding) != text
    ):
        message = f"this file would not come back byte for byte in its encoding, {encoding}"
        raise NolaError("NOLA2030", message, hint="save it as UTF-8", path=module.path)


def _fault(path: str, reason: str) -> NolaError:
    hint = "this is a fault in Nola or in ruff: please report it, with the file"
    return NolaError("NOLA2021", f"this file is left as it is, since {reason}", path=path, hint=hint)
