"""What the commands print. Colour goes to a terminal only, and never carries meaning of its own."""

import os
import re
import sys
from typing import Literal, TextIO

from nola_core.diagnostic import Diagnostic, printable
from nola_core.errors import NolaError, NolaSyntaxError

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]
_CODES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "1;33", "cyan": "36"}


def wants_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" or not stream.isatty():
        return False
    # The old Windows console prints escape codes as they are. Its successors set one of these.
    return os.name != "nt" or any(name in os.environ for name in ("WT_SESSION", "TERM_PROGRAM", "TERM"))


def paint(text: str, style: Style, stream: TextIO | None = None) -> str:
    """`text` in a style, if `stream` (standard output by default) can show it."""
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if wants_colour(stream or sys.stdout) else text


def note(text: str) -> None:
    """Say something of our own on standard error, where it stays out of a program's output."""
    print(paint(printable(text), "dim", sys.stderr), file=sys.stderr, flush=True)


def print_diagnostic(diagnostic: Diagnostic, stream: TextIO | None = None) -> None:
    """Print a finding, to standard error by default. A path under the working directory is shown relative to it."""
    stream = stream or sys.stderr
    text = diagnostic._replace(path=short_path(diagnostic.path)).render()
    if wants_colour(stream):
        tone: Style = "red" if diagnostic.severity == "error" else "yellow"
        verdict = f"{diagnostic.severity} {diagnostic.code}"
        text = text.replace(verdict, paint(verdict, tone, stream), 1)
        text = re.sub(r"(?m)^( +\| +)(\^.*)", lambda found: found[1] + paint(found[2], tone, stream), text, count=1)
        text = text.replace("\nhelp:", "\n" + paint("help:", "cyan", stream), 1)
    print(text, file=stream)


def print_error(error: NolaError) -> None:
    for index, diagnostic in enumerate(error.diagnostics if isinstance(error, NolaSyntaxError) else [error.diagnostic]):
        if index:
            print(file=sys.stderr)
        print_diagnostic(diagnostic)


def print_diff(path: str | os.PathLike[str], before: bytes, after: bytes) -> None:
    """How a source would change."""
    from difflib import unified_diff
    from io import StringIO

    from nola_core.compiler.sources import decode_source

    old, new = (StringIO(decode_source(content), newline=None).readlines() for content in (before, after))
    for line in unified_diff(old, new, short_path(path), short_path(path)):
        text = printable(line.removesuffix("\n"))
        print(paint(text, "green") if text[0] == "+" else paint(text, "red") if text[0] == "-" else text)
        if not line.endswith("\n"):
            print("\\ No newline at end of file")


def short_path(path: str | os.PathLike[str]) -> str:
    return os.fspath(path).removeprefix(os.path.join(os.getcwd(), ""))


def count(number: int, noun: str, plural: str = "") -> str:
    """Such as "1 file" or "2,000 files"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
