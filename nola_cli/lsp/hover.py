"""The two hovers that ty cannot give: the type of a whole ask, and a tool as the model learns it."""

import ast
import re
from bisect import bisect_right

from nola_cli.check.links import Function
from nola_cli.check.module import parse
from nola_cli.check.names import Function as Definition
from nola_cli.check.workspace import Workspace
from nola_core.compiler.positions import PositionMap
from nola_core.schema.docstrings import read_docstring

_MOST_TOOLS = 20


def probe(typed: PositionMap, offset: int) -> tuple[str, int] | None:
    """ty has hovers only for names. Give a text in which the Nola form at `offset` has one, and where that is."""
    try:
        tree = parse(typed.text)
    except (SyntaxError, ValueError, RecursionError):
        return None
    forms = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call | ast.Await):
            start, end = typed.text_lines.span(node)
            edges = [typed.segments[bisect_right(typed.starts, at) - 1] for at in (start, end - 1)]
            if all(is_copy for *_, is_copy in edges):
                continue
            first = min(typed.source_offset(start), typed.source_offset(end - 1))
            last = max(typed.source_offset(end, end=True), typed.source_offset(start + 1, end=True))
            if first <= offset < last:
                forms.append((last - first, start - end, start, end))
    if not forms:
        return None
    *_, start, end = min(forms)  # the smallest form, and all of the code that it became
    return f"{typed.text[:start]}(__answer__ := {typed.text[start:end]}){typed.text[end:]}", start + 1


def contracts(tools: list[Function], workspace: Workspace) -> str:
    modules = {path: workspace.module(path) for path in {tool.path for tool in tools[:_MOST_TOOLS]}}
    sections = []
    for tool in tools[:_MOST_TOOLS]:
        names = modules[tool.path].names
        for node in names.inside if names else ():
            if isinstance(node, Definition) and (node.lineno, node.name) == (tool.line, tool.name):
                sections.append(_contract(tool, node, modules[tool.path].alias))
    if len(tools) > _MOST_TOOLS:
        sections.append(f"And {len(tools) - _MOST_TOOLS} more.")
    return "\n\n---\n\n".join(sections)


def _contract(tool: Function, node: Definition, alias: str) -> str:
    summary, described = read_docstring(ast.get_docstring(node) or "")
    given, positional = node.args, [*node.args.posonlyargs, *node.args.args]
    defaults = dict(zip(reversed(positional), reversed(given.defaults), strict=False))
    defaults |= {name: value for name, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if value}
    nodes = {each.arg: each for each in (*positional, given.vararg, *given.kwonlyargs, given.kwarg) if each}
    shown, notes = [], []
    for name, kind, _ in tool.parameters:
        parameter = nodes[name]
        written = f": {ast.unparse(parameter.annotation)}" if parameter.annotation else ""
        if alias:
            written = re.sub(rf"^: {alias}\.Context(?:\[(.*)\])?$", lambda found: f": {found[1] or 'Any'}", written)
        default = f" = {ast.unparse(defaults[parameter])}" if parameter in defaults else ""
        shown.append(f"{kind if kind[0] == '*' else ''}{name}{written}{default}".replace(f"{alias or '_nola'}.", ""))
        is_optional = parameter in defaults or kind[0] == "*"
        notes.append(
            f"- `{name}` ({'optional' if is_optional else 'required'}): {described.get(name, '')}".rstrip(": ")
        )
    summary = summary or "It has no docstring, so the model learns only its name and parameters."
    return "\n\n".join([f"```python\n{tool.name}({', '.join(shown)})\n```", f"**Tool.** {summary}", "\n".join(notes)])
