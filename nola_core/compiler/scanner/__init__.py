"""Nola's grammar, written once. It finds Nola's forms and leaves all of Python's to Python's own parser.

One pass with no backtracking, in layers that each build on the last: tokens, texts, operands, slips,
phrases, expressions, statements. A mistake is noted and the scan goes on, so that a file reports several, and
half-typed code still lowers.
"""

from nola_core.compiler.nodes import Problem, Scan
from nola_core.compiler.scanner.statements import Scanner
from nola_core.compiler.scanner.tokens import TooDeep, too_deep


def scan(source: str) -> Scan:
    scanner = Scanner(source)
    try:
        found = scanner.module()
        if found.problems and scanner.doubt < len(source):
            # An open text or bracket swallows the code after it. Read again, and end it where it most likely should.
            scanner = Scanner(source, recover_from=scanner.doubt)
            again = scanner.module()
            return again if again.problems else found
    except (TooDeep, RecursionError):
        problem: Problem = too_deep(scanner.statement_start)
        return Scan([], [problem], [(0, len(source))], 0, 0, False)
    return found
