"""Whether a rename changes what a model is sent. A ledger finds its replies by the request, so it then misses."""

from collections.abc import Iterator

import libcst as cst

from nola_cli.check.analysis import Analysis
from nola_cli.check.findings import Edit
from nola_cli.check.links import Links
from nola_cli.check.module import Module
from nola_cli.check.names import parameters_of
from nola_cli.check.workspace import Workspace
from nola_cli.output import short_path
from nola_cli.tree import nodes


def ledger_warning(workspace: Workspace, modules: dict[str, Module], edits: dict[str, list[Edit]], old: str) -> str:
    """`modules` are the files that the rename edits, as they are before it."""
    reason = _reason(workspace, modules, edits, old)
    # The consequence comes first, because VS Code shows only the first line of a message.
    return reason and f"Ledgers will miss {reason}. Record those asks again, or undo the rename."


def _reason(workspace: Workspace, modules: dict[str, Module], edits: dict[str, list[Edit]], old: str) -> str:
    if not workspace.using_nola:
        return ""
    for path, module in modules.items():
        if not (analysis := module.analysis):
            continue
        ends = {edit.end for edit in edits[path]}
        for node in _sent_by_name(analysis):
            start, end = analysis.tree.span(node)
            if any(start < at <= end for at in ends):
                where = f"{short_path(path)}:{module.lines.position(start).line}"
                return f"the asks that show the model the name `{old}`, as at {where}"
    for path, module in modules.items():
        if module.analysis and (reason := _of_definition(workspace, path, module.analysis, edits[path], old)):
            return reason
    return ""


def _sent_by_name(analysis: Analysis) -> Iterator[cst.CSTNode]:
    """The code that a prompt quotes. In the plain API a value's name is a string, which no rename touches."""
    names = analysis.names
    for prompt in analysis.prompts:
        if not prompt.is_plain:
            yield from (part.node for part in prompt.parts if part.role in ("value", "tools"))
    yield from (node for node, _ in names.all(nodes.ContextName))
    for function, scope in names.all(cst.FunctionDef):
        if names.is_infer(function, scope):
            yield from (each.name for each, _ in parameters_of(function) if names.is_context(each, scope))


def _of_definition(workspace: Workspace, path: str, analysis: Analysis, edits: list[Edit], old: str) -> str:
    """The names of tools, of their parameters and of a class's fields reach the model from where they are defined."""
    ends = {edit.end for edit in edits}

    def is_renamed(node: cst.CSTNode) -> bool:
        return analysis.tree.span(node)[1] in ends

    for number, function in enumerate(analysis.symbols.functions):
        if is_renamed(function.name) or any(is_renamed(parameter.name) for parameter, _ in parameters_of(function)):
            name, links = function.name.value, Links(workspace)
            for user in sorted(workspace.using_nola):
                if any((tool.path, tool.number) == (path, number) for tool in links.offered_in(user)):
                    return f"the asks that offer `{name}` as a tool, as in {short_path(user)}"
                if _has_call_intent(workspace, user, name):
                    return f"the asks that fill a call of `{name}`, as in {short_path(user)}"
    for owner, scope in analysis.names.inside.items():
        if isinstance(owner, cst.ClassDef) and any(map(is_renamed, scope.assigned)):
            return f"any asks that send or return a `{owner.name.value}`, since `{old}` is one of its fields"
    return ""


def _has_call_intent(workspace: Workspace, path: str, name: str) -> bool:
    text = workspace.facts[path]["text"]
    analysis = workspace.module(path).analysis if name in text and "slot(" in text else None
    for prompt in analysis.prompts if analysis else ():
        if prompt.kind == "call" and isinstance(prompt.node, nodes.Callee | cst.Call):
            arguments = prompt.node.args[:1] if isinstance(prompt.node, cst.Call) else ()
            callee = arguments[0].value if arguments else prompt.node.func
            if getattr(getattr(callee, "attr", callee), "value", None) == name:
                return True
    return False
