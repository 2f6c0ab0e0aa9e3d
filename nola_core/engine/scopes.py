"""Context: what a module or a running infer function tells every ask within its reach."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from nola_core.engine import run_context
from nola_core.errors import NolaError

ContextPart = str | Mapping[str, Any]
_IN_GLOBALS = "__nola_context__"


class Scope:
    """The context statements that have run in one module or one invocation, in order."""

    ended = False
    """Set when the infer function returns, for the tasks that it started and that are still running."""

    def __init__(self, kind: str, name: str, spec: object = None) -> None:
        self.kind, self.name, self.spec = kind, name, spec
        self._statements: dict[object, tuple[ContextPart | Callable[[], ContextPart], ...]] = {}

    def add(self, *parts: ContextPart | Callable[[], ContextPart]) -> None:
        """A statement is known by its words, names and code, so running it again takes its own earlier place."""
        key = tuple(tuple(p) if isinstance(p, Mapping) else getattr(p, "__code__", p) for p in parts)
        self._statements[key] = tuple(dict(p) if isinstance(p, Mapping) else p for p in parts)

    def _evaluated(self) -> list[list[ContextPart]]:
        return [[part() if callable(part) else part for part in parts] for parts in list(self._statements.values())]

    def read(self) -> list[list[ContextPart]]:
        """The statements as they are now. A name that is bound twice stands once, with its later value."""
        statements: list[list[ContextPart]] = []
        bound: dict[str, int] = {}
        for said in self._evaluated():
            if len(said) > 1 or not isinstance(said[0], Mapping):
                statements.append(said)
                continue
            for name, value in said[0].items():
                index = bound.setdefault(name, len(statements))
                statements[index : index + 1] = [[{name: value}]]
        return statements

    def pinned(self) -> Scope:
        """The same statements, in a scope that does not end with the function."""
        scope = Scope(self.kind, self.name, self.spec)
        scope._statements = self._statements
        return scope

    def __getstate__(self) -> dict[str, Any]:
        """Lambdas do not pickle, so another process gets what they say now."""
        statements = dict(enumerate(map(tuple, self._evaluated())))
        return {"kind": self.kind, "name": self.name, "spec": None, "_statements": statements}


def context(*parts: ContextPart | Callable[[], ContextPart]) -> None:
    """Add words and named values to the context of this module, or of the infer function that is running.

    A mapping is read once. A function that returns words or a mapping is called at each ask.
    """
    caller = sys._getframe(1)
    check_parts(parts, "context", (str, Mapping, Callable))
    if not parts:
        return
    if not caller.f_code.co_flags & inspect.CO_OPTIMIZED:  # Not a function's body.
        names = caller.f_globals
        scope = _own_scope(names) or Scope("module", _module_name(names), names.get("__spec__"))
        names[_IN_GLOBALS] = scope
    elif scopes := run_context.in_force().scopes:
        scope = scopes[-1]
    else:
        raise NolaError(
            "NOLA2017",
            "context() is called outside an infer function, and not at module level",
            hint="put @infer on this function, or give the words to the ask itself",
            path=caller.f_code.co_filename,
            line=caller.f_lineno,
        )
    scope.add(*parts)


def module_scope(names: Mapping[str, Any], context: run_context.RunContext) -> Scope | None:
    """The context of the module with these globals."""
    if context.main_scope is not None and names.get("__name__") in ("__main__", "__mp_main__"):
        return context.main_scope
    return _own_scope(names)


def portable_globals(names: Mapping[str, Any]) -> dict[str, Any]:
    """As much of a module's globals as an ask needs in another process."""
    scope = _own_scope(names)
    return {_IN_GLOBALS: scope} if scope else {}


def module_statements(names: Mapping[str, Any]) -> dict[object, Any]:
    """The statements in force in a module, from which a notebook removes those of an edited cell."""
    scope = _own_scope(names)
    return scope._statements if scope else {}


def _own_scope(names: Mapping[str, Any]) -> Scope | None:
    scope: Scope | None = names.get(_IN_GLOBALS)
    # A reload keeps the globals but makes a new spec.
    return scope if scope is not None and (scope.spec is None or scope.spec is names.get("__spec__")) else None


def _module_name(names: Mapping[str, Any]) -> str:
    name = str(names.get("__name__", "main"))
    if name in ("__main__", "__mp_main__"):
        from pathlib import PurePath

        return PurePath(names.get("__file__") or "main").stem
    return name


def check_parts(parts: tuple[object, ...], function: str, kinds: tuple[Any, ...]) -> None:
    """Refuse what would pass a user's text off as the author's words."""
    after_words = False
    for part in parts:
        words = isinstance(part, str)
        if (words and after_words) or not (words or isinstance(part, kinds)):
            problem = "two str parts in a row" if words else f"a part of type {type(part).__name__}"
            raise TypeError(
                f"{function}() got {problem}. Your own words are one str, and data goes in a mapping: "
                f'{function}("sum up", {{"text": text}})'
            )
        after_words = words
