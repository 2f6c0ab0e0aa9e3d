"""The command itself, apart from its options. It needs no Typer, whose start-up is a third of a warm check."""

from nola_cli.check import check
from nola_cli.check.formats import FORMATS
from nola_cli.output import note


def run_check(paths: list[str], format: str = "text") -> int:
    report = check(paths or ["."])
    if not report.files:
        note("There is no .pyn, .py or .replay.jsonl file to check here.")
    FORMATS[format](report)
    return int(any(finding.severity == "error" for finding in report.findings))
