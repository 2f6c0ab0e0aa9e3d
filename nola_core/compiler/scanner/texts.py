"""Backtick texts, and Python's f-strings and t-strings, which nest code in the same way."""

import codecs
import os.path
import re

from nola_core.compiler.nodes import CONFLICT, Piece, Span, Text
from nola_core.compiler.scanner.tokens import END, TEMPLATE, Enclosure, Reader, Token

_SIMPLE = re.compile(r"[^`\\{\n]*+`")
_NAME = r"[^\W\d]\w*+"
_CODE = r"[^][(){}`\\\n]"
_TRAILERS = rf"(?:\.{_NAME}|\[{_CODE}++\]|\((?:{_CODE}|[(\[]{_CODE}*+[)\]])*+\))*+"
_OPERAND = rf"""(?:{_NAME}|(?:"[^"{{}}`\n]{{0,9}}"|'[^'{{}}`\n]{{0,9}}')(?=\.join\()){_TRAILERS}"""
_ARITHMETIC = rf"(?:(?:[+*]| [-+*/] )[\d.]++| [+*] {_OPERAND}| [-/] {_OPERAND}(?=:))*+"
# A spec that is only a number or a word is left out, since {id:1} and {color:red} are data.
_SPEC = r"(?![-\d.]++\}|\w++\})(?:[^{}`\n]?[<>^])?[-+]?#?\d*+[,_]?(?:\.\d++)?[bdefgsxX%]?(?<!:)"
_FORMAT = rf"=?(?:![rsa])?(?::(?:%[^{{}}`\n]++|0\d++|\d*+[dfs]|\.\d++|{_SPEC}))?"
# What an f-string or Jinja would fill in. JSON, sets and most code do not match.
_FIELD = rf"\{{{_OPERAND}{_ARITHMETIC}(?P<format>{_FORMAT})\}}|\{{\{{ (?P<jinja>{_OPERAND}) \}}\}}"
_STOP = re.compile(rf"\\N\{{[\w -]*\}}|\\\$\{{|\\[^\r\n]|\$\{{|[`\n]|{_FIELD}")
_DOTTED = re.compile(rf"\{{{_NAME}(?:\.{_NAME})*\}}")
_BEFORE_LATEX_GROUP = re.compile(r"(?:\\[A-Za-z]+|[\^}]|\b[A-Za-z]_)\Z")
# LaTeX commands that start with \n, \r or \t. The short ones count only where no line of prose would start.
LATEX_COMMAND = re.compile(
    r"\\(?:n(?:eq|abla|otin|ewline|ewcommand|ewpage|oindent|onumber|leq|geq|mid|exists|subseteq|ormalsize)"
    r"|r(?:ho|ight|ightarrow|ightleftharpoons|angle|ceil|floor|brace|vert|Vert|enewcommand)"
    r"|t(?:imes|heta|au|anh|ilde|frac|herefore|riangle|ext(?:bf|it|tt|rm|sf|sc|color|width|style)?))(?![A-Za-z])"
    r"|(?<=[ $({^_=])\\(?:ne|neg|ni|not|nu|ref|rm|tag|tan|to|top)(?![A-Za-z.):])"
)
_WINDOWS_PATH = re.compile(r"(?<!\w)[CD]:(?:\\\w\w[\w.-]*+)++")
_ESCAPE = re.compile(r"\\(?:N\{[\w -]*\}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{1,3}|.|\Z)", re.S)
# \a, \b, \f and \v are left out: in a prompt they start \alpha, \beta, \frac or \vec, or belong to a regex.
_ESCAPES = dict(zip("`${\\'\"nrt", "`${\\'\"\n\r\t", strict=True))
_TEMPLATE_STOP = re.compile(r"""\\N\{|\\\r?[^{}]|[{}"'\n]""")
_LOOKS_OPENING = re.compile(r"(?<=[^\s] |.[(\[=.])`[\w$]")


def margin_of(text: str) -> int:
    """The length of the indent that a text's later lines share. It is no part of the words."""
    later = text.removesuffix("`").split("\n")[1:]
    indents = [line[: len(line) - len(line.lstrip(" \t"))] for line in later if line.strip(" \t\r")]
    return len(os.path.commonprefix(indents))  # noqa: RUF071 (these are not paths)


def unfilled_fields(words: str) -> list[re.Match[str]]:
    """Where the words hold what an f-string would have filled in, such as {name}, {row["id"]} or {n:.2f}."""
    return [found for found in re.finditer(_FIELD, words) if not _is_latex_group(found)]


