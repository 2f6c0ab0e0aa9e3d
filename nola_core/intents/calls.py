"""Call intents: the author chooses the call, and the model fills its slots. It never sees a plain argument."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, overload

from nola_core.engine.ask_run import AskRun
from nola_core.engine.execution import NOT_APPROVED, Execution
from nola_core.engine.loop import Loop
from nola_core.engine.run_context import RunContext
from nola_core.errors import NolaError, NotApproved, Suspended
from nola_core.intents.asks import PromptedIntent, task_parts
from nola_core.intents.base import T_co
from nola_core.intents.generators import keeping_guards
from nola_core.schema.annotations import signature_of
from nola_core.schema.answers import slots_answer

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
P = ParamSpec("P")
Path = tuple[str, ...]


class Slot:
    __slots__ = ("text", "type")

    def __init__(self, text: str, type: Any) -> None:
        self.text, self.type = text, type

    def __repr__(self) -> str:
        return f"slot({self.text!r}, {self.type!r})"


def slot(text: str, type: TypeForm[T]) -> T:
    """A blank in the arguments of `call`. To a type checker it is already the value that will fill it."""
    return Slot(text, type)  # type: ignore[return-value]


class _Display:
    """A list, tuple, set or dict with a slot somewhere inside. It is built anew for each call."""

    def __init__(self, kind: type, items: dict[Any, Any]) -> None:
        self.kind, self.items = kind, items


_SEARCHED = frozenset({Slot, list, tuple, set, dict})


def _template(value: Any, above: tuple[int, ...] = ()) -> Any:
    """Mark the way to each slot. A value without one stays the very object that the user passed."""
    kind = type(value)
    if kind is Slot or kind not in _SEARCHED or id(value) in above or len(above) > 100:
        return value
    if _SEARCHED.isdisjoint(map(type, value.values() if kind is dict else value)):
        return value
    pairs = value.items() if kind is dict else enumerate(sorted(value, key=repr) if kind is set else value)
    items = {key: _template(item, (*above, id(value))) for key, item in pairs}
    return _Display(kind, items) if any(isinstance(item, Slot | _Display) for item in items.values()) else value


def _fill(template: Any, path: Path, value_of: Callable[[Path, Slot], Any]) -> Any:
    if isinstance(template, Slot):
        return value_of(path, template)
    if not isinstance(template, _Display):
        return template
    named = zip(template.items.items(), _distinct(map(str, template.items)), strict=True)
    items = {key: _fill(item, (*path, name), value_of) for (key, item), name in named}
    return items if template.kind is dict else template.kind(items.values())


def _distinct(names: Iterable[str]) -> list[str]:
    """The keys `1` and `"1"` are spelt alike, as are the arguments of `f(a, /, **more)` when `more` has an `a`."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "'"
        taken[name] = None
    return list(taken)


def _positional_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(signature_of(function).parameters.values()) if count else []
    except (TypeError, ValueError):  # Some builtins have no signature.
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
    return [*names[:count], *(f"{rest}[{index}]" for index in range(count - len(names)))]


def _own_name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


class CallIntent(PromptedIntent[T_co]):
    _function: Callable[..., Any]
    _args: list[Any]
    _kwargs: dict[str, Any]

    def with_task(self, *parts: str | Mapping[str, Any]) -> Self:
        """Give the model words and named values to fill the slots from."""
        return self._changed(_parts=task_parts(parts, "with_task", (Mapping,)))

    def _title(self) -> str:
        return f"{super()._title()} {_own_name(self._function)}(…)".lstrip()

    def _prepare(self, ask_run: AskRun) -> tuple[Loop | None, Callable[[RunContext], Awaitable[T_co]]]:
        function, name = self._function, _own_name(self._function)
        if not callable(function):
            raise NolaError(
                "NOLA3025",
                f"this call intent's callee is a {type(function).__name__}, which cannot be called",
                hint="name a function before the parentheses",
            )
        names = _distinct([*_positional_names(function, len(self._args)), *self._kwargs])
        templates = list(zip(names, [*self._args, *self._kwargs.values()], strict=True))
        blanks: list[tuple[Path, str, Any]] = []
        for parameter, template in templates:
            _fill(template, (parameter,), lambda path, blank: blanks.append((path, blank.text, blank.type)))
        loop = Loop(ask_run, self._prompt(ask_run, name), slots_answer(tuple(blanks))) if blanks else None

        key, last_values = "", None

        async def attempt(context: RunContext) -> T_co:
            nonlocal key, last_values
            answers = list(await loop.attempt(context) if loop else ())
            if answers != last_values:  # A retry of the very same call keeps its key.
                key, last_values = os.urandom(16).hex(), answers
            fill = iter(answers)
            values = [_fill(template, (), lambda path, blank: next(fill)) for _, template in templates]
            args = dict(zip(names, values, strict=True))
            step = await context.place.call(name, args, ask_run.io, function) if context.place else None
            count = len(self._args)
            bound = functools.partial(function, *values[:count], **dict(zip(self._kwargs, values[count:], strict=True)))
            result: T_co = await _execute(Execution(ask_run, name, args, step), function, bound, key)
            return keeping_guards(result, context)

        return loop, attempt


async def _execute(execution: Execution, function: Callable[..., Any], bound: Callable[[], Any], key: str) -> Any:
    step, io = execution.step, execution.ask_run.io
    if step is not None and (known := step.result(function, execution.ask_run)):
        execution.record(known)
        execution.skip()
        return known.result()
    if (step is not None and step.denial is not None) or not await execution.approve(function):
        if execution.waits:
            raise Suspended("a call waits for a decision")
        execution.call.outcome, execution.call.error = "denied", NOT_APPROVED
        execution.skip()
        raise NotApproved(
            f"the call of `{execution.call.name}` was not approved, so it did not run",
            detail=(step and step.denial) or "",
            hint="catch this error where a refusal is expected; the approver must return True",
        )
    await execution.stream("tool_start")
    with execution.effect():
        ended = await execution.run(bound, io, key)
        if step is not None and ended is not None:
            await step.end_with_result(ended, io)
    if execution.cancellation is not None:
        raise execution.cancellation
    result = ended and ended.result()
    await execution.stream("tool_end")
    return result


@overload
def call(function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> CallIntent[T]: ...
@overload
def call(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> CallIntent[T]: ...
def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> CallIntent[Any]:
    """An intent to call `function` once, after one request has filled every `slot` among the arguments."""
    intent: CallIntent[Any] = CallIntent(sys._getframe(1), ())
    intent._function = function
    intent._args = [_template(arg) for arg in args]
    intent._kwargs = {name: _template(arg) for name, arg in kwargs.items()}
    return intent
