"""The rules that depend on the order in which statements run: which context and settings an ask will have."""

from collections.abc import Container, Iterable
from functools import cache

import libcst as cst

from nola_cli.check.names import Names, NameScope, names_in_target, parameters_of
from nola_cli.check.prompts import PromptSite, method_of
from nola_cli.check.reporter import Reporter
from nola_cli.tree import nodes
from nola_cli.tree.walking import children, walk

# Calls that never lead to an ask. Any other call might.
_QUIET_FUNCTIONS = {"bool", "enumerate", "float", "int", "isinstance", "len", "print", "range", "repr", "str", "zip"}
_QUIET_FUNCTIONS |= {"nola_core.context", "nola_core.splice"}
_QUIET_METHODS = {"append", "extend", "items", "join", "keys", "lower", "split", "strip", "upper", "values"}
_ASKS = (nodes.Ask, nodes.Stored, nodes.Callee, cst.Await)
_MAY_BE_SKIPPED = (cst.MatchCase, cst.ExceptHandler, cst.ExceptStarHandler)
_EXITS = (cst.Break, cst.Return, cst.Raise)

Loop = cst.For | cst.While
Block = cst.Module | cst.BaseSuite | cst.SimpleStatementLine


class FlowRules:
    def __init__(self, reporter: Reporter, names: Names, prompts: list[PromptSite]) -> None:
        self._names, self._report, self._prompts = names, reporter.report, prompts
        self._assigned_in, self._followed = cache(_assigned_in), dict[Block, set[cst.CSTNode]]()
        # A module's context also reaches its functions and stored intents, wherever they stand.
        self._has_deferred_asks = any(
            prompt.scope.parent or type(prompt.node) is not nodes.Ask for prompt in prompts if prompt.kind != "context"
        )
        for prompt in prompts:
            if prompt.kind == "context" and not (prompt.is_plain and self._is_misplaced_in_loop(prompt)):
                self._must_be_followed(prompt)
        for function, scope in names.all(cst.FunctionDef):
            if names.is_infer(function, scope):
                self._rebound_parameters(function)
        for node, scope in names.all(cst.Yield):
            self._yield_inside_using(node, scope)

    def _may_ask(self, roots: Iterable[cst.CSTNode], scope: NameScope, besides: Container[cst.CSTNode]) -> bool:
        pending = list(roots)
        for node in pending:
            if type(node) in _ASKS:
                return True
            if node in besides:
                continue
            if type(node) is cst.Call:
                is_quiet = self._names.dotted(node.func, scope) in _QUIET_FUNCTIONS or method_of(node) in _QUIET_METHODS
                if not is_quiet:
                    return True
            pending += children(node)
        return False

    def _is_followed_by_ask(self, node: cst.CSTNode, scope: NameScope) -> bool:
        """Might an ask run after this node, before its function or module ends?"""
        for parent, child in self._names.around(node, scope):
            is_test = isinstance(parent, cst.If) and child is parent.test
            if is_test or isinstance(parent, Loop | cst.Try | cst.TryStar | cst.With):
                if self._may_ask([parent], scope, besides=[node]):
                    return True
            elif isinstance(parent, Block) and child in self._before_last_ask(parent, scope):
                return True
        return False

    def _before_last_ask(self, block: Block, scope: NameScope) -> set[cst.CSTNode]:
        if block not in self._followed:
            body: list[cst.CSTNode] = list(block.body)
            while body and not self._may_ask([body.pop()], scope, besides=()):
                pass
            self._followed[block] = set(body)
        return self._followed[block]

    def _must_be_followed(self, statement: PromptSite) -> None:
        node, scope = statement.node, statement.scope
        if scope.parent is None:
            if self._has_deferred_asks:
                return
            hint = "move it above the asks that need it; a module's context reaches only the asks in that module"
        elif self._names.is_infer(scope.node, scope):
            hint = "move it above the asks that need it; to return these words, write `return` before them"
        else:
            return
        if not self._is_followed_by_ask(node, scope):
            self._report(node, "NOLA2032", "no ask can follow this context, so it is never sent", hint)

    def _is_misplaced_in_loop(self, statement: PromptSite) -> bool:
        """Report a call of `context` in a loop, if asks would see another pass than the one that was meant."""
        call, scope = statement.node, statement.scope
        assert isinstance(call, cst.Call)
        for loop, child in self._names.around(call, scope):
            if isinstance(loop, Loop) and child is loop.body:
                break
            if isinstance(loop, cst.BaseSuite) and _ends_in_exit(loop):
                return False
        else:
            return False
        arguments = [argument.value for argument in call.args]
        # A statement that has the same words and names as an earlier one replaces it. Any other is added.
        piles_up = _mentions([label for each in arguments for label in _words_and_names(each)], self._assigned_in(loop))
        if self._may_ask([loop], scope, besides=[call]):
            if not piles_up and not self._may_ask([loop], scope, besides=self._blocks_that_renew(statement, loop)):
                return False
            message = "this context stays after its pass of the loop, so the asks of later passes would see it too"
            hint = "give it to the ask that needs it, or move the loop's body into an @infer function"
            self._report(call, "NOLA2027", message, hint)
            return True
        replaced = [argument for argument in arguments if isinstance(argument, cst.Lambda) or not piles_up]
        if not _mentions(replaced, self._assigned_in(loop)):
            return False
        message = "each pass of this loop replaces the one before, so the model would see only the last"
        self._report(call, "NOLA2026", message, "collect the values in a list, and give that once, after the loop")
        return True

    def _blocks_that_renew(self, statement: PromptSite, loop: Loop) -> set[cst.CSTNode]:
        """The parts of a loop that always run this statement, or another that gives the same names."""
        keys, blocks = _keys(statement.node), set[cst.CSTNode]()
        for other in self._prompts:
            if other is statement or (other.kind == "context" and keys and _keys(other.node) == keys):
                for block, child in self._names.around(other.node, other.scope):
                    if isinstance(block, cst.If):
                        if not {block.body, block.orelse} <= blocks:
                            break
                    elif isinstance(block, _MAY_BE_SKIPPED) or (isinstance(block, Loop) and child is not loop.body):
                        break
                    blocks.add(block)
                    if block is loop:
                        break
        return blocks

    def _rebound_parameters(self, function: cst.FunctionDef) -> None:
        inside = self._names.inside[function]
        marked = {
            parameter.name.value
            for parameter, _ in parameters_of(function)
            if type(parameter.name) is cst.Name and self._names.is_context(parameter, inside)
        }
        statements = [prompt.node for prompt in self._prompts if prompt.kind == "context" and prompt.scope is inside]
        shown_again = {key for statement in statements for key in _keys(statement)}
        for target in inside.assigned:
            name, is_stale = target.value, target.value in marked - shown_again and type(target) is cst.Name
            if is_stale and self._is_followed_by_ask(target, inside):
                message = f"the model would still see the `{name}` that was passed, and not this new value"
                hint = (
                    f'use another name; or to show the new value, add context(lambda: {{"{name}": {name}}}) after this'
                )
                self._report(target, "NOLA2028", message, hint)

    def _yield_inside_using(self, node: cst.Yield, scope: NameScope) -> None:
        if not isinstance(scope.node, cst.FunctionDef):
            return
        for decorator in self._names.decorators(scope.node, scope):
            if decorator.endswith(("contextmanager", "fixture")):
                return
        for block, child in self._names.around(node, scope):
            items = [item.item for item in block.items] if isinstance(block, cst.With) and child is block.body else []
            if any(isinstance(item, cst.Call) and self._names.api(item.func, scope) == "using" for item in items):
                message = "this `yield` leaves a `using` block open while other code runs"
                hint = "end the block before the `yield`, or put .with_model(...) on each ask"
                detail = "The caller's asks could go to this block's model, and this generator's to the caller's."
                return self._report(node, "NOLA2033", message, hint, detail=detail)


