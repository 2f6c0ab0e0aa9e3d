"""`nola check`, apart from its options."""

from nola_cli.check import check
from nola_cli.check.formats import FORMATS
from nola_cli.output import note


def run(*paths: str, format: str = "text") -> int:
    report = check(list(paths) or ["."])
    if not report.files:
        note("There is no .pyn, .py or .replay.jsonl file to check here.")
    FORMATS[format](report)
    return int(any(finding.severity == "error" for finding in report.findings))
