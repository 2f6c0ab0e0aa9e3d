"""`%load_ext nola_core`: Nola's syntax in IPython's cells.

A cell is lowered before IPython reads it, or a text's line that starts with `%` or `>>>` would be taken for its own.
The scanner tells the two apart: a magic or a shell line starts where a statement would, and its backticks are not ours.
What IPython then shows and compiles is the cell as it was typed, and a tree at those positions.
A cell with no Nola syntax is never touched.
"""

from __future__ import annotations

import ast
import re
import textwrap
from typing import Any, NamedTuple

from nola_core.compiler import inspection
from nola_core.compiler.pipeline import Lowered, lower, parse
from nola_core.compiler.scanner.statements import Scanner
from nola_core.compiler.scanner.tokens import Enclosure, Run, Token, TooDeep
from nola_core.engine import scopes
from nola_core.import_hook import install

# `!ls`, `%time f()`, `?f`, `files = !ls` and `f?`, with the lines that a backslash adds.
_ESCAPED = re.compile(r"(?:[!%?/,]|[^\n=`#'\"]+=[ \t]*[!%])(?:\\\n|[^\n])*|[\w.*\[\]-]+\?\??[ \t]*$", re.M)
_PROMPT = re.compile(r">>>|In \[\d+\]:")
_MAY_BE_AUTOMAGIC = re.compile(r"(\w+)[ \t]+[^=,\s].*\s*")
_REMEMBERED = 16


def load_ipython_extension(shell: Any) -> None:
    install()
    inspection.patch_inspect()
    if hasattr(shell, "nola"):
        return
    cells = shell.nola = _Cells(shell)
    shell.input_transformer_manager.transform_cell = cells.transform
    shell.input_transformer_manager.check_complete = cells.check_complete
    shell.compile.cache, shell.compile.ast_parse = cells.cache, cells.parse
    contexts = _Contexts(shell)
    shell.events.register("pre_run_cell", contexts.before)
    shell.events.register("post_run_cell", contexts.after)


class _CellScanner(Scanner):
    """Passes over IPython's own statements, and notes where they are."""

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.escaped: list[re.Match[str]] = []

    def statement(self, token: Token, kind: int, word: str) -> Run:
        if found := _ESCAPED.match(self.source, token.start(kind)):
            self.escaped.append(found)
            return self.run(found.end(), Enclosure.STATEMENT)
        return super().statement(token, kind, word)


class _Cell(NamedTuple):
    typed: str
    source: str  # the same lines, with IPython's statements written as Python
    lowered: Lowered
    is_open: bool  # a text or a bracket has yet to be closed


class _Cells:
    """Replaces the four IPython methods that read a cell."""

    def __init__(self, shell: Any) -> None:
        self._shell, self._manager = shell, shell.input_transformer_manager
        self._transform, self._check_complete = self._manager.transform_cell, self._manager.check_complete
        self._cache, self._parse = shell.compile.cache, shell.compile.ast_parse
        self._recent: dict[str, _Cell] = {}  # by what `transform` gave, which is all that IPython hands back

    def transform(self, raw: str) -> str:
        cell = self._read(raw)
        if cell is None:
            return str(self._transform(raw))
        # A faulty cell goes on as it is. `parse` refuses it, when the cell has a name for the error to show.
        text: str = cell.source if cell.lowered.diagnostics else self._transform(cell.lowered.text)
        self._recent.pop(text.rstrip(), None)
        self._recent[text.rstrip()] = cell
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]
        return text

    def cache(self, text: str, number: int = 0, raw_code: str | None = None) -> Any:
        cell = self._recall(text)
        name = self._cache(cell.typed if cell else text, number, raw_code=raw_code)
        if cell:
            inspection.CELLS[name] = cell.source
        return name

    def parse(self, source: str, filename: str = "<unknown>", symbol: str = "exec") -> ast.AST:
        cell = self._recall(source) if symbol == "exec" else None
        return parse(cell.source, filename) if cell else self._parse(source, filename, symbol)

    def _recall(self, text: str) -> _Cell | None:
        """The cell that was lowered to this text, unless another extension has changed it since."""
        cell = self._recent.get(text.rstrip())
        return cell if cell and text.rstrip() in (cell.source.rstrip(), _tidied(cell.lowered.text).rstrip()) else None

    def check_complete(self, raw: str) -> Any:
        cell = self._read(raw)
        if cell is None:
            return self._check_complete(raw)
        if cell.is_open:
            last_line = raw.rpartition("\n")[2]
            return "incomplete", len(last_line) - len(last_line.lstrip(" "))
        return self._check_complete(cell.lowered.text)

    def _read(self, raw: str) -> _Cell | None:
        """None if the cell holds nothing of Nola's."""
        typed = _tidied(re.sub(r"\r\n?", "\n", raw))
        if typed.startswith("%%") or self._is_automagic(typed):
            return None
        if _PROMPT.match(typed):
            lines = typed.splitlines(keepends=True)
            for cleanup in self._manager.cleanup_transforms:
                if not getattr(cleanup, "has_side_effects", False):
                    lines = cleanup(lines)
            typed = "".join(lines)
        scanner = _CellScanner(typed)
        try:
            scan = scanner.module()
        except (TooDeep, RecursionError):
            return None
        if not scan.nodes and not any(problem.code != "NOLA1001" for problem in scan.problems):
            return None
        pieces, position = [], 0
        for found in scanner.escaped:
            python = "".join(self._manager.do_token_transforms(f"{found[0]}\n".splitlines(keepends=True)))
            pieces += [typed[position : found.start()], python.rstrip("\n"), "\n" * found[0].count("\n")]
            position = found.end()
        source = "".join([*pieces, typed[position:]])
        is_open = any(problem.message.endswith("never closed") for problem in scan.problems)
        return _Cell(typed, source, lower(source, tolerant=True), is_open)

    def _is_automagic(self, cell: str) -> bool:
        """As in ``cat `which nola` ``, a magic may go without its `%` in a cell of one line."""
        found, shell = _MAY_BE_AUTOMAGIC.fullmatch(cell), self._shell
        return bool(found and shell.automagic and found[1] not in shell.user_ns and shell.find_line_magic(found[1]))


def _tidied(cell: str) -> str:
    """As IPython does to every cell: no shared indent, and no blank lines at the start."""
    return textwrap.dedent(cell).lstrip("\n")


class _Contexts:
    """Removes what a cell added to the context when that cell is edited and run again.

    Otherwise the model would get every wording that was ever tried. A terminal's cells have no id, and only add.
    """

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._added: dict[str, tuple[str, set[object]]] = {}  # each cell's text, and the statements that it added
        self._known: set[object] = set()

    def before(self, info: Any) -> None:
        if info.cell_id:
            text, added = self._added.get(info.cell_id, ("", set()))
            if text != info.raw_cell:
                self._added.pop(info.cell_id, None)
                for key in added:
                    self._statements().pop(key, None)
            self._known = set(self._statements())

    def after(self, result: Any) -> None:
        if result and result.info.cell_id and (new := self._statements().keys() - self._known):
            self._added.setdefault(result.info.cell_id, (result.info.raw_cell, set()))[1].update(new)

    def _statements(self) -> dict[object, Any]:
        return scopes.module_statements(self._shell.user_global_ns)
