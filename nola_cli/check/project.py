"""Check files: sort them into projects, run the rules, ruff and ty on each, and merge what those find."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from nola_cli.build.backends import missing_build_hook
from nola_cli.check.findings import Finding, in_order
from nola_cli.check.links import Links
from nola_cli.check.lint import Linted, lint_findings, run_lint
from nola_cli.check.messages import translate
from nola_cli.check.mirror import Mirror
from nola_cli.check.settings import Settings, project_root, read_toml
from nola_cli.check.store import open_store
from nola_cli.check.ty import SETTINGS, run_ty
from nola_cli.check.workspace import SOURCES, Workspace, is_generated_stub
from nola_cli.project import walk
from nola_core.diagnostic import Diagnostic

LEDGERS = ".replay.jsonl"
_PYPROJECT = "pyproject.toml"
# ruff's names for an undefined name and an unused parameter, which ty and Nola's rules report too.
_ALSO_FOUND_BY_OTHERS = ("F821", "ARG001", "ARG002", "ARG003", "ARG004")
_UNUSED_NOQA = "RUF100"


class CheckReport(NamedTuple):
    findings: list[Finding]
    files: int

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return [finding.diagnostic for finding in self.findings]


class Selection:
    """The files under the paths of a command line."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]]) -> None:
        self.named = [os.path.abspath(path) for path in paths]
        files = [str(path) for path in walk(self.named)]
        self.ledgers = [path for path in files if path.endswith(LEDGERS)]
        self.projects: dict[Path, list[str]] = defaultdict(list)
        folders = [Path(path) for path in self.named if os.path.isdir(path)]
        root_at = cache(lambda folder: project_root(folder, folders))
        for path in files:
            if path.endswith(SOURCES) and not is_generated_stub(path):
                self.projects[root_at(os.path.dirname(path))].append(path)


def check(paths: Sequence[str | os.PathLike[str]]) -> CheckReport:
    selection, findings = Selection(paths), list[Finding]()
    for ledger in selection.ledgers:
        from nola_providers.ledger.reading import diagnose

        findings += map(Finding, diagnose(ledger))
    for root, sources in selection.projects.items():
        findings += _check_project(root, sources, selection.named)
    return CheckReport(in_order(findings), len(selection.ledgers) + sum(map(len, selection.projects.values())))


def _check_project(root: Path, sources: list[str], named: list[str]) -> list[Finding]:
    settings = Settings(root)
    with open_store(root) as store, ThreadPoolExecutor(2) as pool:
        workspace = Workspace(settings, store.facts)
        workspace.load(sources)
        mirror = Mirror(store.folder / "mirror", settings)
        mirror.update(workspace)
        # ty and ruff are other processes, so they work while the trees are read.
        typing = pool.submit(run_ty, mirror, mirror.selection(named, sources))
        linting = pool.submit(run_lint, workspace, sources)
        links = Links(workspace)
        own = {path: links.findings(path) for path in sources}
        store.save(workspace.known)
        complaints, linted = typing.result(), linting.result()

    hint = "correct your ty settings"
    findings = [
        Finding(Diagnostic(about.rule, about.message, str(settings.file), hint=hint, severity="warning"))
        for about in complaints.get(SETTINGS, ())
    ]
    if any(path.endswith(".pyn") for path in sources) and (lost := missing_build_hook(read_toml(root / _PYPROJECT))):
        findings.append(
            Finding(Diagnostic("NOLA2035", lost[0], str(root / _PYPROJECT), hint=lost[1], severity="warning"))
        )
    for path in sources:
        types = translate(complaints[path], workspace.module(path), mirror) if path in complaints else []
        findings += merged(workspace, path, own[path], linted.get(path), types)
    return findings


def merged(
    workspace: Workspace, path: str, own: list[Finding], linted: Linted | None, types: Iterable[Diagnostic] = ()
) -> list[Finding]:
    """One file's findings, from those of `Links.findings`, `run_lint` and `translate`. No mistake is listed twice."""
    facts = workspace.facts[path]
    faults = list(map(Finding.from_json, facts["faults"]))
    findings, silencing = list(map(Finding, types)), set[int]()
    for finding in [*own, *_hidden_by_python(workspace, path)]:
        covering = [
            range(first, last + 1) for first, last, codes in facts["noqa"] if _covers(first, last, codes, finding)
        ]
        silencing.update(*covering)
        findings += [] if covering else [finding]
    places = {(found.line, found.column) for found, _ in findings if found.severity == "error"}
    for finding in lint_findings(linted, workspace.module(path)) if linted else ():
        found = finding.diagnostic
        is_repeat = found.code in _ALSO_FOUND_BY_OTHERS and (found.line, found.column) in places
        if not is_repeat and not (found.code == _UNUSED_NOQA and found.line in silencing):
            findings.append(finding)
    return in_order(faults + [finding for finding in findings if not _echoes(finding.diagnostic, faults)])


def _covers(first: int, last: int, codes: list[str], finding: Finding) -> bool:
    """Does the noqa on these lines silence it? One with no column is about the whole file, and must be named."""
    found = finding.diagnostic
    if not found.column:
        return found.code in codes
    return first <= found.line <= last and (found.code in codes or "" in codes)


def _echoes(found: Diagnostic, faults: list[Finding]) -> bool:
    """Around a compile error, what the code means is a guess, and so is anything found in it."""
    return any(fault.line <= found.end_line and found.line <= max(fault.line, fault.end_line) for fault, _ in faults)


def _hidden_by_python(workspace: Workspace, path: str) -> list[Finding]:
    stem = path.removesuffix(".pyn")
    if stem == path or not workspace.exists(f"{stem}.py"):
        return []
    name = os.path.basename(stem)
    message = f"{name}.py stands beside this file, and an import of `{name}` finds that one"
    return [Finding(Diagnostic("NOLA2034", message, path, 1, hint=f"delete or rename {name}.py, or this file"))]
