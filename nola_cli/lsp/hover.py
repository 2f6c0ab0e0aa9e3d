"""Hover: ty's for a name, the type and prompt for an ask, and what the model learns for a tool."""

import ast
from bisect import bisect_right

import libcst as cst

from nola_cli.check.analysis import Analysis
from nola_cli.check.links import Function, Links
from nola_cli.check.names import parameters_of
from nola_cli.check.workspace import Workspace
from nola_cli.lsp.lowered import copy_of, python_tree
from nola_cli.lsp.prompts import prompt_at
from nola_cli.lsp.session import Session
from nola_core.compiler.positions import PositionMap
from nola_core.schema.docstrings import read_docstring

_MOST_TOOLS = 20
_RULE = "\n\n---\n\n"


def hover(session: Session, path: str, offset: int) -> str | None:
    """Markdown."""
    module = session.workspace.module(path)
    if tools := Links(session.workspace).tools_at(path, offset):
        return _contracts(tools, session.workspace)
    answer = None
    if (at := copy_of(module.typed, offset)) is not None:
        answer = session.query("hover", path, at)
    elif named := _with_form_named(module.typed, offset):
        answer = session.query_in_text("hover", path, *named)
    sections = [answer and session.in_users_terms(answer["contents"]["value"], path), prompt_at(module, offset)]
    return _RULE.join(filter(None, sections)) or None


def _with_form_named(typed: PositionMap, offset: int) -> tuple[str, int] | None:
    """ty has hovers only for names. Return a text that assigns the Nola form at `offset` to a name, and its offset."""
    if not (tree := python_tree(typed.text)):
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


def _contracts(tools: list[Function], workspace: Workspace) -> str:
    analyses = {path: workspace.module(path).analysis for path in {tool.path for tool in tools[:_MOST_TOOLS]}}
    sections = [_contract(tool, analysis) for tool in tools[:_MOST_TOOLS] if (analysis := analyses[tool.path])]
    if len(tools) > _MOST_TOOLS:
        sections.append(f"And {len(tools) - _MOST_TOOLS} more.")
    return _RULE.join(sections)


def _contract(tool: Function, analysis: Analysis) -> str:
    def code(node: cst.CSTNode) -> str:
        return " ".join(analysis.tree.module.code_for_node(node).split())

    function = analysis.symbols.functions[tool.number]
    summary, described = read_docstring(function.get_docstring() or "")
    parameters = {parameter.name.value: parameter for parameter, _ in parameters_of(function)}
    shown, notes = [], []
    for name, kind, _ in tool.parameters:
        parameter = parameters[name]
        written = f": {code(parameter.annotation.annotation)}" if parameter.annotation else ""
        default = f" = {code(parameter.default)}" if parameter.default else ""
        shown.append(f"{kind if kind[0] == '*' else ''}{name}{written}{default}")
        need = "optional" if default or kind[0] == "*" else "required"
        notes.append(f"- `{name}` ({need}): {described.get(name, '')}".rstrip(": "))
    summary = summary or "It has no docstring, so the model learns only its name and parameters."
    return "\n\n".join([f"```python\n{tool.name}({', '.join(shown)})\n```", f"**Tool.** {summary}", "\n".join(notes)])
