"""The rules about one prompt or one function, and the questions that a file leaves for links.py.

A mistake that the compiler refuses in Nola's syntax is looked for only in calls of the plain API, so that it is
reported once. Advice is in the syntax of the place that it is about.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import libcst as cst

from nola_cli.check.findings import Edit, Fix
from nola_cli.check.intent_methods import is_intent_method
from nola_cli.check.names import NameScope, generic_of, parameters_of, type_arguments
from nola_cli.check.prompts import PromptSite, method_of, start_of_chain
from nola_cli.check.reporter import Reporter
from nola_cli.check.symbols import Symbols
from nola_cli.tree import nodes
from nola_core.compiler.scanner.texts import LATEX_COMMAND, unfilled_fields

Subject = Literal["dropped", "tool", "part", "value"]

_ESCAPE = re.compile(r"\\.")
_CONTROL_WORD = re.compile(r"\\[abfv][a-z]{2,}")  # as in \alpha or \frac
_AS_PATH = "write File({0}) to send the file, or str({0}) for its name"
_AS_BYTES = "write Image({0}) or File({0}), or decode it to a str"
_AS_FILE = "make it a File or an Image to send the content, or a str"
_NEVER_SENT = {f"pathlib.{pure}{system}Path": _AS_PATH for pure in ("", "Pure") for system in ("", "Posix", "Windows")}
_NEVER_SENT |= dict.fromkeys(["bytes", "bytearray", "memoryview"], _AS_BYTES)
_COLLECTIONS = {"list", "set", "frozenset", "tuple", "typing.List", "typing.Sequence", "collections.abc.Sequence"}
_TESTS = {cst.If: "test", cst.While: "test", cst.IfExp: "test", cst.Assert: "test", cst.CompIf: "test"}
_TESTS |= {cst.MatchCase: "guard"}


class Question(NamedTuple):
    """What a node stands for can be known only by following its symbol into other files."""

    subject: Subject
    symbol: int
    node: cst.BaseExpression
    scope: NameScope


class Rules:
    def __init__(self, reporter: Reporter, symbols: Symbols, prompts: list[PromptSite]) -> None:
        self._names, self._symbols, self._report = symbols.names, symbols, reporter.report
        self._tree, self._is_pyn = reporter.tree, reporter.tree.path.endswith(".pyn")
        self.questions: list[Question] = []
        names, wrapped = self._names, set()
        for statement, scope in names.all(cst.Expr):
            if type(statement.value) in (cst.Call, nodes.Stored) and method_of(statement.value) != "run":
                self._check_across_files("dropped", statement.value, scope)
        for prompt in prompts:
            self._prompt(prompt)
        for name, scope in names.all(nodes.ContextName):
            self._value(name, scope)
        for call, scope in names.all(cst.Call):
            if names.api(call.func, scope) == "infer":
                wrapped |= {argument.value.value for argument in call.args if isinstance(argument.value, cst.Name)}
            elif names.dotted(call.func, scope) == "ask" and not scope.owner("ask") and not names.stars:
                self._undefined_ask(call.func)
        for function, scope in names.all(cst.FunctionDef):
            if names.is_infer(function, scope) or function.name.value in wrapped:
                self._infer_function(function, names.inside[function])
            elif not function.decorators:
                self._plain_function(function, scope)

    def _prompt(self, prompt: PromptSite) -> None:
        scope, previous = prompt.scope, None
        for role, node in prompt.parts:
            if role == "value":
                self._value(node, scope)
            elif role == "tools":
                self._tools(node, prompt)
            elif role == "words" and previous is not None and prompt.is_plain and self._are_adjacent(previous, node):
                name = node.value if isinstance(node, cst.Name) else ""
                hint = f'pass data under a name, as in {{"{name}": {name}}}' if name else "join your words into one str"
                self._report(node, "NOLA1024", "two str parts in a row", hint)
            else:
                self._check_across_files("part", node, scope)
                self._words(node, prompt)
            previous = node if role == "words" else None
        if (
            not prompt.has_type
            and type(prompt.node) is not nodes.Ask
            and (use := self._use_of_answer(prompt.node, scope))
        ):
            self._untyped(prompt, use)

    def _are_adjacent(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        """Are these two whole arguments? What a lambda returns may stand beside words."""
        return not any(isinstance(self._names.parent(node), cst.Lambda) for node in (first, second))

    def _value(self, node: cst.BaseExpression, scope: NameScope) -> None:
        if type(node) is not nodes.ContextName:
            self._check_across_files("value", node, scope)
        if isinstance(node, cst.Name):
            self._can_be_sent(node, scope.binding(node.value), scope)

    def _can_be_sent(self, name: cst.Name, binding: object, scope: NameScope) -> None:
        if not isinstance(binding, cst.Param | cst.AnnAssign):
            return
        written = self._names.declared_type(binding, scope)
        if isinstance(written, cst.Subscript) and self._names.dotted(generic_of(written), scope) in _COLLECTIONS:
            written, each = next(iter(type_arguments(written)), None), "item"
        else:
            each = name.value
        kind = self._names.dotted(written, scope)
        if kind in _NEVER_SENT:
            message = f"`{name.value}` cannot be sent to a model, as it is or holds `{kind.removeprefix('pathlib.')}`"
            is_declaration = isinstance(binding, cst.Param) and name is binding.name
            self._report(name, "NOLA3009", message, _AS_FILE if is_declaration else _NEVER_SENT[kind].format(each))

    def _tools(self, tools: cst.BaseExpression, prompt: PromptSite) -> None:
        if not isinstance(tools, cst.List):  # a comprehension
            return
        if prompt.is_plain and not tools.elements:
            self._report(tools, "NOLA1021", "this tool list is empty", "name a function in it, or leave it out")
        for entry in (element.value for element in tools.elements):
            is_constant = isinstance(entry, cst.Name) and entry.value in ("None", "True", "False")
            if prompt.is_plain and (is_constant or isinstance(entry, cst.BaseString | cst.BaseNumber | cst.Ellipsis)):
                hint = "list the functions themselves; data goes in a mapping"
                self._report(entry, "NOLA1021", "a literal cannot be a tool", hint)
            self._check_across_files("tool", entry, prompt.scope)

    def _words(self, words: cst.BaseExpression, prompt: PromptSite) -> None:
        scope = prompt.scope
        for hole in words.holes if isinstance(words, nodes.Text) else ():
            if isinstance(hole.expression, cst.Name):
                self._can_be_sent(hole.expression, scope.binding(hole.expression.value), scope)
        for spliced in self._spliced(words, scope):
            name, parameter = spliced.value, scope.binding(spliced.value)
            if isinstance(parameter, cst.Param) and self._names.is_context(parameter, scope):
                self._report(
                    spliced,
                    "NOLA2023",
                    f"the context parameter `{name}` is spliced into your own words",
                    f'leave it out, or pass it as data: {{"{name}": {name}}}'
                    if prompt.is_plain
                    else f"leave it out, or write it as a value after the text: `...` {name}",
                    detail="The model already sees it as data. Among your words, it would be read as instructions.",
                    severity="warning",
                )
        while isinstance(words, cst.ConcatenatedString):
            self._string(words.left, scope)
            words = words.right
        self._string(words, scope)

    def _string(self, string: cst.BaseExpression, scope: NameScope) -> None:
        """What the compiler refuses in a text: a field that nothing fills, and LaTeX that reads as an escape."""
        if not isinstance(string, cst.SimpleString | cst.FormattedString):
            return
        if isinstance(string, cst.SimpleString):
            words = string.raw_value
            for field in unfilled_fields(words):
                if not words.endswith(("{", "$"), 0, field.start()):
                    self._unfilled(field[0], string, scope)
        else:
            words = " ".join(part.value for part in string.parts if isinstance(part, cst.FormattedStringText))
        for escape in _ESCAPE.finditer(words) if "r" not in string.prefix else ():
            if command := LATEX_COMMAND.match(words, escape.start()) or _CONTROL_WORD.match(words, escape.start()):
                message = f"Python reads the {command[0][:2]} of {command[0]} as a control character"
                return self._report(string, "NOLA1026", message, f"write \\{command[0]}, or put r before the string")

    def _unfilled(self, field: str, string: cst.SimpleString, scope: NameScope) -> None:
        if not (name := next((word for word in re.findall(r"(?<![.:!])\b\w+", field) if scope.owner(word)), "")):
            return
        message = f"{field} would be sent as it is written, not as its value"
        hint = f'pass it as data, {{"{name}": {name}}}, or make the words an f-string'
        start = self._tree.span(string)[0]
        fixes = [Fix("Make the words an f-string", (Edit(start, start, "f"),))]
        self._report(string, "NOLA2024", message, hint, fixes if string.prefix in ("", "r") else [])

    def _spliced(self, words: cst.BaseExpression, scope: NameScope) -> Iterator[cst.Name]:
        """The names whose own text ends up in these words. That of `len(name)` does not."""
        pending: list[cst.CSTNode] = [words]
        for node in pending:
            match node:
                case nodes.Text():
                    pending += [hole.expression for hole in node.holes]
                case cst.Name():
                    yield node
                case nodes.Texts():
                    pending += node.of(nodes.Said)
                case cst.Attribute() | cst.Subscript():
                    pending.append(node.value)
                case cst.FormattedString():
                    pending += [p.expression for p in node.parts if isinstance(p, cst.FormattedStringExpression)]
                case cst.List() | cst.Tuple():
                    pending += [element.value for element in node.elements]
                case cst.BinaryOperation() | cst.BooleanOperation() | cst.ConcatenatedString():
                    pending += node.left, node.right
                case cst.IfExp():
                    pending += node.body, node.orelse
                case cst.Call():
                    converts = self._names.dotted(node.func, scope) in ("nola_core.splice", "str", "repr")
                    if converts or method_of(node) in ("format", "join"):
                        pending += [argument.value for argument in node.args]
                    elif method_of(node):
                        pending.append(node.func)

    def _use_of_answer(self, node: cst.CSTNode, scope: NameScope) -> Literal["tested", "kept and tested", ""]:
        """Is the truth of this ask's answer used? Before an `or` or after `:=`, the answer may be wanted too."""
        is_kept = is_tested = False
        for parent, child in self._names.around(node, scope):
            match parent:
                case cst.Attribute(attr=cst.Name(method)) if method == "run" or is_intent_method(method):
                    continue
                case cst.Call() if child is parent.func:
                    continue
                case cst.UnaryOperation(operator=cst.Not()):
                    break
                case cst.BooleanOperation(operator=cst.And()) if child is parent.left:
                    break
                case cst.Arg() if self._is_argument_of(parent, ("bool",), scope):
                    break
                case cst.GeneratorExp() | cst.ListComp() if child is parent.elt and scope.parent:
                    if self._is_argument_of(self._names.parent(parent), ("any", "all"), scope.parent):
                        break
                case _ if type(parent) in _TESTS and child is getattr(parent, _TESTS[type(parent)]):
                    break
                case cst.BooleanOperation():
                    is_default = isinstance(parent.right, cst.BaseString | nodes.Texts)
                    is_tested |= child is parent.left and not is_default
                    continue
                case cst.Await() | cst.NamedExpr() | cst.IfExp() | nodes.Target() | nodes.Ask():
                    is_kept |= isinstance(parent, cst.NamedExpr)
                    continue
            return "kept and tested" if is_tested else ""
        return "kept and tested" if is_kept else "tested"

    def _is_argument_of(self, argument: cst.CSTNode, functions: tuple[str, ...], scope: NameScope) -> bool:
        call = self._names.parent(argument)
        return isinstance(call, cst.Call) and self._names.dotted(call.func, scope) in functions

    def _untyped(self, prompt: PromptSite, use: str) -> None:
        node, end = prompt.node, self._tree.span(prompt.node)[1]
        if isinstance(node, cst.Call):
            if not node.args:
                return
            last = node.args[-1].value
            end = self._tree.span(last.rpar[-1] if last.rpar else last)[1]
        joint, typed = (", ", "returns={}") if prompt.is_plain else ("", ": {}")
        kinds = ["bool"] if use == "tested" else ["bool", "str"]
        fixes = [Fix(f"Ask for a {k}", (Edit(end, end, joint + typed.format(k)),), len(kinds) == 1) for k in kinds]
        hint = "add " + ", or if you do want a str here, ".join(map(typed.format, kinds))
        self._report(node, "NOLA1018", "this ask gives a str, so any answer would be true", hint, fixes)

    def _undefined_ask(self, name: cst.CSTNode) -> None:
        hint = "import it: from nola_core import ask"
        if self._is_pyn:
            hint = "drop the parentheses, as in ask `a title for` report; for the plain function, " + hint
        self._report(name, "NOLA2025", "this calls a function named `ask`, and nothing defines one", hint)

    def _infer_function(self, function: cst.FunctionDef, inside: NameScope) -> None:
        name, is_plain = function.name.value, not isinstance(function.asynchronous, nodes.InferKeyword)
        if is_plain and any(scope is inside for _, scope in self._names.all(cst.Yield)):
            message = f"the infer function `{name}` is a generator"
            self._report(function, "NOLA1004", message, "return a list, or use .stream() on an ask")
        is_method = bool(inside.parent and isinstance(inside.parent.node, cst.ClassDef))
        decorators = self._names.decorators(function, inside)
        for index, (parameter, kind) in enumerate(parameters_of(function)):
            is_receiver = is_method and not index and "staticmethod" not in decorators
            if self._names.is_context(parameter, inside):
                self._can_be_sent(parameter.name, parameter, inside)
            elif not (is_receiver or kind[0] == "*"):
                self._must_be_used(parameter, function, is_plain)

    def _must_be_used(self, parameter: cst.Param, function: cst.FunctionDef, is_plain: bool) -> None:
        name = parameter.name.value
        if name[0] == "_" or self._names.inside[function].mentioned & {name, "locals", "vars"} or _is_stub(function):
            return
        start = self._tree.span(parameter.name)[0]
        how = f"annotate it as `{name}: Context[...]`" if is_plain else f"write `.{name}`"
        self._report(
            parameter.name,
            "NOLA2031",
            f"the parameter `{name}` is neither context nor used, so the model never sees it",
            f"to show it to the model, {how}; if it is not needed, name it `_{name}`",
            [] if is_plain else [Fix(f"Show `{name}` to the model", (Edit(start, start, "."),))],
        )

    def _plain_function(self, function: cst.FunctionDef, scope: NameScope) -> None:
        for parameter, _ in parameters_of(function):
            if type(parameter.name) is cst.Name and self._names.is_context(parameter, scope):
                name = function.name.value
                message = f"`{parameter.name.value}` is marked as context, but `{name}` is not an infer function"
                self._report(parameter, "NOLA1010", message, "put @infer on the function, or drop Context")

    def _check_across_files(self, subject: Subject, node: cst.BaseExpression, scope: NameScope) -> None:
        if (symbol := self._symbols.of(node, scope)) is not None:
            self.questions.append(Question(subject, symbol, node, scope))

    def fixes_for(self, question: Question) -> list[Fix]:
        """How to run an intent that was dropped."""
        if question.subject != "dropped":
            return []
        node, scope = question.node, question.scope
        start, end = self._tree.span(node)
        while scope.parent and not isinstance(scope.node, cst.FunctionDef):
            scope = scope.parent
        if isinstance(node, nodes.Stored):
            edit = Edit(start, start + len(".."), "ask" if self._tree.source.startswith(" ", start + 2) else "ask ")
        elif self._is_pyn and self._tree.source[start] != "(":
            edit = Edit(start, start, "ask ")
        elif (keyword := getattr(scope.node, "asynchronous", None)) and "async" in getattr(keyword, "value", "async"):
            edit = Edit(start, start, "await ")
        else:
            edit = Edit(end, end, ".run()")
        # `title.with_retry(2)` may be meant to change `title`, and not to run it.
        return [Fix("Run this intent", (edit,), is_safe=isinstance(start_of_chain(node), cst.Call | nodes.Stored))]


def _is_stub(function: cst.FunctionDef) -> bool:
    """Is its body only `...`, `pass` or `raise`, perhaps after a docstring?"""
    body = function.body.body
    if len(body) > 1 + (function.get_docstring() is not None):
        return False
    last = body[-1].body[0] if isinstance(body[-1], cst.SimpleStatementLine) else body[-1]
    return isinstance(last, cst.Pass | cst.Raise) or (isinstance(last, cst.Expr) and type(last.value) is cst.Ellipsis)
