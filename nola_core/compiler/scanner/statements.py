"""Statements: which scope each stands in, and the Nola forms that start one."""

import re

from nola_core.compiler.nodes import Binding, Infer, Phrase, Scan, Span, Tools
from nola_core.compiler.scanner.expressions import ExpressionReader
from nola_core.compiler.scanner.tokens import END, KEYWORDS, NAME, NEWLINE, STRING, Enclosure, Run, Token, width

_BLANK_LINES = re.compile(r"(?:[ \t\f\r]*+(?:#[^\n]*+)?\n)*([ \t\f]*+)")
_PREAMBLE = re.compile(r"from[\s\\]+__future__\b")
_DOCSTRING = re.compile(r"""[(\s]*+[rRuU]?["']""")
_HEADERS = frozenset({"if", "elif", "else", "while", "for", "with", "try", "except", "finally"})
_OPENERS = _HEADERS | {"def", "class", "async", "infer", "match", "case", "@"}


class Scanner(ExpressionReader):
    def module(self) -> Scan:
        source, position = self.source, 0
        # The blocks that change a rule: indent, scope, is_async, and whether its statements are `case` clauses.
        self.blocks = [(-1, "module", False, False)]
        faulty: list[Span] = []
        preamble_end, body_start, body_is_compound = 0, -1, False
        ended_line = True
        while position < len(source):
            if ended_line:
                blanks = _BLANK_LINES.match(source, position)
                assert blanks
                position, indent = blanks.end(), blanks[1]
                self.indent = width(indent) if "\t" in indent or "\f" in indent else len(indent)
                while self.blocks[-1][0] >= self.indent:
                    self.blocks.pop()
            _, self.scope, self.is_async, _ = self.blocks[-1]
            token, kind, word = self.peek(position)
            if kind in (NEWLINE, END):
                position, ended_line = token.end(), True
                continue
            start = self.statement_start = token.start(kind)
            problems = len(self.problems)
            run = self.statement(token, kind, word)
            position, ended_line = run.stop.end(), run.stop.lastindex == NEWLINE
            if len(self.problems) > problems:
                faulty.append((start, position))
            if body_start < 0:
                if _PREAMBLE.match(source, start) or (not preamble_end and self._is_docstring(start, run.last)):
                    preamble_end = run.last
                else:
                    body_start, body_is_compound = start, word in _OPENERS
        self.nodes.sort(key=lambda node: (node.start, -node.end))
        return Scan(self.nodes, self.problems, faulty, preamble_end, max(body_start, 0), body_is_compound)

    def _is_docstring(self, position: int, end: int) -> bool:
        if not _DOCSTRING.match(self.source, position):
            return False
        self.depth += 1
        while position < end:
            token, kind, word = self.peek(position)
            if kind != STRING and word not in ("(", ")"):
                break
            position = token.end()
        self.depth -= 1
        return position >= end

    def statement(self, token: Token, kind: int, word: str) -> Run:
        start = token.start(kind)
        if word in _OPENERS:
            if word in ("def", "async", "infer") and (run := self._function(token)):
                return run
            if word == "class":
                return self._header(token.end(), "class", self.is_async)
            if word in _HEADERS or word == "async":
                return self.run(start, Enclosure.HEADER)
            if word == "case" and self.blocks[-1][3]:
                return self._case(token.end())
            if word == "match":
                return self._match(token)
        elif word == "`":
            return self._context(start)
        elif word == "." and (run := self._binding(token)):
            return run
        return self.run(start, Enclosure.STATEMENT)

    def _header(self, position: int, scope: str, is_async: bool, is_infer: bool = False) -> Run:
        """Read a `def` or `class` from its name on. Defaults and bases belong to the scope around it."""
        name, kind, _ = self.peek(position)
        position = name.end() if kind == NAME else position
        self.in_infer_header = is_infer
        for opener, place in (
            ("[", Enclosure.SUBSCRIPT),
            ("(", Enclosure.LIST if scope == "class" else Enclosure.PARAMETERS),
        ):
            token, kind, word = self.peek(position)
            if word == opener:
                run = self.brackets(token.start(kind), place)
                self.no_slots(run.slots)
                position = run.end
        run = self.run(position, Enclosure.HEADER)
        self.blocks.append((self.indent, scope, is_async, False))
        return run

    def _function(self, first: Token) -> Run | None:
        words: dict[str, Span] = {}
        token, kind, word = first, NAME, first[NAME]
        while word in ("async", "infer") and word not in words:
            words[word] = token.span(NAME)
            token, kind, word = self.peek(token.end())
        if word != "def":
            return None
        if "infer" in words:
            if list(words) == ["infer", "async"]:
                self.report(words["async"], 1024, "`async` goes before `infer`", "write `async infer def`")
            name, kind, _ = self.peek(token.end())
            self.nodes.append(Infer(first.start(NAME), name.start(kind), words["infer"]))
        return self._header(token.end(), "infer" if "infer" in words else "def", "async" in words, "infer" in words)

    def _match(self, token: Token) -> Run:
        _, kind, word = self.peek(token.end())
        is_certain = word in ("`", "..") or (kind == NAME and word not in KEYWORDS)
        run = (
            self.run(token.end(), Enclosure.HEADER) if is_certain else self.run(token.start(NAME), Enclosure.STATEMENT)
        )
        if is_certain or self.source[run.last - 1] == ":":
            self.blocks.append((self.indent, self.scope, self.is_async, True))
        return run

    def _case(self, position: int) -> Run:
        nodes = len(self.nodes)
        self.guard = len(self.source)
        run = self.run(position, Enclosure.HEADER)
        for node in [node for node in self.nodes[nodes:] if node.start < self.guard][-1:]:
            hint = "write a string in quotes, or compare in a guard: case x if x == ..."
            self.report((node.start, node.end), 1024, "Nola syntax cannot stand in a `case` pattern", hint)
        self.blocks.append((self.indent, self.scope, self.is_async, False))
        return run

    def _needs_scope(self, span: Span, what: str) -> None:
        if self.scope not in ("module", "infer"):
            hint = "move it into an `infer def` or to module level, or make it a part of the ask that needs it"
            where = "a class body" if self.scope == "class" else "a plain function"
            self.report(span, 2017, f"{what} cannot stand in {where}", hint)

    def _context(self, start: int) -> Run:
        phrase = Phrase("context", start, start)
        problems = len(self.problems)
        self.parts(phrase, None)
        self.nodes.append(phrase)
        token, kind, word = self.peek_on(phrase.end)
        tools = [part for part in phrase.parts if isinstance(part, Tools)]
        if phrase.type:
            code = self.quote(start, phrase.end)
            hint = f"write ask {code} for the answer, or remove the type to make it context"
            self.report((start, phrase.end), 2014, "a statement that starts with a text takes no type", hint)
        elif tools:
            hint = "put the tool list in the ask that may use it"
            self.report((tools[0].start, tools[0].end), 1024, "a context statement takes no tool list", hint)
        elif kind not in (NEWLINE, END) and word != ";":
            if len(self.problems) == problems and not self.starts_line(token):
                hint = "work it out in a ${} hole or a (value); for a plain str, put the text in parentheses"
                self.report(token.span(kind), 1024, "a context statement holds only texts and values", hint)
        else:
            self._needs_scope((start, phrase.end), "a context statement")
        return self.run(phrase.end, Enclosure.STATEMENT)

    def _binding(self, dot: Token) -> Run | None:
        name, kind, word = self.peek(dot.end())
        if kind != NAME or name.start(kind) != dot.end() or word in KEYWORDS:
            return None
        span = dot.end() - 1, name.end()
        self.assigns = False
        run = self.run(name.start(kind), Enclosure.STATEMENT)
        if "." in word or self.peek(name.end())[2] not in ("=", ":") or not self.assigns:
            word = word.partition(".")[0]
            hint = f"write .{word} = value. To change it later, assign to `{word}`: it is read at each ask"
            self.report(span, 1024, "a binding is a dotted name, `=` and a value", hint)
        else:
            self._needs_scope(span, "a binding")
        self.nodes.append(Binding(span[0], run.last, name.span(NAME)))
        return run
