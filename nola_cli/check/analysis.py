"""All that the checker learns from one file's tree. Importing this module loads LibCST."""

from typing import TYPE_CHECKING

import libcst as cst

from nola_cli.check.flow import FlowRules
from nola_cli.check.names import Names
from nola_cli.check.prompts import prompts_in
from nola_cli.check.reporter import Reporter
from nola_cli.check.rules import Rules
from nola_cli.check.symbols import Symbols
from nola_cli.tree import Tree

if TYPE_CHECKING:
    from nola_cli.check.direct_calls import CallSpans
    from nola_cli.check.module import TreeFacts


class Analysis:
    def __init__(self, tree: Tree) -> None:
        self.tree, self.names = tree, Names(tree.module)
        self.symbols, self.prompts = Symbols(self.names), list(prompts_in(self.names))
        self._reporter = Reporter(tree)
        self.rules = Rules(self._reporter, self.symbols, self.prompts)
        FlowRules(self._reporter, self.names, self.prompts)
        self.plain_call_intents = self._plain_call_intents()

    def facts(self) -> "TreeFacts":
        return {
            "stars": self.names.stars,
            "exports": self.symbols.exports,
            "offered": self.symbols.offered(),
            "table": self.symbols.table,
            "findings": self._reporter.findings,
            "questions": [(question.subject, question.symbol) for question in self.rules.questions],
        }

    def _plain_call_intents(self) -> "list[CallSpans]":
        """Where each `call(function, ...)` of the plain API stands."""
        calls = [p.node for p in self.prompts if p.kind == "call" and isinstance(p.node, cst.Call) and not p.parts]
        return [
            (self.tree.span(call.args[0].value), self.tree.span(call)[1])
            for call in calls
            if call.args and not call.args[0].star and not call.args[0].keyword
            if isinstance(call.args[0].value, cst.Name | cst.Attribute | cst.Subscript)
        ]
