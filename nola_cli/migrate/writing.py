"""The code of an ask, on the plain API or in Nola's syntax."""

import keyword
import re

import libcst as cst
from libcst.matchers import Comment, findall

from nola_cli.migrate.calls import ConvertibleCall
from nola_cli.migrate.messages import Code, Part, Words
from nola_cli.migrate.source import Source, last_name
from nola_core.compiler.scanner.texts import unfilled_fields

_WIDTH = 100
_CHUNK = re.compile(r"[^\n]{0,80}(?:\n+|\Z)|[^\n]{1,80} |[^ \n]+ ?| ")
_STATEMENTS = cst.Assign | cst.AnnAssign | cst.Return | cst.Expr


def config_name(call: ConvertibleCall, in_syntax: bool) -> str:
    """The model's name in the config. One model at two addresses gets two names."""
    if call.model_code:
        return call.model
    name = "@".join([call.model, *(code.split('"')[1].split("://")[-1] for code in call.client.options.values())])
    if in_syntax:  # `ask with` takes a bare name.
        name = re.sub(r"\W+", "_", name, flags=re.ASCII)
        return name if name.isidentifier() and not keyword.iskeyword(name) else f"model_{name}"
    return name


def fits_syntax(written: cst.BaseExpression) -> bool:
    """Whether a type can follow an ask's colon: names and subscripts, joined by `|`."""
    if written.lpar:
        return False
    if isinstance(written, cst.BinaryOperation) and isinstance(written.operator, cst.BitOr):
        return fits_syntax(written.left) and fits_syntax(written.right)
    return (
        fits_syntax(written.value) if isinstance(written, cst.Attribute | cst.Subscript) else bool(last_name(written))
    )


def plain_ask(source: Source, call: ConvertibleCall, ask: str) -> str:
    arguments = [*map(_argument, call.parts), [f"returns={_type(source, call)}"]]
    lines = [line for *first, last in arguments for line in (*first, f"{last},")]
    one_line = ", ".join(" ".join(argument) for argument in arguments)
    code = f"{ask}({_laid_out(source, call, lines, one_line)}){_settings(call, in_syntax=False)}"
    return _awaited(source, call, f"await {code}") if call.is_awaited else f"{code}.run()"


def syntax_ask(source: Source, call: ConvertibleCall) -> str:
    lines: list[str] = []
    for before, part in zip([Code(""), *call.parts], call.parts, strict=False):
        if isinstance(part, list):
            lines += _texts(part)
        else:
            value = part.code if part.code.startswith("(") or _is_name_path(part.code) else f"({part.code})"
            lines.append(f"{'``' if isinstance(before, Code) else lines.pop()} {value}")
    lines[-1] += f": {source.code(call.returns)}"
    # `ask` awaits in an `async def` and blocks elsewhere. Where the call did the other, it is spelt out.
    in_async = any(isinstance(outer, cst.FunctionDef) and outer.asynchronous for outer in source.around(call.node))
    in_function = isinstance(source.scope(call.node).node, cst.FunctionDef)
    can_use_keyword = in_function if call.is_awaited else not in_async
    if can_use_keyword and not (call.params or call.timeout or call.model_code):
        lines[0] = f"ask with {config_name(call, in_syntax=True)} {lines[0]}"
        code = _laid_out(source, call, lines, " ".join(lines))
        is_whole_value = isinstance(source.parent[call.node], _STATEMENTS) and code == " ".join(lines)
        return code if is_whole_value else f"({code})"
    lines[0] = f"..{lines[0]}"
    code = f"({_laid_out(source, call, lines, ' '.join(lines))}){_settings(call, in_syntax=True)}"
    if can_use_keyword or call.is_awaited:
        return _awaited(source, call, f"{'ask' if can_use_keyword else 'await'} {code}")
    return f"{code}.run()"


def _awaited(source: Source, call: ConvertibleCall, code: str) -> str:
    return code if call.node.lpar or isinstance(source.parent[call.node], _STATEMENTS) else f"({code})"


def _type(source: Source, call: ConvertibleCall) -> str:
    return source.code(call.returns) if fits_syntax(call.returns) else source.operand(call.returns)


def _is_name_path(code: str) -> bool:
    return all(name.isidentifier() for name in code.split("."))


def _settings(call: ConvertibleCall, in_syntax: bool) -> str:
    code = f".with_model({call.model_code or quoted(config_name(call, in_syntax))})"
    if call.params:
        code += f".with_params({', '.join(f'{name}={value}' for name, value in call.params.items())})"
    return code + (f".with_timeout({call.timeout})" if call.timeout else "")


def _laid_out(source: Source, call: ConvertibleCall, lines: list[str], one_line: str) -> str:
    """What goes between the parentheses. The comments of the old call come first."""
    text, module = source.tree.source, source.tree.module
    start, end = source.tree.span(call.node)
    kept = " ".join([one_line, call.model_code, call.timeout, *call.params.values()])
    comments: list[str] = []
    for comment in map(source.code, findall(call.node, Comment())):
        if text.count(comment, start, end) > "\n".join([kept, *comments]).count(comment):  # unless it was copied
            comments.append(comment)
    before = text[max(text.rfind("\n", 0, start), text.rfind("\r", 0, start)) + 1 : start]
    room = _WIDTH - len(before) - len(_settings(call, in_syntax=False))
    if not comments and "\n" not in one_line and len(one_line) <= room:
        return one_line
    margin = module.default_newline + before[: len(before) - len(before.lstrip())]
    return "".join(margin + module.default_indent + line for line in [*comments, *lines]) + margin


def _argument(part: Part) -> list[str]:
    """The lines of one argument of `ask`."""
    if isinstance(part, Code):
        return [f"{{{quoted(part.name)}: {part.code}}}"]
    lines: list[str] = []
    for piece in part:
        first, *rest = [piece.code] if isinstance(piece, Code) else map(quoted, filter(None, _CHUNK.findall(piece)))
        lines += f"+ {first}" if lines else first, *rest
    return lines


def _texts(words: Words) -> list[str]:
    """A text for each line. Nola joins them with line breaks, and keeps their indents."""
    code = [""]
    for piece in words:
        if isinstance(piece, Code):
            code[-1] += f"${{{piece.code}}}"
            continue
        for number, line in enumerate(piece.split("\n")):
            escaped = _escaped(line, "`").replace("${", "\\${")
            code += [""] * bool(number)
            code[-1] += escaped.replace("{", "\\{") if unfilled_fields(escaped) else escaped
    return [f"`{line}`" for line in code]


def quoted(text: str) -> str:
    return '"' + "\\n".join(_escaped(line, '"') for line in text.split("\n")) + '"'


def _escaped(line: str, quote: str) -> str:
    def escape(letter: str) -> str:
        # In a text, `\t` and `\r` before certain letters are refused as LaTeX.
        return f"\\x{ord(letter):02x}" if letter in "\t\r" and quote == "`" else ascii(letter)[1:-1]

    line = line.replace("\\", "\\\\").replace(quote, f"\\{quote}")
    return "".join(letter if letter.isprintable() else escape(letter) for letter in line)
