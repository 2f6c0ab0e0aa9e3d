"""Refuse context that would not reach the model as it is written. These rules need Python's tree, not just tokens.

A context statement or binding lasts until its function returns, and its values are read at each ask. So in a loop
each pass replaces the last one's, and a pass that skips it keeps the last one's. A `.name` parameter keeps the value
that was passed, whatever is assigned to the name.
"""

import ast
import builtins
import math
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from nola_core.compiler.nodes import Binding, Infer, Parameter, Phrase, Problem, Scan, Span
from nola_core.compiler.positions import PositionMap

Loop = ast.For | ast.AsyncFor | ast.While
Function = ast.FunctionDef | ast.AsyncFunctionDef

_LOGGING = {"debug", "info", "warning", "error", "exception"}
_METHODS_THAT_NEVER_ASK = {*dir(str), *dir(list), *dir(dict), *dir(set), *_LOGGING}
_FUNCTIONS_THAT_NEVER_ASK = set(dir(builtins)) - {"next"}


class _Context(NamedTuple):
    """A context statement, or a binding if it has a name."""

    span: Span
    name: str

    @property
    def key(self) -> object:
        return self.name or self.span


def has_context(scan: Scan) -> bool:
    return any(isinstance(node, Binding | Parameter) or getattr(node, "form", "") == "context" for node in scan.nodes)


def context_problems(tree: ast.Module, scan: Scan, positions: PositionMap, alias: str) -> Iterator[Problem]:
    """`tree` is parsed from the lowered text, and still has that text's positions."""
    rules = _Rules(scan, positions, alias)
    functions: list[Function] = []
    for statement in _statements(tree.body, into_functions=True):
        if isinstance(statement, Loop):
            around = (each for each in reversed(functions) if statement.lineno <= (each.end_lineno or 0))
            yield from rules.check_loop(statement, next(around, tree))
        elif isinstance(statement, Function):
            functions.append(statement)
            yield from rules.check_parameters(statement)


