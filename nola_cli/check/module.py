"""One file, read once: its Python for ty, its findings, and the facts that other files' rules need."""

import ast
import io
import re
import tokenize
import warnings
from functools import cached_property
from typing import Any, TypedDict

from nola_cli.check.direct_calls import with_direct_calls
from nola_cli.check.names import Names
from nola_cli.check.rules import Question, Rules
from nola_cli.check.symbols import Entry, Symbol, Symbols
from nola_core.compiler import pipeline
from nola_core.compiler.positions import PositionMap, unchanged
from nola_core.compiler.sources import decode_source
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaSyntaxError

_NOQA = r"(?i)#\s*noqa\b(?:\s*:\s*((?:[a-z]+\d+[\s,]*)*))?"
_IMPORT = r"(?m)^[ \t]*(?:from[ \t]+(\.*)([\w.]*)[ \t]+)?import[ \t]+(\([^)]*|.*)"


class Facts(TypedDict):
    """JSON, and a function of the file's bytes and name alone."""

    digest: str
    text: str  # what the mirror holds
    imports: list[tuple[str, int]]  # each name with its count of leading dots
    stars: list[tuple[str, int]]
    table: list[Entry]
    exports: dict[str, Symbol]
    offered: list[str]
    findings: list[Any]  # the fields of a Diagnostic
    questions: list[Question]


class Module:
    def __init__(self, path: str, content: bytes | str) -> None:
        self.path, self.is_pyn = path, path.endswith(".pyn")
        self.faults: list[Diagnostic] = []  # what would stop an import
        self.alias = ""
        self.names: Names | None = None
        try:
            self.source = content if isinstance(content, str) else decode_source(content, path)
        except NolaSyntaxError as error:
            self.source, self.faults = "", list(error.diagnostics)
        self.lowered = PositionMap(self.source, unchanged(self.source))
        try:
            self._read()
        except Exception as error:  # One file must not stop the others, nor the editor.
            message = f"Nola failed on this file: {type(error).__name__}: {error}"
            hint = "this is a fault in Nola; report it with the code that sets it off"
            self.faults, self.names = [Diagnostic("NOLA2021", message, path, 1, 1, hint=hint)], None

    def _read(self) -> None:
        if self.is_pyn:
            _, self.lowered, self.alias, faults = pipeline.lower(self.source, self.path, tolerant=True)
            self.faults += faults
        if self.crashed:
            return
        try:
            self.names = Names(parse(self.lowered.text))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            self.faults = self.faults or [self._not_python(error)]

    def _not_python(self, error: Exception) -> Diagnostic:
        lines, hint = self.lowered.source_lines, "correct the Python at this place"
        if not isinstance(error, SyntaxError):
            return Diagnostic("NOLA1001", f"Python cannot read this file: {error}", self.path, 1, 1, hint=hint)
        as_nola = pipeline.lower(self.source, self.path, tolerant=True)
        if as_nola.alias and not as_nola.diagnostics:
            hint = "this is Nola's syntax: rename the file so that it ends in .pyn"
        start = lines.offset(error.lineno or 1, error.offset or 1)
        end = lines.offset(error.end_lineno or error.lineno or 1, error.end_offset or 1)
        return self.finding(start, max(start, end), "NOLA1001", error.msg, hint=hint)

    @property
    def crashed(self) -> bool:
        return any(fault.code == "NOLA2021" for fault in self.faults)

    @cached_property
    def typed(self) -> PositionMap:
        """From the source to the text that ty reads."""
        return with_direct_calls(self.lowered, self.names) if self.names else self.lowered

    @cached_property
    def facts(self) -> Facts:
        names = self.names or Names(ast.Module([], []))
        symbols = Symbols(names)
        rules = Rules(self, names, symbols)
        return {
            "digest": "",
            "text": self.typed.text,
            "imports": sorted(names.imports if self.names else _likely_imports(self.source)),
            "stars": names.stars,
            "exports": symbols.exports(),
            "offered": symbols.offered(),
            "table": symbols.table,
            "findings": [*self.faults, *rules.findings],
            "questions": rules.questions,
        }

    def finding(self, start: int, end: int, code: str, message: str, **more: Any) -> Diagnostic:
        """About this span of the source."""
        lines = self.lowered.source_lines
        first, last = lines.position(start), lines.position(end)
        return Diagnostic(code, message, self.path, *first, *last, lines.line(first.line), **more)

    def echoes_fault(self, finding: Diagnostic) -> bool:
        """Around a compile error the lowered text is a guess, and so is anything found in it."""
        return any(
            fault.line <= finding.end_line and finding.line <= max(fault.line, fault.end_line) for fault in self.faults
        )

    def is_silenced(self, code: str, line: int) -> bool:
        codes = self._noqa.get(line, ())
        return code in codes or "" in codes

    @cached_property
    def _noqa(self) -> dict[int, set[str]]:
        """The codes silenced on each line. A comment covers its whole statement, as a text's lines can hold none."""
        silenced: dict[int, set[str]] = {}
        if "noqa" not in self.source.lower():
            return silenced
        codes, first = set[str](), 0
        try:
            for token in tokenize.generate_tokens(io.StringIO(self.lowered.text, None).readline):
                line = self.lowered.to_source(token.start[0], token.start[1] + 1).line
                if token.type == tokenize.COMMENT:
                    for found in re.finditer(_NOQA, token.string) if first else ():
                        codes |= {""} if found[1] is None else set(re.findall(r"\w+", found[1].upper()))
                elif token.type == tokenize.NEWLINE:
                    silenced |= dict.fromkeys(range(first, line + 1), codes) if codes else {}
                    codes, first = set(), 0
                elif token.string.strip():
                    first = first or line
        except (tokenize.TokenError, SyntaxError):
            pass
        return silenced


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def _likely_imports(source: str) -> set[tuple[str, int]]:
    """Half-typed code has no tree, yet completion in it needs its imports."""
    return {
        (f"{module}.{name}".strip("."), len(dots))
        for dots, module, names in re.findall(_IMPORT, source)
        for name in ["", *re.findall(r"[\w.]+", names)]
    }
