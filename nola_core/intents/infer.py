"""Infer functions: calling one builds an intent, and running that gives its asks a scope of context."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, Any, ParamSpec, TypeAlias, TypeVar, get_args, overload

from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import Cleanup, check_cancelled
from nola_core.config.settings import also_search_from, current_layer
from nola_core.engine.run_context import RunContext, current, observers_of
from nola_core.engine.scopes import Scope
from nola_core.errors import NolaError
from nola_core.intents.base import Intent, T_co
from nola_core.intents.generators import keeping_guards
from nola_core.observe.events import Event, next_id, notify
from nola_core.schema.annotations import signature_of

if TYPE_CHECKING:
    pass

T = TypeVar("T")
P = ParamSpec("P")


class _Mark:
    """A class and not an instance, so that it is still itself after pickling."""


Context: TypeAlias = Annotated[T, _Mark]
"""Marks a parameter of an infer function as data for every ask made while it runs: `text: Context[str]`."""


class Invocation(Intent[T_co]):
    _runs_user_code = True

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], shown: dict[str, Any]) -> None:
        super().__init__()
        # `function` is the decorated one: it is what its module holds, and so what pickle can find.
        self._function, self._args, self._kwargs, self._shown = function, args, kwargs, shown

    def _describe(self) -> Any:
        return [self._function.__name__, self._shown]

    async def _perform(self, context: RunContext, io: IO) -> T_co:
        check_cancelled()
        name, number, body = self._function.__name__, next_id(), self._function.__wrapped__
        also_search_from(getattr(body, "__globals__", {}).get("__file__") or "")
        observers = observers_of(current_layer().config())
        event = Event("invocation_start", number, context.parent, name, tags=context.tags)
        notify(observers, event)

        async def attempt(context: RunContext) -> T_co:
            scope = Scope("function", name)
            scope.add(self._shown)
            inside = context._replace(scopes=(*context.scopes, scope), parent=number)
            boxed = _boxed_async if inspect.iscoroutinefunction(body) else _boxed
            try:
                result: tuple[T_co] = await inside.call(io, boxed, body, self._args, self._kwargs)
            finally:
                scope.ended = True
            return keeping_guards(result[0], context)

        with Cleanup(lambda error: notify(observers, event._replace(kind="invocation_end", error=error))):
            value = await self._attempts(attempt, context.grouped())
        notify(observers, event._replace(kind="invocation_end", value=value))
        return value

    def __repr__(self) -> str:
        return f"<Intent {self._function.__name__}(…), not yet run>"


# The result is wrapped in a tuple, as `io.call` would run an intent that the function returned.
def _boxed(body: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    _enter_body()
    result = body(*args, **kwargs)
    # A plain decorator over an `async def` gives a coroutine.
    return _boxed_async(lambda: result, (), {}) if inspect.iscoroutine(result) else (result,)


async def _boxed_async(body: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any]:
    _enter_body()
    return (await body(*args, **kwargs),)


def _enter_body() -> None:
    if place := current.get().place:
        place.enter()


@overload
def infer(function: Callable[P, Coroutine[Any, Any, T]], /) -> Callable[P, Intent[T]]: ...
@overload
def infer(function: Callable[P, T], /) -> Callable[P, Intent[T]]: ...
def infer(function: Callable[..., Any], /) -> Callable[..., Intent[Any]]:
    """Make a function's calls return intents. Its `Context[...]` parameters are shown to the asks under it."""
    inner = inspect.unwrap(function)
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise NolaError(
            "NOLA1004",
            f"the infer function `{inner.__name__}` is a generator",
            hint="return a list, or use .stream() on an ask",
            path=inner.__code__.co_filename,
            line=inner.__code__.co_firstlineno,
        )
    signature = signature_of(function)
    names = getattr(inner, "__globals__", {})
    shown = [name for name, parameter in signature.parameters.items() if _is_context(parameter.annotation, names)]

    @functools.wraps(function)
    def invoke(*args: Any, **kwargs: Any) -> Intent[Any]:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{function.__qualname__}() {error}") from None
        bound.apply_defaults()
        return Invocation(invoke, args, kwargs, {name: bound.arguments[name] for name in shown})

    return invoke


def _is_context(annotation: Any, names: dict[str, Any]) -> bool:
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        try:
            return _names_context(ast.parse(annotation.strip(), mode="eval").body, names)
        except SyntaxError:
            return False
    if hasattr(annotation, "__metadata__"):
        return any(mark is _Mark for mark in annotation.__metadata__)
    return any(_Mark in getattr(member, "__metadata__", ()) for member in get_args(annotation) if member is not None)


def _names_context(node: ast.expr, names: dict[str, Any]) -> bool:
    """Only the heads in a quoted annotation are looked up, as the type inside `Context` may not exist yet."""
    if isinstance(node, ast.Constant):
        return _is_context(node.value, names)
    if isinstance(node, ast.BinOp):
        return _names_context(node.left, names) or _names_context(node.right, names)
    inside = node.slice if isinstance(node, ast.Subscript) else None
    head = ast.unparse(node.value if isinstance(node, ast.Subscript) else node)
    first, *rest = head.split(".")
    if inside is not None and head.rpartition(".")[2] in ("Optional", "Union", "Annotated"):
        members = inside.elts if isinstance(inside, ast.Tuple) else [inside]
        return any(_names_context(member, names) for member in members[: 1 if head.endswith("Annotated") else None])
    if first in names:
        return _is_context(functools.reduce(lambda owner, name: getattr(owner, name, None), rest, names[first]), {})
    # It is imported under TYPE_CHECKING, or inside a function. Other libraries have a `Context` too.
    return head == "nola_core.Context" or (head == "Context" and inside is not None)
