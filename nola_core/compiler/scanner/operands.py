"""The pieces of an ask that are written in Python: values, tool lists, types, and calls that may hold slots."""

from nola_core.compiler.nodes import CallIntent, Phrase, Span, Text, Tools
from nola_core.compiler.scanner.texts import TextReader
from nola_core.compiler.scanner.tokens import (
    CLOSERS,
    CONSTANTS,
    KEYWORDS,
    NAME,
    NUMBER,
    STRING,
    TEMPLATE,
    Enclosure,
    Run,
)

_CLOSER = {"(": ")", "[": "]", "{": "}"}
_TEST_TRUTH = ("bool", "any", "all", "filter")
_GATHER = ("gather", "nola_core.gather")


class OperandReader(TextReader):
    def brackets(self, opening: int, place: Enclosure) -> Run:
        run = self.nested(opening + 1, place)
        stop, opener = run.stop[run.stop.lastindex or 0], self.source[opening]
        if stop == _CLOSER[opener]:
            run.end = run.stop.end()
        elif stop in CLOSERS:
            run.end = run.stop.end()
            self.doubt = min(self.doubt, self.statement_start)
            message = f"this `{stop}` does not match the `{opener}` before it"
            self.report((run.end - 1, run.end), 1001, message, f"close that with `{_CLOSER[opener]}` first")
        else:
            run.end = run.last
            self.never_closed(opening, opener, f"`{_CLOSER[opener]}`")
        return run

    def no_slots(self, phrases: list[Phrase] | None) -> None:
        for phrase in phrases or ():
            if phrase.form == "texts":
                code = self.quote(phrase.start, phrase.end)
                hint = f"write ask {code} for the answer, or ..{code} for an intent to ask later"
                message = "a text with a type is a slot only as an argument of a call, or in a display there"
                self.report((phrase.start, phrase.end), 2014, message, hint)

    def marker(self, at: int) -> Text | None:
        """The text that starts here, if a `(` touches it."""
        text = self.text(at)
        return text if self.source.startswith("(", text.end) else None

    def call(
        self, callee: Span, marker: Text | None, opening: int, is_named: bool, under_ask: bool = False
    ) -> tuple[int, CallIntent | None]:
        """Read a call's arguments. Give its end, and a node if it is an intent."""
        run = self.brackets(opening, Enclosure.CALL)
        slots, name = run.slots or [], self.source[slice(*callee)] if run.slots or run.untyped else ""
        if run.untyped and name in _TEST_TRUTH and (name != "filter" or self.peek(opening + 1)[2] == "lambda"):
            self.forbid_truth_test(run.untyped)
        if not marker:
            if not slots or not is_named:
                self.no_slots(slots)
                return run.end, None
            if name in _GATHER and under_ask and self.peek(opening + 1)[2] == "..":
                hint = "put them in brackets: gather([..., ...])"
                self.report((opening, run.end), 1024, "gather takes its intents in one list", hint)
            is_chained = self.source.startswith(("(", "["), run.end) or self.peek_on(run.end)[2] == "."
            if not under_ask or is_chained or name in _GATHER:  # Then `..` builds an intent, and marks no slot.
                slots = [slot for slot in slots if slot.form == "texts"]
            if not slots:
                return run.end, None
        for slot in slots:
            slot.is_slot = True
            if not slot.type and not slot.colon:
                hint = f"say what the model should fill in: {self.quote(slot.keyword_end, slot.end)}: str"
                self.report((slot.start, slot.end), 2004, "this slot has no type", hint)
        call = CallIntent(callee[0], run.end, callee[1], marker, opening)
        call.arguments = "generator" if run.is_comprehension else "none" if run.last == opening + 1 else "some"
        self.nodes.append(call)
        self.intents.append(call)
        return run.end, call

    def operand(self, start: int, end: int, *, is_intent: bool, under_ask: bool) -> tuple[int, CallIntent | None]:
        """Read a value or an INTENT from its first token. Give its end, and its last call if that is an intent."""
        is_named, call = self.source[start] not in "({", None
        if not is_named:
            run = self.brackets(start, Enclosure.PARENS if self.source[start] == "(" else Enclosure.BRACES)
            self.no_slots(run.slots)
            end = run.end
        while True:
            token, kind, word = self.peek_on(end)
            at = token.start(kind)
            if word == ".":
                name, kind, word = self.peek(token.end())
                if kind != NAME or word in KEYWORDS:
                    return token.end(), None  # An unfinished name: Python reports it, and an editor can complete it.
                end, is_named, call = name.end(), True, None
            elif word == "[" and at == end:
                end, is_named, call = self.brackets(at, Enclosure.SUBSCRIPT).end, True, None
            elif word == "(" and (at == end or (is_intent and not self.starts_line(token))):
                end, call = self.call((start, end), None, at, is_named, under_ask)
                is_named = False
            elif word == "`" and at == end and (marker := self.marker(at)):
                end, call = self.call((start, end), marker, marker.end, is_named)
                is_named = False
            else:
                return end, call

    def tools(self, opening: int) -> Tools:
        run = self.brackets(opening, Enclosure.TOOLS)
        self.no_slots(run.slots)
        entries = [] if run.is_comprehension else run.entries or []
        if run.last == opening + 1:
            hint = "name a function in it, or leave the list out"
            self.report((opening, run.end), 1021, "this tool list is empty", hint)
        for start, end in entries:
            token, kind, word = self.peek(start)
            is_literal = kind in (STRING, NUMBER) or word in CONSTANTS or word == "..."
            if (is_literal and token.end() == end) or kind == TEMPLATE or word == "`":
                hint = "name a function, with no quotes. A list that is data goes in parentheses: ([1, 2])"
                self.report((start, end), 1021, "a tool list holds functions, and this is a literal", hint)
                break
        return Tools(opening, run.end, entries)

    def type(self, colon_end: int) -> Span | None:
        token, kind, word = self.peek(colon_end)
        if not _starts_type(kind, word) or self.starts_line(token):
            return None
        start = token.start(kind)
        while True:
            end = token.end()
            token, kind, word = self.peek(end)
            while word == ".":
                name, kind, word = self.peek(token.end())
                if kind != NAME:
                    return start, token.end()
                end = name.end()
                token, kind, word = self.peek(end)
            if word == "[" and token.start(kind) == end:
                end = self.brackets(end, Enclosure.SUBSCRIPT).end
                token, kind, word = self.peek(end)
            if word != "|":
                return start, end
            token, kind, word = self.peek(token.end())
            if not _starts_type(kind, word):
                return start, end


def _starts_type(kind: int, word: str) -> bool:
    return kind == NAME and (word not in KEYWORDS or word == "None")
