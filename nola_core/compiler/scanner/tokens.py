"""Python's tokens, as coarsely as the grammar allows, and the state that every layer of the scanner shares."""

import keyword
import re
from enum import IntEnum

from nola_core.compiler.nodes import Node, Phrase, Problem, Span, Text

MAX_NESTING = 200  # Python's own limit on brackets

Token = re.Match[str]
NAME, PUNCTUATION, STRING, TEMPLATE, NUMBER, NEWLINE, END, OPERATOR = range(1, 9)

IDENTIFIER = r"[^\x00-@\[-^`{-\x7f][^\x00-/:-@\[-^`{-\x7f]*+"
# A dotted name is one token. A string that never closes is one too, and Python reports it.
_TOKEN = rf"""(?:
    ((?![rRbBuUfFtT]{{1,2}}["']){IDENTIFIER}(?:\.{IDENTIFIER})*)
  | ([][(){{}},;`]|[:=](?!=))
  | ([rRbBuU]{{0,2}}(?:
        "{{3}}[^"\\]*+(?:(?:\\.|"(?!""))[^"\\]*+)*(?:"{{3}})?
      | '{{3}}[^'\\]*+(?:(?:\\.|'(?!''))[^'\\]*+)*(?:'{{3}})?
      | "[^"\\\n]*+(?:\\\r?.[^"\\\n]*+)*"?
      | '[^'\\\n]*+(?:\\\r?.[^'\\\n]*+)*'?))
  | ([rRbBuUfFtT]{{1,2}}(?:"{{3}}|'{{3}}|"|'))
  | (\.?[0-9](?:[eE][-+][0-9]|[0-9a-zA-Z_.])*)
  | (\#[^\n]*+\n?|\n)
  | (\Z)
  | (\.{{1,3}}|[-+*/%&|^@<>!=:]=|.))"""
in_line = re.compile(rf"[ \t\f\r]*+(?:\\\r?\n[ \t\f\r]*+)*{_TOKEN}", re.X | re.S)
in_brackets = re.compile(rf"[ \t\f\r\n]*+(?:(?:\\\r?\n|\#[^\n]*+)[ \t\f\r\n]*+)*{_TOKEN}", re.X | re.S)

CONSTANTS = frozenset({"None", "True", "False"})
KEYWORDS = frozenset(keyword.kwlist)
CLOSERS = frozenset(")]}")


class Enclosure(IntEnum):
    """What a run of Python stands in. It decides where the run ends, and whether a colon is an ask's or Python's."""

    STATEMENT, HEADER, PARENS, LIST, BRACES, CALL, SUBSCRIPT, TOOLS, PARAMETERS, ANNOTATION, HOLE, FIELD = range(1, 13)


class Run:
    """What the scanner found in a run: the Python code up to a closing bracket, or to the end of a statement."""

    stop: Token  # the token that ended it
    last: int  # the end of the token before that
    end: int  # past its closing bracket, if it has one
    has_comma = False
    is_comprehension = False
    slots: list[Phrase] | None = None  # phrases that are slots if this run is a call's, or a display in one
    untyped: list[Phrase] | None = None  # untyped asks whose answer may be this run's value, or one of its items
    entries: list[Span] | None = None


class TooDeep(Exception):
    pass


def too_deep(at: int) -> Problem:
    message = f"this code is nested too deeply (brackets and texts may go {MAX_NESTING} deep)"
    return Problem(at, at + 1, "NOLA1001", message, "give some of the inner parts names of their own")


def width(indent: str) -> int:
    return len(indent.rpartition("\f")[2].expandtabs())


class Reader:
    def __init__(self, source: str, recover_from: int | None = None) -> None:
        self.source = re.sub(r"\r(?!\n)", "\n", source) if "\r" in source else source
        self.nodes: list[Node] = []
        self.problems: list[Problem] = []
        self.intents: list[Node] = []  # asks and intents, kept to refuse those inside a value or a hole
        self.awaited: list[Phrase] = []  # awaited asks, kept to refuse those inside a generator expression
        self.texts: dict[int, Text] = {}  # by start, since looking ahead for a marker may read a text twice
        self.statement_start = 0
        self.indent = 0
        self.depth = 0
        self.lambdas = 0
        self.scope = "module"  # or "def", "infer" or "class"
        self.is_async = False  # of the nearest function
        self.doubt = len(source)  # the first statement that may have left a text or bracket open
        self.recover_from = len(source) + 1 if recover_from is None else recover_from

    def run(self, position: int, place: Enclosure) -> Run:
        raise NotImplementedError

    def nested(self, start: int, place: Enclosure) -> Run:
        if self.depth >= MAX_NESTING:
            raise TooDeep
        self.depth += 1
        run = self.run(start, place)
        self.depth -= 1
        return run

    def peek(self, position: int) -> tuple[Token, int, str]:
        """The next token as Python sees it, with its kind and its text."""
        token = (in_brackets if self.depth else in_line).match(self.source, position)
        assert token and token.lastindex
        return token, token.lastindex, token[token.lastindex]

    def peek_on(self, position: int) -> tuple[Token, int, str]:
        """The next token of an ask, which goes on over lines that are indented deeper than its statement."""
        token = (in_brackets if self.depth else in_line).match(self.source, position)
        assert token and token.lastindex
        if token.lastindex == NEWLINE:
            below = in_brackets.match(self.source, position)
            assert below and below.lastindex
            if below.lastindex != END and self.is_indented(below.start(below.lastindex)):
                return below, below.lastindex, below[below.lastindex]
        return token, token.lastindex, token[token.lastindex]

    def is_indented(self, at: int) -> bool:
        return width(self.source[self.source.rfind("\n", 0, at) + 1 : at]) > self.indent

    def starts_line(self, token: Token) -> bool:
        gap = self.source[token.start() : token.start(token.lastindex or 0)]
        return "\n" in gap and ("#" in gap or gap.count("\n") > gap.count("\\"))

    def quote(self, start: int, end: int) -> str:
        """The user's own code, short enough for a message."""
        code = " ".join(self.source[start : min(end, start + 200)].split())
        return code if len(code) <= 60 else code[:57] + "..."

    def report(self, span: Span, code: int, message: str, hint: str, label: str = "", fix: str = "") -> None:
        self.problems.append(Problem(*span, f"NOLA{code}", message, hint, label, fix))

    def never_closed(self, start: int, opener: str, closer: str) -> None:
        self.doubt = min(self.doubt, self.statement_start)
        what = "text" if opener == "`" else f"`{opener}`"
        self.report((start, start + len(opener)), 1001, f"this {what} is never closed", f"end it with {closer}")

    def forbid_truth_test(
        self, asks: list[Phrase], why: str = "any answer would count as true", may_be_default: bool = False
    ) -> None:
        """Before an `or`, the author may want a str and its default, so there is no one fix."""
        for ask in asks:
            hint = f"ask for a bool: {self.quote(ask.start, ask.end)}: bool"
            hint += ". If you do want a str here, end the ask with `: str`" if may_be_default else ""
            fix = "" if may_be_default else f"{self.source[ask.start : ask.end]}: bool"
            self.report((ask.start, ask.end), 1018, f"this ask has no type, so {why}", hint, fix=fix)

    def forbid_intents(self, since: int, where: str) -> None:
        for node in self.intents[since:][-1:]:
            hint = "ask first, keep the answer under a name, and use that name here"
            self.report((node.start, node.end), 2010, f"an ask, slot or intent cannot stand inside {where}", hint)
        del self.intents[since:]
