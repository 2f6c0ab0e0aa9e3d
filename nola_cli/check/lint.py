"""ruff's lint rules for `.pyn` files, under the settings that a `.py` file in the same place would have.

ruff runs in a temporary copy of the folders, where each `.pyn` is a `.py` (lint_text.py). Empty files stand for the
packages around it and the modules that it imports, as ruff looks for those to tell the project's imports from others.
"""

import json
import os
import re
import tempfile
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple

from nola_cli.check.comments import comments_and_docstrings
from nola_cli.check.findings import Edit, Finding, Fix
from nola_cli.check.lint_settings import LintSettings
from nola_cli.check.lint_text import OPAQUE
from nola_cli.check.module import Module
from nola_cli.check.workspace import SOURCES, Workspace
from nola_cli.files import file_error
from nola_cli.fmt.ruff import Style, Styles, run_ruff
from nola_core.compiler.nodes import Phrase, Span, Value

Severity = Literal["error", "warning"]
# Rules about layout. Inside a Nola form that is `nola fmt`'s business, and ruff has not seen the real one.
_LAYOUT = re.compile(r"E[12]\d\d|E502|W[12]\d\d|COM\d+|UP034")
_REORDERS_TOOLS = "RUF022"  # It sorts `__all__`, which lists a module's tools for the model.


class Linted(NamedTuple):
    """ruff's report on one file, as its JSON has it."""

    entries: list[Any]
    severity: Severity


def run_lint(workspace: Workspace, paths: Iterable[str]) -> dict[str, Linted]:
    """A file with no findings has no entry. This only reads the workspace, so it may run on another thread."""
    styles, by_style = Styles(), defaultdict[Style, list[str]](list)
    for path in paths:
        if workspace.facts[path]["lint_text"] is not None:
            by_style[styles.of(Path(path))].append(path)
    reports: dict[str, Linted] = {}
    for style, some in by_style.items():
        with tempfile.TemporaryDirectory(prefix="nola-") as scratch:
            reports |= _run_in(os.path.realpath(scratch), workspace, some, LintSettings(style, workspace.settings.root))
    return reports


def _run_in(scratch: str, workspace: Workspace, paths: list[str], settings: LintSettings) -> dict[str, Linted]:
    def moved(path: str) -> str:
        return scratch + os.path.splitdrive(path)[1].removesuffix("n" if path.endswith(".pyn") else "")

    files = dict.fromkeys(map(moved, _stand_ins(workspace, paths, settings.source_folders)), "")
    files |= {moved(path): workspace.facts[path]["lint_text"] or "" for path in paths}
    originals, root = {moved(path): path for path in paths}, moved(str(settings.root))
    try:
        for folder in {root, *map(os.path.dirname, files)}:
            os.makedirs(folder, exist_ok=True)
        for name, text in files.items():
            if not name.endswith(os.sep):
                is_executable = name in originals and os.access(originals[name], os.X_OK)
                with open(os.open(name, os.O_WRONLY | os.O_CREAT, 0o700 if is_executable else 0o600), "wb") as file:
                    file.write(text.encode())
        Path(scratch, "files").write_text("\n".join(originals), encoding="utf-8", errors="surrogateescape")
    except OSError as error:
        raise file_error("write", error.filename or scratch, error) from None
    options = ["--output-format=json", "--exit-zero", "--no-fix", "--no-fix-only", "--no-cache", "--force-exclude"]
    said = run_ruff("check", *options, *settings.options, f"@{os.path.join(scratch, 'files')}", cwd=Path(root))
    reports: dict[str, Linted] = {}
    for entry in json.loads(said or "[]"):
        if entry["code"] not in (None, "invalid-syntax"):  # ty reports syntax that the project's Python lacks
            path = originals[os.fsdecode(entry["filename"].encode())]
            entry["message"] = entry["message"].replace(scratch, "")
            reports.setdefault(path, Linted([], "error" if settings.selects_rules else "warning")).entries.append(entry)
    return reports


def _stand_ins(workspace: Workspace, paths: list[str], source_folders: list[str]) -> set[str]:
    """The files, and with a final separator the folders, that ruff may look for."""
    folders = {str(above) for folder in set(map(os.path.dirname, paths)) for above in Path(folder, "_").parents}
    stems = {os.path.join(folder, "__init__") for folder in folders}
    for name in {name for path in paths for name, level in workspace.facts[path]["imports"] if not level}:
        parts = name.split(".")
        for base in source_folders:
            if any(workspace.exists(os.path.join(base, parts[0] + suffix)) for suffix in ("", *SOURCES)):
                stems |= {os.path.join(base, *parts[: count + 1]) for count in range(len(parts))}
    found = {stem + os.sep for stem in stems if workspace.exists(stem) and os.path.isdir(stem)}
    return found | {f"{stem}.py" for stem in stems if any(workspace.exists(stem + suffix) for suffix in SOURCES)}


