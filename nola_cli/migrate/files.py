"""Converting one file in memory, and saving it so that a killed run loses nothing."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import libcst as cst

from nola_cli.check.findings import Edit, edited
from nola_cli.files import file_error, replace_source, source_bytes
from nola_cli.migrate.calls import ConvertibleCall, find_calls, obstacle_in_file, read_call
from nola_cli.migrate.clients import client_node
from nola_cli.migrate.source import CannotConvert, Source, last_name
from nola_cli.migrate.writing import config_name, fits_syntax, plain_ask, quoted, syntax_ask
from nola_cli.tree import parse
from nola_core.compiler import compile_source
from nola_core.compiler.positions import Lines
from nola_core.compiler.sources import decode_source, source_encoding
from nola_core.errors import NolaError, NolaSyntaxError

_SIGNS = (b"response_model", b"response_format", b"text_format", b"instructor", b"completions.", b"responses.")
_FOUND_BY_NAME = ("__init__.py", "__main__.py", "conftest.py", "setup.py", "manage.py", "nola.config.py")


class Remark(NamedTuple):
    line_before: int
    line_after: int
    text: str


@dataclass
class Converted:
    path: Path
    new_path: Path
    before: bytes
    after: bytes
    calls: int = 0
    converted: int = 0
    remarks: list[Remark] = field(default_factory=list)
    models: dict[str, str] = field(default_factory=dict)
    """For the config: each name, with the code of its provider."""
    corrections: int | None = None


def convert(path: Path, to_pyn: bool) -> Converted:
    before = source_bytes(path)
    result = Converted(path, path, before, before)
    if not any(sign in before for sign in _SIGNS):
        return result
    text = decode_source(before, str(path))
    compile_source(text, path)
    source = Source(parse(text, str(path)))
    source.tree.verify()
    to_pyn = to_pyn and path.name not in _FOUND_BY_NAME and not path.is_symlink()
    remarks = _convert_calls(source, result, in_syntax=to_pyn or path.suffix == ".pyn")
    after = edited(text, source.edits)
    old_lines, new_lines = Lines(text), Lines(after)
    for at, remark in sorted(remarks, key=lambda remark: remark[0]):
        shift = sum(len(edit.text) - (edit.end - edit.start) for edit in source.edits if edit.end <= at)
        result.remarks.append(Remark(old_lines.position(at).line, new_lines.position(at + shift).line, remark))
    if not result.converted:
        return result
    encoding = source_encoding(before)
    if text.encode(encoding) != before:
        message = f"this file would not come back byte for byte in its encoding, {encoding}"
        raise NolaError("NOLA2030", message, hint="save it as UTF-8", path=str(path))
    result.after = after.encode(encoding, "backslashreplace")  # A letter that the encoding lacks was an escape before.
    result.new_path = path.with_suffix(".pyn") if to_pyn else path
    if result.new_path != path and os.path.lexists(result.new_path):
        message = f"this file cannot be renamed, since {result.new_path.name} exists"
        raise NolaError("NOLA3036", message, hint="delete or rename one of the two", path=str(path))
    try:
        compile_source(decode_source(result.after), result.new_path)
    except NolaSyntaxError as error:
        message = f"this file is left as it is, since its result would not compile: {error.diagnostic.message}"
        hint = "this is a fault in Nola: please report it, with the file"
        raise NolaError("NOLA2021", message, hint=hint, path=str(path)) from None
    return result


def _convert_calls(source: Source, result: Converted, in_syntax: bool) -> list[tuple[int, str]]:
    """Make the edits, and give what there is to say about them, each with its offset."""
    remarks: list[tuple[int, str]] = []
    calls, obstacle = find_calls(source), obstacle_in_file(source)
    ask, import_line = _how_to_import(source)
    needs_import, clients = False, set[cst.CSTNode]()
    for node in calls:
        try:
            call = read_call(source, node)
            if obstacle:
                raise CannotConvert(obstacle)
        except CannotConvert as reason:
            remarks.append((source.tree.span(node)[0], f"left: {reason}"))
            continue
        is_nested = any(outer in calls for outer in source.around(node))  # An ask cannot stand in another's words.
        uses_syntax = in_syntax and not is_nested and fits_syntax(call.returns)
        needs_import |= not uses_syntax
        source.replace(call.node, syntax_ask(source, call) if uses_syntax else plain_ask(source, call, ask))
        for read, variable in call.reads.items():
            source.replace(read, variable)
        _add_to_config(result, call, uses_syntax)
        remarks += [(source.tree.span(call.node)[0], f"changed: {note}") for note in call.notes]
        clients.add(client_node(node))
    result.calls, result.converted = len(calls), len(clients)
    if needs_import and import_line:
        source.edits.append(_import(source, import_line))
    for mentions in {tuple(source.mentions(client)) for client in clients}:
        rest = [mention for mention in mentions if mention not in clients]
        if rest and all(map(source.assigned, rest)):
            remark = f"to do: this file no longer uses `{source.tree.code(rest[0])}`; delete it unless others do"
            remarks.append((source.tree.span(rest[0])[0], remark))
    return remarks


def _add_to_config(result: Converted, call: ConvertibleCall, in_syntax: bool) -> None:
    if call.model:
        options = "".join(f", {name}={code}" for name, code in call.client.options.items())
        result.models[config_name(call, in_syntax)] = f"{call.client.vendor}({quoted(call.model)}{options})"
    else:
        call.notes.append(
            f"`{call.model_code}` now names a model in the config: add each {call.client.vendor} model there"
        )
    if call.corrections is not None:
        result.corrections = max(call.corrections, result.corrections or 0)


def _how_to_import(source: Source) -> tuple[str, str]:
    """A spelling of `ask` that no name in the file hides, and the import that it needs."""
    taken = {last_name(node) for node in source.parent if isinstance(node, cst.Name) and source.mentions(node)}
    if "ask" not in taken and not source.names.stars:
        return "ask", "from nola_core import ask"
    asks = [node for node in source.parent if isinstance(node, cst.Name) and node.value == "ask"]
    if "ask" in source.names.top.bound and all(source.dotted(node) == "nola_core.ask" for node in asks):
        return "ask", ""
    name = "nola_ask"
    while name in taken:
        name += "_"
    return name, f"from nola_core import ask as {name}"


def _import(source: Source, line: str) -> Edit:
    """After the docstring and the imports that open the file."""
    module = source.tree.module
    at = source.tree.span(module.header[-1])[1] if module.header else 0
    for index, statement in enumerate(module.body):
        match statement:
            case cst.SimpleStatementLine(body=[cst.Import() | cst.ImportFrom(), *rest]) if all(
                isinstance(other, cst.Import | cst.ImportFrom) for other in rest
            ):
                at = source.tree.span(statement.trailing_whitespace.newline)[1]
            case cst.SimpleStatementLine(body=[cst.Expr(value=cst.BaseString())]) if not index:
                at = source.tree.span(statement.trailing_whitespace.newline)[1]
            case _:
                break
    return Edit(at, at, line + module.default_newline)


def save(file: Converted) -> None:
    """Rename first and write second. Python is valid in a `.pyn` file, so the program works after each step."""
    if file.new_path == file.path:
        return replace_source(file.path, file.before, file.after)
    try:
        os.rename(file.path, file.new_path)
    except OSError as error:
        raise file_error("write", file.path, error) from None
    try:
        replace_source(file.new_path, file.before, file.after)
    except NolaError:
        os.rename(file.new_path, file.path)
        raise
