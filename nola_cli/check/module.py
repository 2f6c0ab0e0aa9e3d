"""One file, and each thing that the checker makes of it. Nothing is worked out before it is needed."""

import ast
import re
import warnings
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NotRequired, TypedDict

from nola_cli.check.comments import Noqa, noqa_comments
from nola_cli.check.direct_calls import call_intents_in, with_direct_calls
from nola_cli.check.findings import Edit, Finding, Fix, diagnostic_at
from nola_cli.check.lint_text import lint_text
from nola_core.compiler import pipeline
from nola_core.compiler.nodes import Scan
from nola_core.compiler.positions import Lines, PositionMap, unchanged
from nola_core.compiler.scanner import scan
from nola_core.compiler.scanner.texts import hole_for, unfilled_fields
from nola_core.compiler.sources import decode_source
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaError, NolaSyntaxError

if TYPE_CHECKING:
    from nola_cli.check.analysis import Analysis

# It also matches in strings and comments, which at worst makes the checker read a file that it does not need.
_GAP = r"(?:[ \t]|\\\r?\n)*+"
_IMPORT = re.compile(
    rf"(?:\bfrom{_GAP}([. ]*+)((?!import\b)[\w.]++)?{_GAP})?\bimport\b{_GAP}"
    r"(\((?:#.*+|[^()#])*+|(?:\\\r?\n|[\w \t.,])*+)"
)
# After `message = ...` on a context parameter, the author may want the model to see either value.
_TWO_READINGS = ("NOLA2028",)
_NO_FORMS = Scan([], [], [], 0, 0, False)


class TreeFacts(TypedDict):
    """What the rules found in a file's tree, and what other files' rules need to know of it."""

    stars: list[tuple[str, int]]
    table: list[list[Any]]
    exports: dict[str, int | None]
    offered: list[str]
    findings: list[Any]
    questions: list[tuple[str, int]]


class Facts(TypedDict):
    """JSON, and a function of the file's bytes and name alone."""

    digest: str
    text: str  # what ty reads
    lint_text: str | None  # what ruff reads, if the file is linted
    imports: list[tuple[str, int]]  # each name with its count of leading dots
    uses_nola: bool
    faults: list[Any]
    noqa: list[Noqa]
    tree: NotRequired[TreeFacts]


class _Compiled(NamedTuple):
    positions: PositionMap
    alias: str
    faults: list[Finding]


