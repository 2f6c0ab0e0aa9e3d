"""The rules that one file can answer alone, and the questions that it leaves for links.py.

They read lowered Python. A mistake that the compiler refuses in `.pyn` syntax is looked for only in calls of the plain
API that the user wrote. Advice is in the syntax of the place that it is about.
"""

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from nola_cli.check.names import Function, Names, Scope
from nola_cli.check.symbols import Symbols
from nola_core.diagnostic import Diagnostic

if TYPE_CHECKING:
    from nola_cli.check.module import Module

Subject = Literal["dropped", "tool", "part", "value"]
Question = tuple[Subject, int, int, int]  # about a symbol, at a span of the source
CODES: dict[Subject, str] = {"dropped": "NOLA2022", "tool": "NOLA2002", "part": "NOLA2002", "value": "NOLA2010"}
_BRACED = r"(?<![{$])\{([^\W\d]\w*)(?:\.\w+)*\}"


class Rules:
    def __init__(self, module: "Module", names: Names, symbols: Symbols) -> None:
        self._module, self._names, self._symbols = module, names, symbols
        self.findings: list[Diagnostic] = []
        self.questions: list[Question] = []
        for call, scope in names.dropped:
            if not (isinstance(call.func, ast.Attribute) and call.func.attr == "run"):
                self._ask_later("dropped", call, scope)
        wrapped = set()
        for call, scope in names.calls:
            name = names.api(call.func, scope)
            if name in ("ask", "context") or (
                getattr(call.func, "attr", "") == "with_task" and names.api(_first_call(call).func, scope) == "call"
            ):
                self._parts(call, scope)
            elif name == "slot" and call.args:
                self._words(call.args[0], scope, self._is_written(call))
            elif name == "infer":
                wrapped |= {getattr(argument, "id", "") for argument in call.args}
            elif isinstance(call.func, ast.Name) and call.func.id == "ask" and not (scope.owner("ask") or names.stars):
                self._undefined_ask(call.func)
        for test, scope in names.tests:
            self._untyped_test(test, scope)
        for node, inside in names.inside.items():
            if isinstance(node, Function) and node.name not in wrapped:
                self._function(node, inside)

    def _parts(self, call: ast.Call, scope: Scope) -> None:
        is_written, after_words = self._is_written(call), False
        for part in call.args:
            part = part.body if isinstance(part, ast.Lambda) else part
            if isinstance(part, ast.Dict):
                for value in part.values:
                    self._ask_later("value", value, scope)
            elif isinstance(part, ast.List):
                self._tools(part, scope, is_written)
            elif is_written and after_words and self._is_str(part, scope):
                name = getattr(part, "id", "")
                hint = f'pass data under a name, as in {{"{name}": {name}}}' if name else "join your words into one str"
                self._report(part, "NOLA1024", "two str parts in a row", hint)
            else:
                self._ask_later("part", part, scope)
                self._words(part, scope, is_written)
            after_words = self._is_str(part, scope)

    def _tools(self, tools: ast.List, scope: Scope, is_written: bool) -> None:
        if is_written and not tools.elts:
            self._report(tools, "NOLA1021", "this tool list is empty", "name a function in it, or leave it out")
        for entry in tools.elts:
            if is_written and isinstance(entry, ast.Constant):
                hint = "list the functions themselves; data goes in a mapping"
                self._report(entry, "NOLA1021", "a literal cannot be a tool", hint)
            self._ask_later("tool", entry, scope)

    def _words(self, words: ast.expr, scope: Scope, is_written: bool) -> None:
        for spliced in self._spliced(words, scope):
            owner = scope.owner(spliced.id)
            parameter = owner and owner.bound[spliced.id]
            if owner and isinstance(parameter, ast.arg) and self._names.is_context(parameter, owner):
                name = spliced.id
                self._report(
                    spliced,
                    "NOLA2023",
                    f"the context parameter `{name}` is spliced into your own words",
                    f'leave it out, or pass it as data: {{"{name}": {name}}}'
                    if is_written
                    else f"leave it out, or write it as a value after the text: `...` {name}",
                    detail="The model already sees it as data. Among your words, it would be read as instructions.",
                    severity="warning",
                )
        if is_written and isinstance(words, ast.Constant) and isinstance(words.value, str):
            for found in re.finditer(_BRACED, words.value):
                if scope.owner(found[1]):
                    message = f"{found[0]} would be sent as it is written, not as its value"
                    hint = f'pass it as data, {{"{found[1]}": {found[1]}}}, or make the words an f-string'
                    self._report(words, "NOLA2024", message, hint)

    def _spliced(self, words: ast.expr, scope: Scope) -> Iterator[ast.Name]:
        """The names whose own text ends up in these words. That of `len(name)` does not."""
        pending: list[ast.expr] = [words]
        for node in pending:
            match node:
                case ast.Name():
                    yield node
                case ast.Attribute() | ast.Subscript() | ast.FormattedValue():
                    pending.append(node.value)
                case ast.JoinedStr(values=items) | ast.BoolOp(values=items) | ast.List(items) | ast.Tuple(items):
                    pending += items
                case ast.BinOp():
                    pending += node.left, node.right
                case ast.IfExp():
                    pending += node.body, node.orelse
                case ast.Call() if self._names.dotted(node.func, scope) in ("nola_core.splice", "str", "repr"):
                    pending += node.args
                case ast.Call(func=ast.Attribute(attr="format" | "join")):
                    pending += *node.args, *(keyword.value for keyword in node.keywords)
                case ast.Call(func=ast.Attribute()):
                    pending.append(node.func)

    def _is_str(self, node: ast.expr, scope: Scope) -> bool:
        if isinstance(node, ast.Name) and (owner := scope.owner(node.id)):
            binding = owner.bound[node.id]
            written = getattr(binding, "annotation", None)
            if isinstance(written, ast.Subscript) and self._names.api(written.value, scope) == "Context":
                written = written.slice
            if written:
                return self._names.dotted(written, scope) == "str"
            node = binding.value if isinstance(binding, ast.Assign) else node
        return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))

    def _undefined_ask(self, name: ast.Name) -> None:
        hint = "import it: from nola_core import ask"
        if self._module.is_pyn:
            hint = "drop the parentheses, as in ask `a title for` report; for the plain function, " + hint
        self._report(name, "NOLA2025", "this calls a function named `ask`, and nothing defines one", hint)

    def _untyped_test(self, test: ast.expr, scope: Scope) -> None:
        while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            test = test.operand
        outer = test.value if isinstance(test, ast.Await) else test
        if not isinstance(outer, ast.Call):
            return
        call = _first_call(outer)
        if self._names.api(call.func, scope) == "ask" and not call.keywords and self._is_written(call):
            self._report(call, "NOLA1018", "this ask gives a str, so any answer would be true", "add returns=bool")

    def _function(self, node: Function, inside: Scope) -> None:
        if self._names.is_infer(node, inside):
            if inside.is_generator and not any(fault.code == "NOLA1004" for fault in self._module.faults):
                message = f"the infer function `{node.name}` is a generator"
                self._report(node, "NOLA1004", message, "return a list, or use .stream() on an ask")
        elif not node.decorator_list:
            for parameter in inside.bound.values():
                if isinstance(parameter, ast.arg) and self._names.is_context(parameter, inside):
                    message = f"`{parameter.arg}` is marked as context, but `{node.name}` is not an infer function"
                    self._report(parameter, "NOLA1010", message, "put @infer on the function, or drop Context")

    def _is_written(self, call: ast.Call) -> bool:
        """Did the user write this call of the plain API? Else the compiler did."""
        lowered = self._module.lowered
        end = lowered.text_lines.span(call.func)[1]
        return not self._module.alias or not lowered.is_generated(*lowered.text_lines.position(end - 1))

    def _span(self, node: ast.expr | ast.stmt | ast.arg) -> tuple[int, int]:
        lowered = self._module.lowered
        return lowered.source_span(*lowered.text_lines.span(node))

    def _ask_later(self, subject: Subject, node: ast.expr, scope: Scope) -> None:
        if (symbol := self._symbols.of(node, scope)) is not None:
            self.questions.append((subject, symbol, *self._span(node)))

    def _report(self, node: ast.expr | ast.stmt | ast.arg, code: str, message: str, hint: str, **more: Any) -> None:
        module = self._module
        finding = module.finding(*self._span(node), code, message, hint=hint, **more)
        if not module.echoes_fault(finding) and not module.is_silenced(code, finding.line):
            self.findings.append(finding)


def _first_call(call: ast.Call) -> ast.Call:
    """The start of a chain of an intent's methods, such as `ask(...).with_retry(2).run()`."""
    while isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Call):
        if not (call.func.attr.startswith("with_") or call.func.attr in ("run", "detached")):
            break
        call = call.func.value
    return call
