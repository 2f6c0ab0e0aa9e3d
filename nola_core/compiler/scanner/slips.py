"""Slips that would send the model something else than the author meant, and habits from other notations."""

import re
from typing import Literal

from nola_core.compiler.nodes import Phrase, Text, Value
from nola_core.compiler.scanner.operands import OperandReader
from nola_core.compiler.scanner.tokens import KEYWORDS, NAME, STRING, TEMPLATE, Enclosure, Token

_JOINTS = frozenset({",", "and", "or", "in", "not", "+", "%", "*"})
_TYPE_NAME = re.compile(r"None|str|int|float|bool|list|dict")
_CODE_SPAN = re.compile(r"(?<= `)[^\s`]{1,40}(?=`)")
_QUOTED = r"""(?:"[^"\n]*+"|'[^'\n]*+')"""
_LITERALS = re.compile(rf"(?:{_QUOTED}|-?\d+)(?: *\| *(?:{_QUOTED}|-?\d+))++|\[{_QUOTED}(?:, *{_QUOTED})++\]")
_DISPLAY_OF_TYPES = re.compile(r"\[[^\W\d][\w.| ]*+\]|\([^\W\d][\w.| ]*+(?:, *[^\W\d][\w.| ]*+)++\)")


class SlipReader(OperandReader):
    def refuse_lost_part(self, phrase: Phrase, comma: Literal["clear", "unclear", "unlikely"]) -> bool:
        """Refuse an untyped ask that seems to go on past its end, as in ask `compare` a, b. Returns whether it did.

        `comma` says how likely a comma is to be Python's here: it is before a dict's next key, and hardly in `x = ...`.
        """
        last = phrase.parts[-1]
        token, _, joint = self.peek(phrase.end)
        if joint not in _JOINTS or (joint == "," and comma == "clear"):
            return False
        if joint == "not":
            token, joint = self.peek(token.end())[0], "not in"
        following, kind, word = self.peek(token.end())
        start, end = following.span(kind)
        after = self.peek(end)[2]
        is_name = kind == NAME and word not in KEYWORDS and after not in ("=", "`") and not self._starts_ask(word, end)
        name = word + {"[": "[...]", "(": "(...)"}.get(after, "")
        # A call is taken for another value only beside a call, as in read(a), read(b).
        is_value = is_name and (after != "(" or self.source[last.end - 1] == ")")
        ask = self.quote(phrase.start, phrase.end)
        if isinstance(last, Value) and is_value and joint not in ("+", "%", "*"):
            fix = f"write {self.quote(last.start, last.end)} `{'and' if joint == ',' else joint}` {name}"
        elif joint == "," and comma == "unlikely" and (is_value or word in ("`", "[")):
            fix = "remove the comma"
        elif isinstance(last, Text) and joint in ("+", "%", "*"):
            is_unfinished = joint == "+" and self.source.endswith((" `", ":`", "\\n`"), 0, last.end)
            if not (is_name or is_unfinished or joint == "%"):
                return False
            fix = f"write {ask} {name if is_name else 'VALUE'}"
        else:
            return False
        if not (self.problems and self.problems[-1].start == phrase.end):  # A code span, which is reported already.
            message = (
                f"this ask ends at the `{joint}`, so {f'`{name}`' if is_name else 'what follows'} would not be sent"
            )
            hint = f"to send it, {fix}. To keep it out, end the ask with its type, such as {ask}: str"
            self.report((start, end), 1023, message, hint)
        return True

    def _starts_ask(self, word: str, end: int) -> bool:
        _, kind, following = self.peek(end)
        return word == "ask" and (kind in (NAME, STRING, TEMPLATE) or following in ("`", "..", "("))

    def refuse_inner_backticks(self, phrase: Phrase, since: int) -> None:
        """Markdown's code spans end a text: in `Fill the `b` field`, b is a value. This replaces vaguer errors."""
        parts = phrase.parts
        spans = [
            (part.start, part.end)
            for before, part, after in zip(parts, parts[1:], parts[2:], strict=False)
            if isinstance(before, Text) and isinstance(after, Text) and not isinstance(part, Text)
            if before.end == part.start and part.end == after.start
        ]
        if isinstance(parts[-1], Text) and (found := _CODE_SPAN.match(self.source, phrase.end)):
            spans.append(found.span())  # an operator or a keyword, as in `split at `,` please`
        if starts := {start for start, _ in spans}:
            self.problems[since:] = [problem for problem in self.problems[since:] if problem.start not in starts]
        for start, end in spans:
            code = self.quote(start, end)
            hint = f"write \\`{code}\\` for backticks in your words, or put spaces around {code} if it is code"
            self.report((start, end), 1027, f"the backtick before `{code}` ends the text, so it is read as code", hint)

    def refuse_prefix(self, name: Token) -> int:
        """Refuse f`...` after `ask`, unless it is the start of a call. Returns the text's end, or 0."""
        prefix = name[name.lastindex or 0]
        if prefix.lower() not in ("f", "r", "t", "rf", "fr") or not self.source.startswith("`", name.end()):
            return 0
        problems = len(self.problems)
        if self.marker(name.end()):
            return 0
        del self.problems[problems:]
        hint = f"remove the {prefix}. "
        hint += "A backslash is written \\\\" if prefix.lower() == "r" else "A value goes into the words as ${name}"
        self.report(name.span(NAME), 1024, "a text takes no prefix", hint)
        return self.text(name.end()).end

    def refuse_missing_type(self, phrase: Phrase) -> None:
        token, kind, word = self.peek(phrase.end)
        start = token.start(kind)
        if found := _LITERALS.match(self.source, start):
            values = re.findall(rf"{_QUOTED}|-?\d+", found[0])
            hint = f"write : Literal[{', '.join(values)}], with Literal from typing"
            self.report(found.span(), 1018, "a choice of values is written with Literal", hint)
        elif found := _DISPLAY_OF_TYPES.match(self.source, start):
            fix = f"{'list' if word == '[' else 'tuple'}[{found[0][1:-1]}]"
            self.report(found.span(), 1018, "this is a value, and not a type", f"write : {fix}", fix=fix)
        else:
            hint = "write a type on the colon's line, such as `: str` or `: list[Part]`, with no quotes"
            if word == "{":
                hint = "define a dataclass or a pydantic model with these fields, and write its name here"
            self.report((phrase.colon, phrase.end), 1018, "no type follows this colon", hint)

    def refuse_or_in_type(self, phrase: Phrase, keyword: Token) -> None:
        token, kind, word = self.peek(keyword.end())
        if phrase.type and _TYPE_NAME.fullmatch(word) and self.peek(token.end())[2] not in ("(", "."):
            hint = f"write : {self.quote(*phrase.type)} | {word}, or put the ask in parentheses"
            self.report(
                token.span(kind), 1023, f"the type ends at the `or`, so the model could not answer {word}", hint
            )

    def refuse_called_type(self, phrase: Phrase, start: int) -> None:
        end = self.brackets(phrase.end, Enclosure.CALL).end
        hint = f"name it first, Answer = {self.quote(start, end)}, and write : Answer"
        self.report((start, end), 1023, "an ask's type cannot be a call", hint)
        phrase.end = end