class _Rules:
    def __init__(self, scan: Scan, positions: PositionMap, alias: str) -> None:
        self.positions, self.source, self.alias = positions, positions.source, alias
        self.contexts: dict[int, _Context] = {}  # by where each starts in the source
        self.context_of, self._last_ask = cache(self._find_context), cache(self._find_last_ask)
        self.has_walrus = ":=" in self.source
        self.parameters: set[int] = set()
        self.infer_functions: set[str] = set()
        for node in scan.nodes:
            if isinstance(node, Binding):
                self.contexts[node.name[0]] = _Context((node.start, node.end), self.source[slice(*node.name)])
            elif isinstance(node, Phrase) and node.form == "context":
                self.contexts[node.start] = _Context((node.start, node.end), "")
            elif isinstance(node, Parameter):
                self.parameters.add(node.name[0])
            elif isinstance(node, Infer):
                self.infer_functions.add(self.source[node.end : node.end + 200].partition("(")[0].strip())

    def span(self, node: ast.expr | ast.stmt | ast.arg) -> Span:
        return self.positions.source_span(*self.positions.text_lines.span(node))

    def _find_context(self, statement: ast.stmt) -> _Context | None:
        is_simple = isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign)
        return self.contexts.get(self.span(statement)[0]) if is_simple else None

    def may_ask(self, node: ast.AST, after: int) -> bool:
        """Whether the node holds an ask, or holds past the offset `after` a call of a function that could ask."""
        return self._last_ask(node) >= after

    def _find_last_ask(self, node: ast.AST) -> float:
        last = -1
        for inner in ast.walk(node):
            match inner:
                case ast.Call(ast.Attribute(_, "run" | "stream"), [], []):
                    return math.inf
                case ast.Await() if self.source.startswith("ask", self.span(inner)[0]):
                    return math.inf
                case ast.Call(ast.Name(name)) if name in _FUNCTIONS_THAT_NEVER_ASK or name in self.infer_functions:
                    pass
                case ast.Call(ast.Attribute(ast.Name(self.alias))):
                    pass
                case ast.Call(ast.Attribute(_, name)) if name in _METHODS_THAT_NEVER_ASK or name.startswith("with_"):
                    pass
                case ast.Call() | ast.Await() | ast.Yield():
                    last = max(last, self.span(inner)[0])
        return last

    def check_loop(self, loop: Loop, owner: Function | ast.Module) -> Iterator[Problem]:
        inside = list(_with_blocks(loop.body))
        if not any(self.context_of(statement) for statement, _, _ in inside):
            return
        last_ask = max(map(self._last_ask, [*loop.body, *([loop.test] if isinstance(loop, ast.While) else [])]))
        variables = {name.id for statement in _statements([loop]) for name in _assigned(statement)}
        continues = [each.lineno for each, _, in_inner in inside if isinstance(each, ast.Continue) and not in_inner]
        for statement, block, is_in_inner_loop in inside:
            context = self.context_of(statement)
            leaves = (ast.Return, ast.Raise) if is_in_inner_loop else (ast.Return, ast.Raise, ast.Break)
            if not context or isinstance(block[-1], leaves):
                continue
            is_conditional = block is not loop.body or any(line < statement.lineno for line in continues)
            read = _names_read(statement)
            changing = [name for name in read if name in variables]
            # A binding that reads its own name builds on its last value, as a running total does.
            builds_on_itself = context.name in read
            if last_ask < context.span[1]:
                if changing and not builds_on_itself and not is_in_inner_loop:
                    yield _only_the_last_pass(context, changing[0])
            elif _StaleAsk(self, context).is_in(loop):
                if is_conditional:
                    yield _reaches_later_passes(context)
                elif (context.name or changing) and not (builds_on_itself or self._is_bound(context.name, owner, loop)):
                    yield _reaches_the_next_pass(context)

    def _is_bound(self, name: str, owner: Function | ast.Module, loop: Loop) -> bool:
        """Whether the name is context before the loop, which says that its value is meant to be carried on."""
        earlier = (self.context_of(each) for each in _statements(owner.body) if each.lineno < loop.lineno)
        is_parameter = isinstance(owner, Function) and name in self._context_parameters(owner)
        return is_parameter or (bool(name) and any(each and each.name == name for each in earlier))

    def _context_parameters(self, function: Function) -> set[str]:
        arguments = [*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs]
        return {each.arg for each in arguments if each.annotation and self.span(each)[0] in self.parameters}

    def check_parameters(self, function: Function) -> Iterator[Problem]:
        names = self._context_parameters(function)
        statements = list(_statements(function.body)) if names else []
        blocks = {statement: block for statement, block, _ in _with_blocks(function.body)} if names else {}
        rebound: set[tuple[str, ast.stmt]] = set()  # Below a binding, its variable is read at each ask.
        for index, statement in enumerate(statements):
            context = self.context_of(statement)
            if context and context.name in names:
                below = blocks[statement][blocks[statement].index(statement) :]
                rebound.update((context.name, each) for each in _statements(below))
            for target in _assigned(statement, self.has_walrus):
                is_unseen = target.id in names and (target.id, statement) not in rebound
                is_unseen = is_unseen and self.may_ask(function, self.span(target)[1])
                if is_unseen and self._is_asked_before_bound(target, statements, index):
                    yield self._assigned_parameter(statement, target)

    def _is_asked_before_bound(self, target: ast.Name, statements: list[ast.stmt], index: int) -> bool:
        assignment, after = statements[index], self.span(target)[1]
        for statement in statements[index + 1 :]:
            if any(self.may_ask(part, after) for part in _own_parts(statement)):
                return True
            if (context := self.context_of(statement)) and context.name == target.id:
                return False
        loops = [each for each in statements[:index] if isinstance(each, Loop) and assignment in _statements(each.body)]
        return any(self.may_ask(loop, len(self.source)) for loop in loops)

    def _assigned_parameter(self, statement: ast.stmt, target: ast.Name) -> Problem:
        name = target.id
        message = f"the model would still see the value that was passed as `.{name}`, and not this one"
        is_plain = getattr(statement, "targets", [getattr(statement, "target", None)]) == [target]
        if is_plain and isinstance(statement, ast.Assign | ast.AnnAssign):
            hint, fix = f"write .{name} = ... to show the new value, or use another name to keep the old", f".{name}"
        else:
            hint, fix = f"add .{name} = {name} after this to show the new value, or use another name", ""
        return Problem(*self.span(target), "NOLA2028", message, hint, fix=fix)


