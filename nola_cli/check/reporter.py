"""Where the rules put what they find in one tree."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import libcst as cst

from nola_cli.check.findings import Finding, Fix, diagnostic_at
from nola_cli.tree import Tree
from nola_core.compiler.positions import Lines


class Reporter:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.findings: list[Finding] = []

    @cached_property
    def _lines(self) -> Lines:
        return Lines(self.tree.source)

    def report(
        self, node: cst.CSTNode, code: str, message: str, hint: str, fixes: Sequence[Fix] = (), **more: Any
    ) -> None:
        start, end = self.tree.span(node)
        if isinstance(node, cst.FunctionDef):
            end = self.tree.span(node.name)[1]
        diagnostic = diagnostic_at(self.tree.path, self._lines, start, end, code, message, hint=hint, **more)
        self.findings.append(Finding(diagnostic, tuple(fixes)))