def lint_findings(linted: Linted, module: Module) -> list[Finding]:
    """At the user's own positions, and without what is only about the text that ruff was given."""
    reader = _RuffReport(module)
    return [finding for entry in linted.entries if (finding := reader.finding(entry, linted.severity))]


class _Spans:
    def __init__(self, spans: Iterable[Span]) -> None:
        self._spans = sorted(spans)
        self._reach = list(accumulate((end for _, end in self._spans), max))

    def overlapping(self, start: int, end: int) -> list[Span]:
        near = self._spans[bisect_right(self._reach, start) : bisect_left(self._spans, (end,))]
        return [span for span in near if start < span[1]]


class _RuffReport:
    def __init__(self, module: Module) -> None:
        self._module, self._made = module, module.linted

    def finding(self, entry: Any, severity: Severity) -> Finding | None:
        code, message, made = entry["code"], entry["message"], self._made
        start, end = self._offsets(entry)
        span = made.source_span(start, end)
        if code in ("E501", "W505") and self._module.scan.nodes:
            return self._long_line(entry, severity)
        is_about_file = start == end == 0
        is_context_parameter = code.startswith("ARG") and self._is_ours(start - 1, start)
        if (self._is_ours(start, start + 1) and not is_about_file) or is_context_parameter:
            return None
        is_layout_of_phrase = _LAYOUT.fullmatch(code) and self._phrases.overlapping(span[0], span[0] + 1)
        if is_layout_of_phrase or self._quotes_ours(message):
            return None
        fix = entry["fix"] and self._fix(code, entry["fix"])
        hint = (entry["fix"] or {}).get("message") or f"`ruff rule {code}` says more"
        found = self._module.diagnostic(span[0], max(span), code, message, hint=hint, severity=severity)
        return Finding(found, (fix,) if fix else ())

    def _long_line(self, entry: Any, severity: Severity) -> Finding | None:
        """ruff may have measured a longer line than the user's."""
        row, lines = entry["location"]["row"], self._module.lines
        line, (measured, limit) = lines.line(row), map(int, re.findall(r"\d+", entry["message"]))
        width = measured - (len(self._made.text_lines.line(row)) - len(line))
        if width <= limit:
            return None
        end = lines.offset(row, len(line) + 1)
        message, hint = (
            entry["message"].replace(str(measured), str(width), 1),
            "run `nola fmt`; it leaves texts, strings and comments for you to split",
        )
        start = max(end - (width - limit), lines.offset(row, 1))
        return Finding(self._module.diagnostic(start, end, entry["code"], message, hint=hint, severity=severity))

    def _fix(self, code: str, fix: Any) -> Fix | None:
        edits = []
        for edit in fix["edits"]:
            start, end = self._offsets(edit)
            if self._is_ours(start, end) or self._quotes_ours(edit["content"]):
                return None
            first = self._made.source_offset(start)
            edits.append(Edit(first, first + end - start, edit["content"]))
            if self._made.source[first : first + end - start] != self._made.text[start:end]:
                return None
        if fix["applicability"] not in ("safe", "unsafe"):
            return None
        is_safe = fix["applicability"] == "safe" and code != _REORDERS_TOOLS and self._keeps_words(edits)
        return Fix(fix["message"] or f"Fix {code}", tuple(edits), is_safe)

    def _keeps_words(self, edits: list[Edit]) -> bool:
        """A fix must keep comments. It must also keep docstrings and the spelling of values, which the model reads."""
        written = "".join(edit.text for edit in edits)
        touched = [span for edit in edits for span in self._kept.overlapping(edit.start, edit.end)]
        return all(self._made.source[start:end] in written for start, end in touched)

    @cached_property
    def _phrases(self) -> _Spans:
        return _Spans((node.start, node.end) for node in self._module.scan.nodes if isinstance(node, Phrase))

    @cached_property
    def _kept(self) -> _Spans:
        parts = [part for node in self._module.scan.nodes if isinstance(node, Phrase) for part in node.parts]
        return _Spans(comments_and_docstrings(self._made) + [(p.start, p.end) for p in parts if isinstance(p, Value)])

    def _offsets(self, item: Any) -> Span:
        start, end = item["location"], item["end_location"]
        lines = self._made.text_lines
        return lines.offset(start["row"], start["column"]), lines.offset(end["row"], end["column"])

    def _quotes_ours(self, text: str) -> bool:
        return OPAQUE in text and bool(self._module.scan.nodes)

    def _is_ours(self, start: int, end: int) -> bool:
        """Does this stretch of ruff's text hold anything that the user did not write?"""
        starts = self._made.starts
        first = bisect_right(starts, start) - 1
        return not all(segment[3] for segment in self._made.segments[first : max(bisect_left(starts, end), first + 1)])