def _ends_in_exit(suite: cst.BaseSuite) -> bool:
    last = suite.body[-1]
    return isinstance(last.body[-1] if isinstance(last, cst.SimpleStatementLine) else last, _EXITS)


def _assigned_in(loop: Loop) -> set[str]:
    targets = [getattr(node, "target", None) for node in [loop, *(node for node, _ in walk(loop))]]
    return {name.value for target in targets for name in names_in_target(target)}


def _mentions(roots: Iterable[cst.CSTNode], names: set[str]) -> bool:
    pending = list(roots)
    for node in pending:
        if isinstance(node, cst.Name) and node.value in names:
            return True
        pending += [node.value] if isinstance(node, cst.Attribute | cst.Arg) else children(node)
    return False


def _words_and_names(argument: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The parts of an argument of `context` by which one statement is told from another."""
    if isinstance(argument, cst.Dict):
        return [element.key for element in argument.elements if isinstance(element, cst.DictElement)]
    return [argument] if isinstance(argument, cst.BaseString | cst.BinaryOperation) else []


def _keys(statement: cst.CSTNode) -> set[str]:
    """The names that a call such as `context({"a": a})` or `context(lambda: {"a": a})` binds."""
    if not isinstance(statement, cst.Call) or len(statement.args) != 1:
        return set()
    mapping = statement.args[0].value
    keys = _words_and_names(mapping.body if isinstance(mapping, cst.Lambda) else mapping)
    return {key.raw_value for key in keys if isinstance(key, cst.SimpleString) and key is not mapping}
