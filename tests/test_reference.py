"""The list of error codes and the command reference say what the code does. NOLA_TEST_UPDATE=1 rewrites the latter."""

import os
import re
from pathlib import Path

from nola_cli.app import COMMANDS, invoke

ROOT = Path(__file__).parent.parent


def test_every_code_is_listed_and_every_listed_code_exists():
    raised = set()
    for path in ROOT.glob("nola_*/**/*.py"):
        source = path.read_text("utf-8")
        raised.update(re.findall(r'"NOLA(\d{4})"', source))
        if "compiler" in path.parts:
            raised.update(re.findall(r"(?<=[(,\s])([12]0[0-2]\d),", source))
    listed = re.findall(r"^\| NOLA(\d{4}) ", (ROOT / "docs/errors.md").read_text("utf-8"), re.M)
    assert listed == sorted(raised)


def help_pages(name, capsys):
    """The command, and then each of its subcommands."""
    assert invoke([name, "--help"]) == 0
    usage, _, subcommands = capsys.readouterr().out.partition("\nCommands:\n")
    prefix = [name, "STORE"] if "STORE" in usage else [name]
    return [[name], *([*prefix, each] for each in re.findall(r"(?m)^  (\w+)", subcommands))]


def test_the_command_reference_is_the_help(capsys):
    os.environ["COLUMNS"] = "100"
    expected = ""
    for name in COMMANDS:
        for words in help_pages(name, capsys):
            assert invoke([*words, "--help"]) == 0
            expected += f"\n### nola {' '.join(words)}\n\n```text\n{capsys.readouterr().out}```\n"
    page = ROOT / "docs/commands.md"
    before, heading, reference = page.read_text("utf-8").partition("## Reference\n")
    if os.environ.get("NOLA_TEST_UPDATE"):
        page.write_text(before + heading + expected, encoding="utf-8")
    # Typer's releases differ in how they write usage lines and arguments, so compare the commands and their options.
    listed = re.compile(r"^### .*|^  (?:-\w, )?--[\w-]+", re.M)
    assert listed.findall(reference) == listed.findall(expected)