class _StaleAsk:
    """Looks for an ask that a pass can reach without having run this context statement, or bound this name."""

    def __init__(self, rules: _Rules, context: _Context) -> None:
        self.rules, self.context, self.found = rules, context, False

    def is_in(self, loop: Loop) -> bool:
        self._is_always_run(loop.body)
        return self.found

    def _is_always_run(self, block: list[ast.stmt]) -> bool:
        """Whether every path through the block runs the statement. Notes each ask that comes before it."""
        for statement in block:
            if isinstance(statement, Function | ast.ClassDef):
                continue
            self.found |= any(self.rules.may_ask(part, self.context.span[1]) for part in _own_parts(statement))
            context = self.rules.context_of(statement)
            if self.found or (context and context.key == self.context.key) or self._covers_every_branch(statement):
                return True
        return bool(block) and isinstance(block[-1], ast.Continue | ast.Break | ast.Return | ast.Raise)

    def _covers_every_branch(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Try | ast.TryStar):
            ways = [statement.body + statement.orelse, *(handler.body for handler in statement.handlers)]
            runs = [self._is_always_run(way) for way in ways]
            return self._is_always_run(statement.finalbody) or all(runs)
        runs = [self._is_always_run(block) for block in _blocks(statement)]
        match statement:
            case ast.If() | ast.With() | ast.AsyncWith():
                return all(runs)
            case ast.Match(cases=[*_, ast.match_case(ast.MatchAs(None), None)]):
                return all(runs)
        return False


def _only_the_last_pass(context: _Context, variable: str) -> Problem:
    message = f"each pass of this loop replaces the one before, so the model would see only the last `{variable}`"
    example = f".{context.name} = [...]" if context.name else "`Examples:` examples"
    hint = f"collect the values in a list, and give that once, after the loop: {example}"
    return Problem(*context.span, "NOLA2026", message, hint)


def _reaches_later_passes(context: _Context) -> Problem:
    if name := context.name:
        message = f"a pass that skips this binding would still send the `{name}` of an earlier pass"
        hint = (
            f"start the loop's body with .{name} = None. To carry the value on to later passes, "
            f"put .{name} = None before the loop, and write {name} = ... here"
        )
    else:
        message = "once this statement has run, it would also reach the asks of later passes that skip it"
        hint = "give its words to the ask that needs them, or move the loop's body into an `infer def`"
    return Problem(*context.span, "NOLA2027", message, hint)


def _reaches_the_next_pass(context: _Context) -> Problem:
    message = "an ask that runs before this would see what the loop's previous pass gave here"
    if name := context.name:
        hint = f"start the loop's body with .{name} = None. To carry the value on, put .{name} = None before the loop"
    else:
        hint = "move this above the loop's first ask, or give its words to the ask that needs them"
    return Problem(*context.span, "NOLA2027", message, hint)


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    body, *ends = [getattr(statement, name, None) for name in ("body", "orelse", "finalbody")]
    return [block for block in (body, *(clause.body for clause in clauses), *ends) if block is not None]


def _own_parts(statement: ast.stmt) -> list[ast.AST]:
    """A statement's expressions, without those of the statements inside it."""
    parts: list[ast.AST] = [case.guard for case in getattr(statement, "cases", ()) if case.guard]
    return parts + [part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr | ast.withitem)]


def _statements(block: list[ast.stmt], into_functions: bool = False) -> Iterator[ast.stmt]:
    pending = block[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        is_compound = hasattr(statement, "body") or isinstance(statement, ast.Match)
        if is_compound and (into_functions or not isinstance(statement, Function | ast.ClassDef)):
            pending += [inner for inner_block in _blocks(statement) for inner in inner_block][::-1]


def _with_blocks(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, list[ast.stmt], bool]]:
    """Each statement under a body, with the block that holds it, and whether a loop inside that body holds it."""
    pending = [(body, False)]
    for block, in_loop in pending:
        for statement in block:
            yield statement, block, in_loop
            if not isinstance(statement, Function | ast.ClassDef):
                repeated = statement.body if isinstance(statement, Loop) else None
                pending += [(inner, in_loop or inner is repeated) for inner in _blocks(statement)]


def _assigned(statement: ast.stmt, has_walrus: bool = True) -> list[ast.Name]:
    targets = [*getattr(statement, "targets", ()), *(item.optional_vars for item in getattr(statement, "items", ()))]
    if not isinstance(statement, ast.AnnAssign) or statement.value:
        targets.append(getattr(statement, "target", None))
    if has_walrus:
        parts = _own_parts(statement)
        targets += [node.target for part in parts for node in ast.walk(part) if isinstance(node, ast.NamedExpr)]
    names = [node for target in targets if target for node in ast.walk(target) if isinstance(node, ast.Name)]
    return [name for name in names if isinstance(name.ctx, ast.Store)]


def _names_read(statement: ast.stmt) -> list[str]:
    nodes = ast.walk(statement)
    return [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
