"""The walk over ordinary Python. It keeps just enough of Python's grammar to place the Nola forms that it meets."""

from nola_core.compiler.nodes import Parameter, Phrase, Text
from nola_core.compiler.scanner.phrases import PhraseReader
from nola_core.compiler.scanner.tokens import (
    CLOSERS,
    CONSTANTS,
    END,
    KEYWORDS,
    NAME,
    NEWLINE,
    OPERATOR,
    PUNCTUATION,
    STRING,
    TEMPLATE,
    Enclosure,
    Run,
    Token,
    in_brackets,
    in_line,
)

# What the previous token was, where its own text does not matter. After these a bracket is a call or a subscript.
_NAMED, _UNNAMED = "a name, attribute or subscript", "another operand"
_FOR_IN = "the `in` of a `for`"
_OPENS_TEST = frozenset({"if", "elif", "while", "assert"})
_SPECIAL = KEYWORDS - CONSTANTS | {"ask"}
# Between a token of each set, an ask is a whole operand: no operator takes its answer first.
_BEFORE_OPERAND = frozenset({"", "=", ":=", ",", ":", "not", "and", "or", "return", "yield", "else"}) | _OPENS_TEST
_AFTER_OPERAND = frozenset({":", ",", ";", "and", "or", "if", "else", "for", "async", ")", "]", "}"})
_DISPLAYS = {"(": Enclosure.PARENS, "[": Enclosure.LIST, "{": Enclosure.BRACES}
_STOPS = {
    Enclosure.STATEMENT: {";"},
    Enclosure.HEADER: {";", ":"},
    Enclosure.ANNOTATION: {",", "=", ":", ":="},
    Enclosure.HOLE: {":", "!", "="},
    Enclosure.FIELD: {":", "!", "=", ":="},
}
_OWNS_COLON = Enclosure.HEADER, Enclosure.SUBSCRIPT, Enclosure.FIELD


