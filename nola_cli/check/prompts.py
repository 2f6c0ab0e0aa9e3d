"""One view of everything that puts words, values or tools into a prompt, in Nola's syntax or in the plain API.

    ask `a quote for` job [search]: Quote
    ask("a quote for", {"job": job}, [search], returns=Quote)

Both are `PromptSite("ask", parts=[words, value job, tools])`, so each rule is written once.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import libcst as cst

from nola_cli.check.intent_methods import is_intent_method
from nola_cli.check.names import Names, NameScope
from nola_cli.tree import nodes

Role = Literal["words", "value", "tools", "unknown"]
_ROLES: dict[type, Role] = {nodes.Said: "words", nodes.Value: "value", nodes.Tools: "tools"}


class PromptPart(NamedTuple):
    role: Role
    node: cst.BaseExpression


class PromptSite(NamedTuple):
    kind: Literal["ask", "context", "slot", "call"]
    node: cst.BaseExpression
    scope: NameScope
    parts: list[PromptPart]
    has_type: bool = True

    @property
    def is_plain(self) -> bool:
        """Is it a call of the plain API? The compiler has already judged the others."""
        return isinstance(self.node, cst.Call)


def prompts_in(names: Names) -> Iterator[PromptSite]:
    for kind in (nodes.Ask, nodes.Stored, nodes.ContextStatement, nodes.Texts):
        for phrase, scope in names.all(kind):
            parts = [PromptPart(_ROLES[type(part)], part.value) for part in phrase.parts if type(part) in _ROLES]
            has_type = type(phrase.parts[-1]) in (nodes.Returns, nodes.Target) if phrase.parts else True
            if kind is nodes.ContextStatement:
                yield PromptSite("context", phrase, scope, parts)
            elif kind is not nodes.Texts:
                yield PromptSite("ask", phrase, scope, parts, has_type)
            elif has_type:
                yield PromptSite("slot", phrase, scope, parts)
    for callee, scope in names.all(nodes.Callee):
        yield PromptSite("call", callee, scope, [PromptPart("words", callee.marker)] if callee.marker else [])
    for call, scope in names.all(cst.Call):
        name = names.api(call.func, scope)
        if name == "ask":
            has_type = any(argument.keyword or argument.star == "**" for argument in call.args)
            yield PromptSite("ask", call, scope, _plain_parts(call, scope, names), has_type)
        elif name == "context":
            yield PromptSite("context", call, scope, _plain_parts(call, scope, names))
        elif name == "slot":
            yield PromptSite("slot", call, scope, [PromptPart("words", argument.value) for argument in call.args[:1]])
        elif name == "call":
            yield PromptSite("call", call, scope, [])
        elif method_of(call) == "with_task":
            first = start_of_chain(call)
            if isinstance(first, cst.Call) and names.api(first.func, scope) == "call":
                yield PromptSite("call", call, scope, _plain_parts(call, scope, names))


def _plain_parts(call: cst.Call, scope: NameScope, names: Names) -> list[PromptPart]:
    parts = []
    for argument in call.args:
        node = argument.value.body if isinstance(argument.value, cst.Lambda) else argument.value
        if argument.keyword:
            continue
        if isinstance(node, cst.Dict):
            parts += [PromptPart("value", element.value) for element in node.elements]
        elif isinstance(node, cst.List) and not argument.star:
            parts.append(PromptPart("tools", node))
        else:
            parts.append(PromptPart("words" if not argument.star and _is_str(node, scope, names) else "unknown", node))
    return parts


def _is_str(node: cst.BaseExpression, scope: NameScope, names: Names) -> bool:
    if isinstance(node, cst.Name):
        binding = scope.binding(node.value)
        if written := names.declared_type(binding, scope):
            return names.dotted(written, scope) == "str"
        node = binding.value if isinstance(binding, cst.Assign) else node
    return isinstance(node, cst.BaseString | nodes.Texts)


def method_of(node: cst.CSTNode) -> str:
    """ "run" for `x.run()`, and "" for what is no call of a method."""
    return node.func.attr.value if isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) else ""


def start_of_chain(node: cst.BaseExpression) -> cst.BaseExpression:
    """`ask(...)` for `ask(...).with_retry(2).detached()`."""
    while isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute) and is_intent_method(method_of(node)):
        node = node.func.value
    return node