class Module:
    def __init__(self, path: str, content: bytes | str, scanned: Scan | None = None) -> None:
        """`scanned` saves scanning the same content again."""
        self._scanned = scanned
        self.path, self.is_pyn = path, path.endswith(".pyn")
        self._undecodable: list[Finding] = []
        self._refusal: list[Finding] = []
        try:
            self.source = content.removeprefix("\ufeff") if isinstance(content, str) else decode_source(content, path)
        except NolaSyntaxError as error:
            self.source, self._undecodable = "", [Finding(error.diagnostic)]

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.source)

    @property
    def lowered(self) -> PositionMap:
        return self._compiled.positions

    @property
    def alias(self) -> str:
        """The name under which the lowered text reaches `nola_core`, or "" if the source is plain Python."""
        return self._compiled.alias

    @property
    def faults(self) -> list[Finding]:
        """What would stop an import."""
        return self._compiled.faults

    @property
    def crashed(self) -> bool:
        return any(fault.diagnostic.code == "NOLA2021" for fault in self.faults)

    @property
    def scan(self) -> Scan:
        self._scanned = self._scanned or (scan(self.source) if self.is_pyn else _NO_FORMS)
        return self._scanned

    @cached_property
    def _compiled(self) -> _Compiled:
        if self.is_pyn and not self._undecodable:
            lowered = pipeline.lower(self.source, self.path, tolerant=True)
            self._scanned = lowered.scan
            faults = [Finding(fault, self._fixes_for(fault, lowered)) for fault in lowered.diagnostics]
            return _Compiled(lowered.map, lowered.alias, faults)
        faults = self._undecodable
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(self.source)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            faults = [Finding(self._not_python(error))]
        return _Compiled(PositionMap(self.source, unchanged(self.source)), "", faults)

    def _fixes_for(self, fault: Diagnostic, lowered: pipeline.Lowered) -> tuple[Fix, ...]:
        start, end = self.lines.offset(fault.line, fault.column), self.lines.offset(fault.end_line, fault.end_column)
        if fault.code == "NOLA2024":
            field = self.source[start:end]
            hole = next(map(hole_for, unfilled_fields(field)), f"${field}")
            readings = {"Put its value into the words": hole, "Send the braces as they are": f"\\{field}"}
            return tuple(Fix(title, (Edit(start, end, text),)) for title, text in readings.items())
        for problem in lowered.problems:
            if problem[:3] == (start, end, fault.code) and problem.fix:
                title = "Ask for a bool" if problem.fix.endswith(": bool") else f"Write {problem.fix}"
                is_parsed = all(other.code != "NOLA1001" for other in lowered.problems)
                return (Fix(title, (Edit(start, end, problem.fix),), is_parsed and fault.code not in _TWO_READINGS),)
        if fault.code == "NOLA1018" and self.source.startswith("ask", start):  # as before an `or`
            return tuple(Fix(f"Ask for a {kind}", (Edit(end, end, f": {kind}"),)) for kind in ("bool", "str"))
        return ()

    def _not_python(self, error: Exception) -> Diagnostic:
        hint = "correct the Python at this place"
        if not isinstance(error, SyntaxError):
            return Diagnostic("NOLA1001", f"Python cannot read this file: {error}", self.path, 1, 1, hint=hint)
        as_nola = pipeline.lower(self.source, self.path, tolerant=True)
        if as_nola.alias and not as_nola.diagnostics:
            hint = "this is Nola's syntax: rename the file so that it ends in .pyn"
        start = self.lines.offset(error.lineno or 1, error.offset or 1)
        end = self.lines.offset(error.end_lineno or error.lineno or 1, error.end_offset or 1)
        return self.diagnostic(start, max(start, end), "NOLA1001", error.msg, hint=hint)

    @cached_property
    def analysis(self) -> "Analysis | None":
        """None if the file has no tree. Unless a fault explains that, `tree_facts` holds the reason."""
        from nola_cli.check.analysis import Analysis
        from nola_cli.tree import parse

        try:
            return Analysis(parse(self.source, self.path, self.scan))
        except NolaError as error:
            refusal = error.diagnostic._replace(line=error.diagnostic.line or 1)
        except Exception as error:  # One file must not stop the others, nor the editor.
            message = f"Nola failed on this file: {type(error).__name__}: {error}"
            hint = "this is a fault in Nola; report it with the code that sets it off"
            refusal = Diagnostic("NOLA2021", message, self.path, 1, 1, hint=hint)
        self._refusal = [] if self.faults else [Finding(refusal)]
        return None

    @cached_property
    def typed(self) -> PositionMap:
        """From the source to the text that ty reads."""
        if any(fault.diagnostic.code == "NOLA1001" for fault in self.faults) or self.crashed:
            return self.lowered
        calls = call_intents_in(self.scan)
        if "nola_core" in self.source and re.search(r"\bcall\b", self.source) and self.analysis:
            calls += self.analysis.plain_call_intents
        return with_direct_calls(self.lowered, calls)

    @cached_property
    def linted(self) -> PositionMap:
        """From the source to the text that ruff reads."""
        return lint_text(self.source, self.scan)

    @cached_property
    def facts(self) -> Facts:
        """Without `tree`, which most `.py` files never need."""
        imports = {
            (f"{module}.{name}".strip("."), dots.count("."))
            for dots, module, names in _IMPORT.findall(self.source)
            for name in ["", *re.findall(r"[\w.]+", re.sub("#.*", "", names))]
        }
        facts: Facts = {
            "digest": "",
            "text": self.typed.text,
            "lint_text": self.linted.text if self.is_pyn and not self.faults else None,
            "imports": sorted(imports - {("", 0)}),
            "uses_nola": self.is_pyn or bool(re.search(r"nola_core|\bask\s*\(", self.source)),
            "faults": self.faults,
            "noqa": noqa_comments(self.lowered),
        }
        return {**facts, "tree": self.tree_facts} if "analysis" in vars(self) else facts

    @cached_property
    def tree_facts(self) -> TreeFacts:
        if self.analysis:
            return self.analysis.facts()
        return {"stars": [], "table": [], "exports": {}, "offered": [], "findings": self._refusal, "questions": []}

    def diagnostic(self, start: int, end: int, code: str, message: str, **more: Any) -> Diagnostic:
        """About this span of the source."""
        return diagnostic_at(self.path, self.lines, start, end, code, message, **more)
