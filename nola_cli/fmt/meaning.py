"""The check that formatting changed no meaning.

Docstrings describe tools and types to the model, so they are part of a prompt. ruff may move one, but where it would
change the words (it trims the ends of lines, for one), the docstring is hidden from ruff and stays as written.
"""

import ast
from collections.abc import Iterable
from inspect import cleandoc

from nola_core.compiler.line_twin import unused_letters
from nola_core.compiler.positions import Lines


def compare(before: ast.AST, after: ast.AST) -> list[ast.expr] | None:
    """None if the trees differ. Otherwise the docstrings of `before` whose words differ, which is mostly none."""
    reworded: list[ast.expr] = []
    pairs: list[tuple[object, object]] = [(before, after)]
    while pairs:
        old, new = pairs.pop()
        if type(old) is not type(new):
            return None
        if isinstance(old, list) and isinstance(new, list):
            if len(old) != len(new):
                return None
            pairs += zip(old, new, strict=True)
        elif isinstance(old, ast.Expr) and (was := _words(old)) is not None:
            if (now := _words(new)) is None:
                return None
            reworded += [old.value] if was != now else []
        elif isinstance(old, ast.Delete) and isinstance(new, ast.Delete):
            pairs.append((_deleted(old.targets), _deleted(new.targets)))
        elif isinstance(old, ast.AST):
            pairs += [(getattr(old, name), getattr(new, name)) for name in old._fields if name != "kind"]
        elif old != new:
            return None
    return reworded


def _words(statement: object) -> str | None:
    match statement:
        case ast.Expr(ast.Constant(str(text))):
            return cleandoc(text).strip()
    return None


def _deleted(targets: list[ast.expr]) -> list[ast.expr]:
    """ruff puts a long `del a, b` in parentheses."""
    return [
        each for target in targets for each in (_deleted(target.elts) if isinstance(target, ast.Tuple) else [target])
    ]


def hide(source: str, docstrings: Iterable[ast.expr]) -> tuple[str, dict[str, str]]:
    """Give the source with a short string in place of each docstring, and what `reveal` needs to undo that."""
    lines, letter = Lines(source), next(unused_letters(source))
    code, hidden, position = list[str](), dict[str, str](), 0
    for start, end in sorted(map(lines.span, docstrings)):
        name = f"{letter}{len(hidden)}{letter}"
        code += source[position:start], f'"""{name}"""'
        hidden[name], position = source[start:end], end
    return "".join([*code, source[position:]]), hidden


def reveal(text: str, hidden: dict[str, str]) -> str:
    for name, docstring in hidden.items():
        text = text.replace(f'"""{name}"""', docstring)
    return text
