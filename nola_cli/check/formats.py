"""Findings as text for a person, as JSON, and as GitHub's annotations."""

import json
import os
import sys
from collections.abc import Callable

from nola_cli.check.project import CheckReport
from nola_cli.output import count, paint, print_diagnostic, short_path
from nola_core.diagnostic import printable


def as_text(report: CheckReport) -> None:
    for finding in report.diagnostics:
        print_diagnostic(finding, sys.stdout)
        print()
    errors = sum(finding.severity == "error" for finding in report.diagnostics)
    counts = [(errors, "error"), (len(report.diagnostics) - errors, "warning")]
    found = " and ".join(count(number, noun) for number, noun in counts if number)
    if found:
        print(paint(f"Found {found} in {count(report.files, 'file')}.", "red" if errors else "yellow"))
        if fixable := sum(any(fix.is_safe for fix in finding.fixes) for finding in report.findings):
            print(f"`nola check --fix` corrects {fixable:,} of them.")
    else:
        print(paint(f"No problems in {count(report.files, 'file')}.", "green"))


def as_json(report: CheckReport) -> None:
    entries = [
        {
            "path": short_path(finding.path).replace(os.sep, "/"),
            "line": finding.line or 1,
            "column": finding.column or 1,
            "code": finding.code,
            "severity": finding.severity,
            "message": finding.message,
        }
        for finding in report.diagnostics
    ]
    print(json.dumps(entries, indent=2))


def as_github(report: CheckReport) -> None:
    # GitHub reads a path from the top of the repository, wherever the step runs.
    top = os.path.join(os.environ.get("GITHUB_WORKSPACE") or os.getcwd(), "")
    for finding in report.diagnostics:
        line = finding.line or 1
        fields = {"title": finding.code, "file": finding.path.removeprefix(top).replace(os.sep, "/"), "line": line}
        if finding.end_line > line:  # It takes columns only within one line.
            fields["endLine"] = finding.end_line
        elif finding.column:
            fields |= {"col": finding.column, "endColumn": max(finding.end_column, finding.column)}
        listed = ",".join(f"{name}={_escaped(str(value), ':,')}" for name, value in fields.items())
        shown = finding._replace(path=short_path(finding.path), source_line="")
        print(f"::{finding.severity} {listed}::{_escaped(shown.render())}")


def _escaped(text: str, more: str = "") -> str:
    return printable(text.translate({ord(char): f"%{ord(char):02X}" for char in "%\r\n" + more}))


FORMATS: dict[str, Callable[[CheckReport], None]] = {"text": as_text, "json": as_json, "github": as_github}
