"""The compiler's steps in order. Whatever goes in, a result or a coded error comes out."""

import ast
import gc
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import NamedTuple

from nola_core.compiler.context_rules import context_problems, has_context
from nola_core.compiler.lowering import lowered_segments
from nola_core.compiler.nodes import CONFLICT, Problem, Scan
from nola_core.compiler.positions import Lines, PositionMap, unchanged
from nola_core.compiler.remap import remap
from nola_core.compiler.scanner import scan
from nola_core.compiler.scanner.tokens import too_deep
from nola_core.compiler.sources import MAX_SIZE, too_large
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaSyntaxError

MAX_DIAGNOSTICS = 100

Path = str | os.PathLike[str]
_NOTHING = Scan([], [], [], 0, 0, False)
_PYTHON_REFUSES = SyntaxError, RecursionError, MemoryError


class Lowered(NamedTuple):
    text: str
    map: PositionMap
    alias: str  # the name under which the text reaches `nola_core`, or "" if the source is plain Python
    diagnostics: tuple[Diagnostic, ...]
    problems: tuple[Problem, ...]  # the same mistakes by their offsets, with their fixes
    scan: Scan


class LineTwin(NamedTuple):
    text: str
    tag: str
    diagnostics: tuple[Diagnostic, ...]


@contextmanager
def _gc_paused() -> Iterator[None]:
    """A syntax tree has no cycles, yet the garbage collector's passes over it take a third of a large file's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def lower(source: str, path: Path = "<string>", *, tolerant: bool = False) -> Lowered:
    unit = _Unit(source, path)
    positions, alias = unit.lower()
    unit.check(positions)
    if not unit.problems and has_context(unit.scan):
        with warnings.catch_warnings(action="ignore"):
            unit.guard(lambda: unit.check_context(ast.parse(positions.text), positions, alias))
    problems = tuple(sorted(set(unit.problems)))
    return Lowered(positions.text, positions, alias, unit.diagnostics(tolerant), problems, unit.scan)


def make_line_twin(source: str, path: Path = "<string>", *, tolerant: bool = False) -> LineTwin:
    """Only Nola's own rules are checked here. `lower` also finds Python's syntax errors."""
    from nola_core.compiler.line_twin import LineTwinWriter

    unit = _Unit(source, path)
    writer = LineTwinWriter(unit.source, unit.scan.nodes)
    is_written = unit.guard(lambda: writer.copy(0, len(unit.source)))
    text = "".join([segment[0] for segment in writer.segments]) if is_written else unit.source
    return LineTwin(text, writer.tag, unit.diagnostics(tolerant))


@_gc_paused()
def parse(source: str, path: Path = "<string>") -> ast.Module:
    return _Unit(source, path).parse()


@_gc_paused()
def compile_source(source: str, path: Path = "<string>", *, flags: int = 0, optimize: int = -1) -> CodeType:
    unit = _Unit(source, path)
    is_plain = unit.is_readable and not unit.scan.nodes and not unit.problems
    code = unit.source if is_plain else unit.parse()
    try:
        compiled: CodeType = compile(code, unit.path, "exec", flags, dont_inherit=True, optimize=optimize)
    except _PYTHON_REFUSES as error:
        if is_plain:
            unit.parse()
        unit.add_python_error(error, None)
    else:
        return compiled
    raise NolaSyntaxError(*unit.diagnostics(tolerant=True))


class _Unit:
    """One source on its way through the compiler."""

    def __init__(self, source: str, path: Path) -> None:
        self.source, self.path = source.removeprefix("\ufeff"), os.fspath(path)
        self.scan, self.problems = _NOTHING, list[Problem]()
        self.is_readable = len(source) <= MAX_SIZE
        is_suspect = self.is_readable and ("\0" in source or not source.isascii())
        if is_suspect and (found := re.search("[\0\ud800-\udfff]", self.source)):
            message = f"a source cannot hold the character {found[0]!a}"
            self.problems.append(Problem(*found.span(), "NOLA1001", message, "save the file as UTF-8"))
            self.is_readable = False
        if self.is_readable:
            self.guard(self._scan)

    def _scan(self) -> None:
        self.scan = scan(self.source)
        self.problems += self.scan.problems

    def guard(self, step: Callable[[], object]) -> bool:
        """Run a step, and turn a crash into a coded problem. Returns whether it finished."""
        try:
            step()
        except RecursionError:
            self.problems.append(too_deep(0))
        except Exception as error:
            message = f"the compiler failed on this file ({type(error).__name__}: {error})"
            hint = "this is a fault in Nola, not in your code: please report it, with the file"
            self.problems.append(Problem(0, 0, "NOLA2021", message, hint))
        else:
            return True
        return False

    def lower(self) -> tuple[PositionMap, str]:
        results = [(unchanged(self.source), "")]
        self.guard(lambda: results.append(lowered_segments(self.source, self.scan)))
        return PositionMap(self.source, results[-1][0]), results[-1][1]

    def check(self, positions: PositionMap) -> None:
        """Add the syntax error that Python finds in the lowered text, unless it follows from one that is known."""
        if not self.is_readable or any(problem.code in ("NOLA1001", "NOLA2021") for problem in self.problems):
            return
        # The made-up name keeps Python from reading the file on disk, whose columns are not the lowered text's.
        with warnings.catch_warnings(action="ignore"):
            try:
                compile(positions.text, "<pyn>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
            except _PYTHON_REFUSES as error:
                try:
                    ast.parse(positions.text, "<pyn>")
                except _PYTHON_REFUSES:
                    self.add_python_error(error, positions, in_bytes=False)
                else:
                    self.add_python_error(error, positions)

    def check_context(self, tree: ast.Module, positions: PositionMap, alias: str) -> None:
        self.problems += context_problems(tree, self.scan, positions, alias)

    def parse(self) -> ast.Module:
        positions, alias = self.lower()
        if self.is_readable and not self.problems:
            try:
                tree = ast.parse(positions.text, self.path)
            except _PYTHON_REFUSES as error:
                self.check(positions)
                if not self.problems:  # a SyntaxWarning that the user has turned into an error
                    self.add_python_error(error, positions, in_bytes=False)
            else:
                if has_context(self.scan):
                    self.guard(lambda: self.check_context(tree, positions, alias))
                if not self.problems and (not alias or self.guard(lambda: remap(tree, positions))):
                    return tree
        else:
            self.check(positions)
        raise NolaSyntaxError(*self.diagnostics(tolerant=True))

    def add_python_error(self, error: BaseException, positions: PositionMap | None, in_bytes: bool = True) -> None:
        """Python's parser counts columns in characters, and its compiler in bytes."""
        if not isinstance(error, SyntaxError):
            return self.problems.append(too_deep(0))
        places = positions or PositionMap(self.source, unchanged(self.source))

        def offset(line: int, column: int, end: bool) -> int:
            column = places.text_lines.to_characters(line, column - 1) + 1 if in_bytes else column
            return places.source_offset(places.text_lines.offset(line, column), end=end)

        line, column = error.lineno or 1, error.offset or 1
        start = offset(line, column, False)
        end = offset(error.end_lineno or line, max(error.end_offset or 0, 0) or column, True)
        if not any(first <= start <= last for first, last in self.scan.faulty):
            message = re.sub(r"(?<=line )\d+", lambda n: str(places.to_source(int(n[0]), 1).line), error.msg)
            is_indent = isinstance(error, IndentationError)
            hint = "indent this line to match its block" if is_indent else "correct the Python at this place"
            self.problems.append(Problem(start, max(start + 1, end), "NOLA1001", message, hint))

    def diagnostics(self, tolerant: bool) -> tuple[Diagnostic, ...]:
        found = [too_large(self.path)] if not self.is_readable and not self.problems else []
        if self.problems:
            lines = Lines(self.source)
            conflict = re.search(r"^<{7}(?= |\r?$)", self.source, re.M)
            problems = [Problem(*conflict.span(), "NOLA1001", *CONFLICT)] if conflict else sorted(set(self.problems))
            for start, end, code, message, hint, label, _ in problems[:MAX_DIAGNOSTICS]:
                first, last = lines.position(start), lines.position(end)
                line = lines.line(first.line)
                found.append(Diagnostic(code, message, self.path, *first, *last, line, label, hint=hint))
        if found and not tolerant:
            raise NolaSyntaxError(*found)
        return tuple(found)