def hole_for(field: re.Match[str]) -> str:
    """The `${}` hole that means what one of `unfilled_fields` was meant to."""
    found = field[0]
    quote = "'" if '"' in found else '"'
    return f"${{f{quote}{found}{quote}}}" if field["format"] else f"${{{field['jinja'] or found[1:-1]}}}"


def _is_latex_group(field: re.Match[str]) -> bool:
    """As in \\sqrt{f(x)} or x_{i+1}. A plain {name} never counts, since it may well be a variable there."""
    start = field.start()
    return not _DOTTED.fullmatch(field[0]) and bool(_BEFORE_LATEX_GROUP.search(field.string, max(start - 20, 0), start))


class TextReader(Reader):
    def text(self, start: int) -> Text:
        simple = _SIMPLE.match(self.source, start + 1)
        if simple:
            end = simple.end()
            return Text(start, end, [Piece("words", start, end, self.source[start + 1 : end - 1])])
        if start not in self.texts:
            self.texts[start] = self._text(start)
        return self.texts[start]

    def _text(self, start: int) -> Text:
        source = self.source
        limit = self._likely_end(start) if start >= self.recover_from else len(source)
        lines: list[list[Piece]] = [[]]
        position = words_start = start + 1
        while stop := _STOP.search(source, position, limit):
            found, position = stop[0], stop.end()
            if found[0] == "{":
                if not _is_latex_group(stop):
                    self._refuse_field(stop)
            elif found[0] != "\\":
                lines[-1].append(Piece("words", words_start, stop.start()))
                if found == "`":
                    break
                if found == "\n":
                    lines.append([])
                else:
                    position = self._hole(position, lines[-1])
                words_start = position
        else:
            position = max(limit, words_start)
            lines[-1].append(Piece("words", words_start, position))
            self.never_closed(start, "`", "a backtick; one inside the words is written \\`")
        if len(lines) == 1:
            pieces = [self._words(p.start, p.end) if p.kind == "words" else p for p in lines[0]]
            return Text(start, position, pieces)
        if _LOOKS_OPENING.match(source, position - 1):
            self.doubt = min(self.doubt, self.statement_start)
        return Text(start, position, self._dedent(lines, source[start:position]))

    def _refuse_field(self, field: re.Match[str]) -> None:
        found = field[0]
        hole = hole_for(field)
        hint = f"write {hole} to put its value into the words, or \\{found} to send the braces"
        if all(name.isidentifier() for name in hole[2:-1].split(".")):
            hint = f"to send it as data, put it after the text: ask `...` {hole[2:-1]}. Or {hint}"
        self.report(field.span(), 2024, f"{found} would be sent as it is written, not as its value", hint)

    def _likely_end(self, start: int) -> int:
        """In a file with errors, a text is cut at its line's end if the next backtick seems to open another."""
        following = self.source.find("`", start + 1)
        if following >= 0 and not _LOOKS_OPENING.match(self.source, following):
            return len(self.source)
        line_end = self.source.find("\n", start, len(self.source) if following < 0 else following)
        return len(self.source) if line_end < 0 else line_end - (self.source[line_end - 1] == "\r")

    def _hole(self, start: int, pieces: list[Piece]) -> int:
        intents = len(self.intents)
        run = self.nested(start, Enclosure.HOLE)
        self.forbid_intents(intents, "a `${}` hole")
        kind = run.stop.lastindex or END
        stop, end = run.stop[kind], run.stop.start(kind)
        if stop == "}" and run.last == start:
            self.report((start - 2, end + 1), 1001, "this hole is empty", "put an expression in it, or write \\${}")
        elif stop == "}":
            # The value says whether the expression can stand as an argument without parentheses of its own.
            is_bare = run.has_comma or self.peek(start)[2] == "yield"
            pieces.append(Piece("hole", start, end, "()" if is_bare else ""))
        elif stop in (":", "!", "=") and (rest := re.compile(r"[^}`\n]{0,200}\}").match(self.source, end)):
            hint = f'format it with an f-string: ${{f"{{{self.quote(start, rest.end())}"}}'
            self.report((end, rest.end() - 1), 1024, "a hole takes no format or conversion", hint)
            pieces.append(Piece("hole", start, run.last))
            return rest.end()
        else:
            self.never_closed(start - 2, "${", "`}`, or write \\${ to send it as it is")
            return run.last
        return end + 1

    def _dedent(self, lines: list[list[Piece]], raw: str) -> list[Piece]:
        source = self.source
        margin = margin_of(raw)
        filled = [len(line) > 1 or bool(source[line[0].start : line[0].end].strip(" \t\r")) for line in lines]
        first = filled.index(True) if True in filled else 0
        last = len(lines) - 1 - filled[::-1].index(True) if True in filled else -1
        pieces = []
        for number, line in enumerate(lines):
            if number:
                start = line[0].start
                is_kept = first <= number <= last
                skipped = min(margin, line[0].end - start) if filled[number] else line[0].end - start
                newline = "\r\n" if source[start - 2] == "\r" else "\n"
                indent = " " * margin if is_kept or number == len(lines) - 1 else ""
                pieces.append(Piece("gap", start - 1, start, newline + indent))
                line[0] = Piece("words", start + skipped, line[0].end)
            if first <= number <= last:
                pieces += [self._words(p.start, p.end) if p.kind == "words" else p for p in line[:-1]]
                start, end = line[-1].start, line[-1].end
                end -= end > start and source[end - 1] == "\r"
                pieces.append(self._words(start, end, "\n" if number < last else ""))
        if "\n<<<<<<< " in raw and "\n>>>>>>> " in raw:
            at = lines[0][0].start + raw.index("\n<<<<<<< ")
            self.report((at, at + 7), 1001, *CONFLICT)
        return pieces

    def _words(self, start: int, end: int, line_break: str = "") -> Piece:
        raw = self.source[start:end]
        if "\\" not in raw:
            return Piece("words", start, end, raw + line_break)
        for path in _WINDOWS_PATH.finditer(self.source, start, end):
            # With no backslash but those of \n, it is more likely a list of options: C:\nred\nD:\nblue.
            if re.search(r"\\[^n]", path[0]) and (escape := re.search(r"\\[nrt0-7]", path[0])):
                doubled = path[0].replace("\\", "\\\\")
                self.report(path.span(), 1026, f"the {escape[0]} in this path is read as an escape", f"write {doubled}")
        if (len(raw) - len(raw.rstrip("\\"))) % 2:
            line_break = ""
        words = _ESCAPE.sub(lambda found: self._escape(found[0], (start + found.start(), start + found.end())), raw)
        return Piece("words", start, end, words + line_break)

    def _escape(self, escape: str, span: Span) -> str:
        letter = escape[1:2]
        if command := LATEX_COMMAND.match(self.source, span[0]):
            name, meant = command[0], {"n": "a line break", "r": "a carriage return", "t": "a tab"}[letter]
            hint = (
                f"write \\{name} for the LaTeX command, or {escape}${{'{name[2:]}'}} for {meant} before those letters"
            )
            self.report(command.span(), 1026, f"{name} would be sent as {meant} and `{name[2:]}`", hint)
        if not letter or letter in _ESCAPES:
            return _ESCAPES.get(letter, "")
        if letter == "0" or (letter in "1234567" and len(escape) > 2):  # \1 alone is a regex's backreference
            return chr(int(escape[1:], 8))
        if letter in "xuUN":
            try:
                return codecs.decode(escape, "unicode_escape")
            except UnicodeError:
                self.report(span, 1001, f"{escape} is not a whole, valid escape", "write \\\\ for a backslash")
        return escape

    def template(self, opening: Token) -> int:
        """Pass over an f-string or t-string, by the rules of 3.12, and give its end."""
        source, head = self.source, opening[TEMPLATE]
        quote, is_raw = head.lstrip("rRbBuUfFtT"), "r" in head.lower()
        position, fields = opening.end(), 0
        nodes, problems, intents, awaited = len(self.nodes), len(self.problems), len(self.intents), len(self.awaited)
        while stop := _TEMPLATE_STOP.search(source, position):
            found, position = stop[0], stop.end()
            if source.startswith(quote, stop.start()):
                position = stop.start() + len(quote)
                break
            if found == "\n" and len(quote) == 1 and not fields:
                position -= 1
                break
            if found == "\\N{":
                position -= is_raw
            elif found == "}":
                fields -= fields > 0
            elif found == "{" and not fields and source.startswith("{", position):
                position += 1
            elif found == "{":
                position, fields = self.nested(position, Enclosure.FIELD).last, fields + 1
        else:
            position = len(source)
        if len(self.nodes) > nodes:
            node = self.nodes[-1]
            del self.nodes[nodes:], self.problems[problems:], self.intents[intents:], self.awaited[awaited:]
            hint = "give it a name on a line of its own, and use that name here"
            self.report((node.start, node.end), 1024, "Nola syntax cannot stand inside an f-string", hint)
        return position
