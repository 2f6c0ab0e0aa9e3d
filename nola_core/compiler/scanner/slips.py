"""Slips that would send the model something else than the author meant, and habits from other notations."""

import re

from nola_core.compiler.nodes import Phrase, Text, Value
from nola_core.compiler.scanner.operands import OperandReader
from nola_core.compiler.scanner.tokens import KEYWORDS, NAME, STRING, TEMPLATE, Enclosure, Token

_CODE_SPAN = re.compile(r"(?<= `)[^\s`]{1,40}(?=`)")
_QUOTED = r"""(?:"[^"\n]*+"|'[^'\n]*+')"""
_LITERALS = re.compile(rf"(?:{_QUOTED}|-?\d+)(?: *\| *(?:{_QUOTED}|-?\d+))++|\[{_QUOTED}(?:, *{_QUOTED})++\]")
_DISPLAY_OF_TYPES = re.compile(r"\[[^\W\d][\w.| ]*+\]|\([^\W\d][\w.| ]*+(?:, *[^\W\d][\w.| ]*+)++\)")


class SlipReader(OperandReader):
    def refuse_lost_part(self, phrase: Phrase, is_comma_clear: bool) -> bool:
        """Refuse an untyped ask that seems to go on past its end, as in ask `compare` a, b. Returns whether it did."""
        last = phrase.parts[-1]
        token, _, joint = self.peek(phrase.end)
        if joint == "not":
            token, joint = self.peek(token.end())[0], "not in"
        following, kind, word = self.peek(token.end())
        start, end = following.span(kind)
        after = self.peek(end)[2]
        is_name = kind == NAME and word not in KEYWORDS and after != "=" and not self._starts_ask(word, end)
        this = word + ("[...]" if after == "[" else "(...)" if after == "(" else "")
        ask = self.quote(phrase.start, phrase.end)
        if isinstance(last, Value) and is_name and joint in (",", "and", "or", "in", "not in"):
            # A call is taken for another value only beside a call, as in read(a), read(b).
            is_other_work = after == "`" or (after == "(" and self.source[last.end - 1] != ")")
            if is_other_work or (joint == "," and is_comma_clear):
                return False
            sent = f"{self.quote(last.start, last.end)} `{'and' if joint == ',' else joint}` {this}"
        elif isinstance(last, Text) and joint in ("+", "%"):
            is_unfinished = self.source.endswith((" `", ":`", "\\n`"), 0, last.end)
            if not (joint == "%" or is_unfinished or is_name):
                return False
            this = this if is_name else "what follows"
            sent = f"{ask} {this if is_name else 'VALUE'}"
        else:
            return False
        if self.problems and self.problems[-1].start == phrase.end:
            return True
        message = f"this ask ends at the `{joint}`, so {this if ' ' in this else f'`{this}`'} would not be sent"
        hint = f"to send it, write {sent}. To keep it out, end the ask with its type, such as {ask}: str"
        self.report((start, end), 1023, message, hint)
        return True

    def _starts_ask(self, word: str, end: int) -> bool:
        _, kind, following = self.peek(end)
        return word == "ask" and (kind in (NAME, STRING, TEMPLATE) or following in ("`", "..", "("))

    def refuse_inner_backticks(self, phrase: Phrase, since: int) -> None:
        """Markdown's code spans end a text: in `Fill the `b` field`, b is a value. This explains any later problem."""
        parts = phrase.parts
        spans = [
            (part.start, part.end)
            for before, part, after in zip(parts, parts[1:], parts[2:], strict=False)
            if isinstance(before, Text) and isinstance(after, Text) and not isinstance(part, Text)
            if before.end == part.start and part.end == after.start
        ]
        if isinstance(parts[-1], Text) and (found := _CODE_SPAN.match(self.source, phrase.end)):
            spans.append(found.span())  # an operator or a keyword, as in `split at `,` please`
        for start, end in spans:
            self.problems[since:] = [problem for problem in self.problems[since:] if problem.start != start]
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

    def refuse_called_type(self, phrase: Phrase, start: int) -> None:
        end = self.brackets(phrase.end, Enclosure.CALL).end
        hint = f"name it first, Answer = {self.quote(start, end)}, and write : Answer"
        self.report((start, end), 1023, "an ask's type cannot be a call", hint)
        phrase.end = end