class ExpressionReader(PhraseReader):
    in_infer_header = False
    # For the statement reader: where the first `if` outside brackets stands, and whether there is an `=`.
    guard = 0
    assigns = False

    def run(self, position: int, place: Enclosure) -> Run:
        source, run = self.source, Run()
        match = (in_brackets if self.depth else in_line).match
        stops = _STOPS.get(place, ())
        may_be_unclosed = self.depth and position >= self.recover_from
        previous, primary, entry = "", position, position
        lambdas: list[bool] = []  # the open ones, and whether each has reached its body
        heads = 0  # how many of them are still in their parameters
        test = ""  # the keyword that tests the truth of the expression being read
        is_for_target = False
        is_keyed = False  # past the colon of a dict entry
        awaited, first_iterable = len(self.awaited), [-1, -1]

        while True:
            token = match(source, position)
            assert token
            kind = token.lastindex or END
            word, last, position = token[kind], position, token.end()
            if (
                may_be_unclosed
                and word not in CLOSERS
                and self.starts_line(token)
                and not self.is_indented(position - len(word))
            ):
                break

            if kind == NAME:
                if previous == ".":
                    previous = _NAMED
                    continue
                if word not in _SPECIAL or (word == "ask" and not self.is_ask(position)):
                    previous, primary = _NAMED, position - len(word)
                    continue
                if word != "ask":
                    if word == "lambda":
                        lambdas.append(False)
                        heads += 1
                    elif word == "yield" and self.scope == "infer" and not self.lambdas:
                        hint = "return a list, or move the loop into a plain generator"
                        self.report(token.span(kind), 1004, "an infer function cannot be a generator", hint)
                    elif word == "if" and not self.depth:
                        self.guard = min(self.guard, last)
                    elif word == "for" and self.depth:
                        self._end_lambdas(lambdas)
                        run.is_comprehension = is_keyed = True
                    if run.is_comprehension and first_iterable[1] < 0:
                        if first_iterable[0] < 0 and word == "in":
                            first_iterable[0] = len(self.awaited)
                        elif first_iterable[0] >= 0 and word in ("for", "if"):
                            first_iterable[1] = len(self.awaited)
                    if word in _OPENS_TEST:
                        test = word
                    elif word in ("else", "for", "lambda"):
                        test = ""
                    if word == "in" and is_for_target:
                        word = _FOR_IN
                    is_for_target = word == "for"
                    previous = previous if (previous, word) == ("is", "not") else word
                    continue
            elif kind in (PUNCTUATION, OPERATOR):
                if word in CLOSERS:
                    if self.depth:
                        break
                    previous = word
                    continue
                if word not in ("(", "[", "{", "`", ".."):
                    if lambdas and word in (",", ":"):
                        self._end_lambdas(lambdas)
                        if lambdas and word == ":":
                            lambdas[-1], heads, self.lambdas = True, heads - 1, self.lambdas + 1
                            previous = word
                            continue
                    if heads:
                        pass
                    elif word in stops:
                        break
                    elif word == ",":
                        run.has_comma, is_keyed, test = True, run.is_comprehension, ""
                        if place is Enclosure.TOOLS:
                            self._entry(run, entry, last)
                            entry = position
                    elif word == ":":
                        is_keyed, test = True, ""
                    elif word == "=" and not self.depth:
                        self.assigns = True
                    elif word == "." and place is Enclosure.PARAMETERS and previous in ("", ","):
                        position, word = self._parameter(token), _UNNAMED
                    if word == "...":
                        word, primary = _UNNAMED, position - 3
                    previous = word
                    continue
            elif kind in (NEWLINE, END):
                break
            else:
                if previous is not _UNNAMED:
                    primary = token.start(kind)
                position = self.template(token) if kind == TEMPLATE else position
                previous = _UNNAMED
                continue

            # What is left opens something: a bracket, a text, `..` or an ask.
            start = token.start(kind)
            if previous is _NAMED or previous is _UNNAMED:
                if word == "[":
                    inner = self.brackets(start, Enclosure.SUBSCRIPT)
                    self.no_slots(inner.slots)
                    position, previous = inner.end, _NAMED
                    continue
                marker = self.marker(start) if word == "`" and start == last else None
                if marker or word == "(":
                    opening = marker.end if marker else start
                    position = self.call((primary, last), marker, opening, previous is _NAMED)[0]
                    previous = _UNNAMED
                    continue
                if word == "..":
                    previous = word
                    continue
                if word == "ask":
                    hint = "put `=`, a comma or an operator before it"
                    self.report((start, position), 1024, "this ask follows a value with nothing between", hint)
                elif word == "`":
                    hint = "a text takes no prefix. Put a comma or an operator before it, or ask before its first part"
                    self.report((start, position), 1024, "this text follows a value with nothing between", hint)

            if word in _DISPLAYS:
                inner = self.brackets(start, _DISPLAYS[word])
                position, slots, untyped = inner.end, inner.slots, inner.untyped
                if word != "(" or inner.has_comma or inner.is_comprehension:
                    if untyped and place is Enclosure.CALL and not run.has_comma:  # as in any([...])
                        run.untyped = untyped
                    untyped = None
                if slots and (inner.is_comprehension or (word == "(" and not inner.has_comma)):
                    self.no_slots(slots)
                    slots = None
            else:
                is_key = place is Enclosure.BRACES and not is_keyed
                rival = Enclosure.PARAMETERS if heads else place if is_key or place in _OWNS_COLON else None
                phrase = self._phrase(token, previous, rival)
                if not phrase:
                    previous = word
                    continue
                position, slots = phrase.end, [phrase] if _may_be_slot(phrase) else None
                untyped = [phrase] if phrase.form == "ask" and _is_untyped(phrase) else None
                if phrase.form != "texts" and _is_untyped(phrase):
                    is_next_key = place is Enclosure.BRACES and is_keyed
                    if heads or is_next_key or test == "assert" or place is Enclosure.PARAMETERS:
                        is_refused = self.refuse_lost_part(phrase, comma="clear")
                    elif place is Enclosure.STATEMENT and previous in ("", "=") and not run.has_comma:
                        is_refused = self.refuse_lost_part(phrase, comma="unlikely")
                    else:
                        is_refused = self.refuse_lost_part(phrase, comma="unclear")
                    untyped = None if is_refused else untyped
            if slots:
                is_element = previous in ("", ",") or previous == ("=" if place is Enclosure.CALL else is_keyed and ":")
                if is_element and not lambdas and self.peek(position)[2] in (",", ")", "]", "}"):
                    run.slots = run.slots or []
                    run.slots += slots
                else:
                    self.no_slots(slots)
            if untyped and previous in _BEFORE_OPERAND:
                self._untyped_operand(run, place, untyped, position, is_tested=bool(test) or previous == "not")
            elif untyped and previous == _FOR_IN and self.peek(position)[2] in _AFTER_OPERAND:
                self._untyped_iterable(untyped[0])
            previous, primary = _UNNAMED, start

        run.stop, run.last = token, last
        if lambdas:
            self.lambdas -= sum(lambdas)
        if place is Enclosure.TOOLS:
            self._entry(run, entry, last)
        elif run.is_comprehension and place in (Enclosure.PARENS, Enclosure.CALL, Enclosure.HOLE):
            self._generator(awaited, *first_iterable)
        elif place in _STOPS and place is not Enclosure.HOLE:
            self.no_slots(run.slots)
        return run

    def _phrase(self, token: Token, previous: str, rival: Enclosure | None) -> Phrase | None:
        kind = token.lastindex or END
        word, (start, end) = token[kind], token.span(kind)
        if word == "`":
            return self.bare_texts(start, rival)
        if word == "ask":
            if previous == "await":
                self.report((start, end), 1024, "an ask awaits by itself in an `async def`", "remove the `await`")
            return self.ask(Phrase("ask", start, end), rival)
        if previous in ("from", "...", ".", ".."):
            return None
        if self.peek(end)[2] in (",", ")"):
            hint = "write a slot for each argument that the model should fill: f(`what it is`: str)"
            self.report((start, end), 1004, "`..` alone as an argument is reserved", hint)
            return None
        return self.ask(Phrase("stored", start, end), rival)

    def _end_lambdas(self, lambdas: list[bool]) -> None:
        while lambdas and lambdas[-1]:
            self.lambdas -= lambdas.pop()

    def _entry(self, run: Run, start: int, end: int) -> None:
        if end > start:
            token, kind, _ = self.peek(start)
            run.entries = run.entries or []
            run.entries.append((token.start(kind), end))

    def _untyped_operand(self, run: Run, place: Enclosure, asks: list[Phrase], end: int, is_tested: bool) -> None:
        """Refuse these asks if their truth is tested here. Otherwise the code around this run may yet test it."""
        token, kind, word = self.peek(end)
        if word in ("is", "==", "!=") and self.peek(token.end())[2] in ("True", "False"):
            return self.forbid_truth_test(asks, "its answer is a str, and never True or False")
        if word not in _AFTER_OPERAND and kind not in (NEWLINE, END):
            return
        if is_tested or word == "and":
            self.forbid_truth_test(asks)
        elif word == "or" and self.peek(token.end())[1] not in (STRING, TEMPLATE) and self.peek(token.end())[2] != "`":
            self.forbid_truth_test(asks, may_be_default=True)
        elif not (place is Enclosure.CALL and run.has_comma):
            run.untyped = run.untyped or []
            run.untyped += asks

    def _untyped_iterable(self, ask: Phrase) -> None:
        hint = f"ask for a list: {self.quote(ask.start, ask.end)}: list[str]. For the characters, end it with `: str`"
        message = "this ask has no type, so the loop would go over the characters of its answer"
        self.report((ask.start, ask.end), 1018, message, hint)

    def _generator(self, since: int, iterable_start: int, iterable_end: int) -> None:
        """Only a generator expression's first iterable runs where the expression stands."""
        iterable_end = len(self.awaited) if iterable_end < 0 else iterable_end
        iterable_start = iterable_end if iterable_start < 0 else iterable_start
        for phrase in self.awaited[since:iterable_start] + self.awaited[iterable_end:]:
            self.cannot_await(phrase, "a generator expression")
        self.awaited[since:] = self.awaited[iterable_start:iterable_end]

    def _parameter(self, dot: Token) -> int:
        name, kind, word = self.peek(dot.end())
        if kind != NAME or name.start(kind) != dot.end():
            return dot.end()
        if not self.in_infer_header:
            message = f"only an infer function has context parameters such as `.{word}`"
            self.report((dot.end() - 1, name.end()), 1010, message, "write `infer def`, or remove the dot")
        colon, _, word = self.peek(name.end())
        annotation = None
        if word == ":":
            first, kind, _ = self.peek(colon.end())
            end = self.run(colon.end(), Enclosure.ANNOTATION).last
            annotation = (first.start(kind), end) if end > colon.end() else None
        elif word in ("[", "(", "."):
            hint = f"write .{name[NAME]}: TYPE"
            self.report(colon.span(colon.lastindex or 0), 1001, "a parameter's type follows a colon", hint)
        self.nodes.append(Parameter(dot.end() - 1, name.span(NAME), annotation))
        return self.nodes[-1].end


def _is_untyped(phrase: Phrase) -> bool:
    return bool(phrase.parts) and not (phrase.colon or phrase.call)


def _may_be_slot(phrase: Phrase) -> bool:
    if phrase.form == "texts":
        return phrase.type is not None
    is_lone = phrase.form == "stored" and bool(phrase.parts) and not (phrase.with_start or phrase.call)
    return is_lone and all(isinstance(part, Text) for part in phrase.parts)
