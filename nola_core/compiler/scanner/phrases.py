"""Asks, stored intents, context statements and typed texts: which parts they take, and where they end."""

import re

from nola_core.compiler.nodes import CallIntent, Phrase, Text, Tools, Value
from nola_core.compiler.scanner.slips import SlipReader
from nola_core.compiler.scanner.tokens import (
    CONSTANTS,
    KEYWORDS,
    NAME,
    NUMBER,
    OPERATOR,
    STRING,
    TEMPLATE,
    Enclosure,
    Token,
)

_TYPE_IN_HEADER = re.compile(r"[ \t]*[^\W\d][\w.\[\], |]*+(?=:[ \t\r]*(?:[#\n]|\Z))")


class PhraseReader(SlipReader):
    """`rival` is set where a colon after a phrase could be Python's: in a header, subscript, dict key or lambda."""

    def is_ask(self, position: int) -> bool:
        """Is the `ask` that ends here the operator?"""
        token, kind, word = self.peek(position)
        if kind == NAME:
            return word == "with" or word not in KEYWORDS
        if kind in (STRING, TEMPLATE):
            self.report(token.span(kind), 1024, "an ask takes its words in backticks", "write ask `the words`")
        if word == "(":
            self.depth += 1
            word = self.peek(token.end())[2]
            self.depth -= 1
            return word == ".."
        return word in ("`", "..")

    def ask(self, phrase: Phrase, rival: Enclosure | None) -> Phrase:
        """Read what follows `ask` or `..`."""
        if phrase.form == "ask" and self.is_async:
            if self.lambdas or self.scope == "class":
                self.cannot_await(phrase, "a lambda" if self.lambdas else "a class body")
            else:
                phrase.awaited = True
                self.awaited.append(phrase)
        token, kind, word = self.peek_on(phrase.end)
        if word == "with":
            name, name_kind, word = self.peek_on(token.end())
            phrase.with_start, phrase.end = token.start(kind), token.end()
            if name_kind == NAME and word not in KEYWORDS and "." not in word:
                phrase.model, phrase.end = name.span(NAME), name.end()
            else:
                hint = "write with fast, for a model named in the config; .with_model(...) takes any expression"
                self.report(token.span(kind), 1024, "`with` takes the bare name of a model", hint)
                phrase.end = name.end() if name_kind in (NAME, STRING) else phrase.end
            token, kind, word = self.peek_on(phrase.end)
        if word == "`":
            self.parts(phrase, rival)
        elif word == ".." and phrase.form == "ask":
            inner = self.ask(Phrase("stored", *token.span(kind)), rival)
            phrase.intent, phrase.end = (inner.start, inner.end), inner.end
        elif word == "(" or (kind == NAME and word not in KEYWORDS):
            self._intent(phrase, token, rival)
        else:
            self.report((phrase.start, phrase.end), 1001, "a text must follow this", "add the words in backticks")
        self.nodes.append(phrase)
        self.intents.append(phrase)
        return phrase

    def cannot_await(self, phrase: Phrase, where: str) -> None:
        hint = "use a list comprehension or an inner async def, or build intents with `..` and ask gather(...)"
        message = f"inside an `async def`, an ask in {where} cannot be awaited"
        self.report((phrase.start, phrase.keyword_end), 2001, message, hint)
        phrase.awaited = False

    def _intent(self, phrase: Phrase, token: Token, rival: Enclosure | None) -> None:
        start = token.start(token.lastindex or 0)
        if end := self.refuse_prefix(token):
            phrase.parts.append(self.text(token.end()))
            phrase.end = end
            return self.parts(phrase, rival)
        phrase.end, call = self.operand(start, token.end(), is_intent=True, under_ask=True)
        phrase.over_lines = not self.depth and self.source.find("\n", start, phrase.end) >= 0
        if call:
            self._take(phrase, call)
        else:
            phrase.intent = start, phrase.end
        code = self.quote(start, phrase.end) if phrase.form == "stored" else ""
        if code and not call:
            hint = f"write {code} alone: it is an intent already. To run it, write ask {code}"
            self.report((phrase.start, phrase.end), 1024, "`..` goes before a text", hint)
        token, kind, word = self.peek_on(phrase.end)
        if word == ":":
            self._no_type(phrase, token, rival)
        elif word == "[" and call:
            self._call_beside_tools(self.tools(token.start(kind)))
        elif kind == NAME and word not in KEYWORDS and not call and not self.starts_line(token):
            hint = f"if it holds your words, put it in a text: ask `${{{self.quote(start, phrase.end)}}}` {word}"
            self.report((start, phrase.end), 1024, "an ask that has values starts with a text", hint)
        elif word in ("`", "["):
            hint = f"start with the words: ask `what you want from` {self.quote(start, phrase.end)}"
            self.report(token.span(kind), 1024, "an ask that has words or tools starts with a text", hint)

    def _take(self, phrase: Phrase, call: CallIntent) -> None:
        phrase.call = call
        self.nodes.pop()

    def _call_beside_tools(self, tools: Tools) -> None:
        hint = "ask twice: first with the tools, then pass that answer to the call as a value"
        self.report((tools.start, tools.end), 2019, "an ask takes a tool list or a call, not both", hint)

    def _no_type(self, phrase: Phrase, colon: Token, rival: Enclosure | None) -> None:
        """Check a colon after a call intent or an INTENT, which take no type."""
        if rival is Enclosure.HEADER:
            written = _TYPE_IN_HEADER.match(self.source, colon.end())
            if not written:
                return
            end = written.end()
        elif rival is Enclosure.PARAMETERS:
            return
        elif rival:
            return self._two_colons(phrase)
        else:
            end = (self.type(colon.end()) or colon.span())[1]
        span = colon.end() - 1, end
        if phrase.call:
            hint = "remove the type: the ask's value is what the function returns"
            self.report(span, 2020, "a call intent takes no type", hint)
        else:
            hint = f"write {self.quote(phrase.start, phrase.end)}, and give the type where the intent is built"
            self.report(span, 1024, "an intent has its type already", hint)
        phrase.end = end

    def _two_colons(self, phrase: Phrase) -> None:
        hint = f"put the ask in parentheses, with its type if it has one: ({self.quote(phrase.start, phrase.end)})"
        self.report((phrase.start, phrase.end), 1023, "the colon after this ask could be its own or Python's", hint)

    def parts(self, phrase: Phrase, rival: Enclosure | None) -> None:
        parts, last_starts_line, problems = phrase.parts, False, len(self.problems)
        while True:
            token, kind, word = self.peek_on(phrase.end)
            start = token.start(kind)
            if word == "`":
                parts.append(self.text(start))
            elif word == "[":
                parts.append(self.tools(start))
            elif (kind == NAME and word not in KEYWORDS) or word in ("(", "{"):
                intents = len(self.intents)
                if word == "ask" and self.peek(token.end())[2] == "`":
                    end, call = self.ask(Phrase("ask", start, token.end()), rival).end, None
                else:
                    end, call = self.operand(start, token.end(), is_intent=False, under_ask=phrase.form != "context")
                if call and phrase.form != "context":
                    phrase.end = end
                    return self._last_call(phrase, call, rival)
                if len(self.intents) > intents:
                    self.forbid_intents(intents, "a value")
                elif isinstance(parts[-1], Value):
                    before, this = self.quote(parts[-1].start, parts[-1].end), self.quote(start, end)
                    hint = f"put a text between them: {before} `and` {this}"
                    label = f"this follows `{before}` with no words between"
                    self.report((start, end), 1020, "two values in a row", hint, label)
                parts.append(Value(start, end))
                last_starts_line = not self.depth and self.starts_line(token)
            elif word == "..":
                intents = len(self.intents)
                parts.append(Value(start, self.ask(Phrase("stored", start, token.end()), rival).end))
                self.forbid_intents(intents, "a value")
            elif kind in (STRING, NUMBER, TEMPLATE) or word in CONSTANTS:
                end = self.template(token) if kind == TEMPLATE else token.end()
                hint = f"write it in the text, or in parentheses to send it as data: ({self.quote(start, end)})"
                self.report((start, end), 1024, "a literal cannot be a value", hint)
                parts.append(Value(start, end))
            else:
                break
            phrase.end = parts[-1].end
        self.refuse_inner_backticks(phrase, problems)
        if word == ":":
            self._colon(phrase, token, rival)
        elif phrase.form == "context":
            return
        elif self.source.startswith("->", start) or (word == "as" and not rival and not self.depth):
            hint = f"write it after a colon: {self.quote(phrase.start, phrase.end)}: TYPE"
            self.report((start, start + 2), 1024, "the type of an answer does not go here", hint)
        elif word == "." or (kind == OPERATOR and isinstance(parts[-1], Value)):
            hint = f"put parentheses around the ask, ({self.quote(phrase.start, phrase.end)}), or around the value"
            self.report(token.span(kind), 1023, f"this `{word}` could belong to the last part or to the answer", hint)
        if last_starts_line and not phrase.colon and isinstance(parts[-1], Value) and phrase.form != "context":
            message = "this line could be the last value of the ask above, or a statement that is indented too far"
            hint = "end the ask with a type, such as `: str`, or move this line back"
            self.report((parts[-1].start, parts[-1].end), 1023, message, hint)

    def _last_call(self, phrase: Phrase, call: CallIntent, rival: Enclosure | None) -> None:
        self._take(phrase, call)
        token, kind, word = self.peek_on(phrase.end)
        lists = [part for part in phrase.parts if isinstance(part, Tools)]
        if lists or word == "[":
            self._call_beside_tools(lists[0] if lists else self.tools(token.start(kind)))
        elif word == ":":
            self._no_type(phrase, token, rival)
        elif word in ("`", "(", "{") or (kind == NAME and word not in KEYWORDS):
            hint = "move the words and values before the call"
            self.report((call.start, call.end), 2010, "a call intent must be the last part of its ask", hint)

    def _colon(self, phrase: Phrase, colon: Token, rival: Enclosure | None) -> None:
        if rival and rival is not Enclosure.HEADER:
            return self._two_colons(phrase)
        phrase.type = self.type(colon.end())
        if not phrase.type and rival:
            return
        phrase.colon = colon.end() - 1
        phrase.end = phrase.type[1] if phrase.type else colon.end()
        if not phrase.type:
            return self.refuse_missing_type(phrase)
        token, kind, word = self.peek(phrase.end)
        if word == "(" and token.start(kind) == phrase.end:
            self.refuse_called_type(phrase, phrase.type[0])
        elif word in ("(", ".") or (word == "[" and self.source[phrase.end - 1] == "]"):
            hint = f"put the ask in parentheses, ({self.quote(phrase.start, phrase.end)}), or give the type a name"
            self.report(token.span(kind), 1023, f"this `{word}` could belong to the type or to what follows it", hint)
        elif word == "or":
            self.refuse_or_in_type(phrase, token)
        elif word in ("[", "`"):
            hint = "move texts and tool lists before the colon; a type's own `[` touches its name"
            self.report(token.span(kind), 1024, "an ask ends at its type", hint)

    def bare_texts(self, start: int, rival: Enclosure | None) -> Phrase:
        """Read texts with no keyword before them: a plain `str` or, with a type, what may be a slot."""
        phrase = Phrase("texts", start, start)
        while True:
            text: Text = self.text(start)
            phrase.parts.append(text)
            phrase.end = text.end
            token, kind, word = self.peek(text.end)
            if word != "`":
                break
            start = token.start(kind)
        if word == ":" and not rival:
            self._colon(phrase, token, None)
            self.intents.append(phrase)
        elif kind in (STRING, TEMPLATE) or (kind == NAME and word not in KEYWORDS):
            hint = f"write ask before the text to send both to the model, or ${{{word[:40]}}} inside it"
            hint = hint if kind == NAME else "join them with +"
            self.report(token.span(kind), 1024, "this follows a text that is not part of an ask", hint)
        self.nodes.append(phrase)
        return phrase
