"""`nola check`: what is wrong in a project, found without running it. The language server uses the same parts.

    file ─ module (lowering, names, rules) ─ facts ─┬─ links: the rules that look into other files
                                                    └─ mirror ─ ty ─ messages: back to the user's own source

The rules read the lowered Python, so one rule serves a `.pyn` form and its plain twin. Facts depend on one file's bytes
alone, and are all that is cached: whatever depends on two files, ty included, is worked out again on every run.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from nola_cli.check.links import Links
from nola_cli.check.messages import translate
from nola_cli.check.mirror import Mirror
from nola_cli.check.settings import Settings, project_root
from nola_cli.check.store import open_store
from nola_cli.check.ty import SETTINGS, run_ty
from nola_cli.check.workspace import SOURCES, Workspace
from nola_cli.project import walk
from nola_core.diagnostic import Diagnostic
from nola_providers.ledger.reading import diagnose

LEDGERS = ".replay.jsonl"


class Report(NamedTuple):
    findings: list[Diagnostic]
    files: int


def check(paths: Sequence[str | os.PathLike[str]]) -> Report:
    named = [os.path.abspath(path) for path in paths]
    files = [str(path) for path in walk(named)]
    ledgers = [path for path in files if path.endswith(LEDGERS)]
    projects: dict[Path, list[str]] = defaultdict(list)
    folders = [Path(path) for path in named if os.path.isdir(path)]
    root_at = cache(lambda folder: project_root(folder, folders))
    for path in files:
        if path.endswith(SOURCES):
            projects[root_at(os.path.dirname(path))].append(path)

    findings = [finding for ledger in ledgers for finding in diagnose(ledger)]
    for root, sources in projects.items():
        findings += _check_project(root, sources, named)
    return Report(in_order(findings), len(ledgers) + sum(map(len, projects.values())))


def in_order(findings: list[Diagnostic]) -> list[Diagnostic]:
    return sorted(set(findings), key=lambda found: (found.path, found.line, found.column, found.code, found.message))


def _check_project(root: Path, sources: list[str], named: list[str]) -> list[Diagnostic]:
    settings = Settings(root)
    with open_store(root) as store:
        workspace = Workspace(settings, store.facts)
        workspace.load(sources)
        mirror = Mirror(store.folder / "mirror", settings)
        mirror.update(workspace)
        store.save(workspace.known)
        complaints = run_ty(mirror, mirror.selection(named, sources))

    links = Links(workspace)
    findings = [
        Diagnostic(about.rule, about.message, str(settings.file), hint="correct your ty settings", severity="warning")
        for about in complaints.get(SETTINGS, ())
    ]
    for path in sources:
        findings += links.findings(path)
        if about := complaints.get(path):
            findings += translate(about, workspace.module(path), mirror)
    return findings
