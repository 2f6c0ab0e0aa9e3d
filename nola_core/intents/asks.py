"""`ask`: an intent for one typed answer."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import Cleanup
from nola_core.config.settings import also_search_from
from nola_core.engine.ask_run import AskRun
from nola_core.engine.loop import Loop
from nola_core.engine.prompt import Part, Prompt
from nola_core.engine.run_context import RunContext
from nola_core.engine.scopes import Scope, check_parts, module_scope, portable_globals
from nola_core.errors import NolaError, placed, user_place
from nola_core.intents.base import Intent, T_co
from nola_core.intents.examples import Examples
from nola_core.options import require
from nola_core.schema.answers import answer_for

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from typing_extensions import TypeForm

T = TypeVar("T")


class PromptedIntent(Intent[T_co]):
    """An intent that is written at one place, and leaves a receipt: an ask or a call intent."""

    def __init__(self, caller: FrameType, parts: tuple[Part, ...]) -> None:
        super().__init__()
        self._path, self._line = user_place(caller)
        self._globals: Mapping[str, Any] = caller.f_globals
        self._parts = parts

    def _prepare(self, ask_run: AskRun) -> tuple[Loop | None, Callable[[RunContext], Awaitable[T_co]]]:
        """Fix the prompt and the tools, and return the loop, if the model is needed, and what makes one attempt."""
        raise NotImplementedError

    def _title(self) -> str:
        return " … ".join([part for part in self._parts if isinstance(part, str)])

    def _describe(self) -> Any:
        return [part for part in self._parts if not isinstance(part, list)]

    def _scopes(self, context: RunContext) -> tuple[Scope, ...]:
        module = module_scope(self._globals, context)
        return context.scopes if module is None else (module, *context.scopes)

    def _prompt(self, ask_run: AskRun, call: str | None = None) -> Prompt:
        return Prompt(self._scopes(ask_run.context), self._parts, call, ask_run.config.send_secrets)

    async def _perform(self, context: RunContext, io: IO) -> T_co:
        started = time.perf_counter()
        ask_run: AskRun | None = None
        loop: Loop | None = None

        def fail(error: BaseException) -> None:
            if isinstance(error, NolaError):
                placed(error, self._path, self._line)
            if loop is not None and context.history is not None and context.place is None:
                context.history.extend(loop.finished_turns())
            if ask_run is not None:
                ask_run.end(time.perf_counter() - started, None, error)

        with Cleanup(fail):
            also_search_from(self._path)
            ask_run = AskRun(f"{self._path or 'nola'}:{self._line}", self._title(), context, io)
            loop, attempt = self._prepare(ask_run)
            ask_run.start()
            value = await self._attempts(attempt, context)
        ask_run.end(time.perf_counter() - started, value, None)
        return value

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_globals": portable_globals(self._globals)}

    def __repr__(self) -> str:
        return f"<Intent {self._title()!r} at {self._path}:{self._line}, not yet run>"


class Ask(PromptedIntent[T_co]):
    _returns: Any
    _examples: Examples | None = None
    _required: tuple[Any, ...] = ()

    def with_examples(self, examples: Iterable[tuple[Any, Any]] | Examples) -> Self:
        return self._changed(_examples=examples if isinstance(examples, Examples) else Examples(examples))

    def with_required(self, *tools: Any) -> Self:
        require(bool(tools), "with_required", "one or more of the ask's tools")
        listed = [entry for tool in tools for entry in (tool if isinstance(tool, list | tuple) else [tool])]
        return self._changed(_required=(*self._required, *listed))

    def _prepare(self, ask_run: AskRun) -> tuple[Loop | None, Callable[[RunContext], Awaitable[T_co]]]:
        prompt, answer = self._prompt(ask_run), answer_for(self._returns)
        examples = self._examples.turns(prompt, self._parts, answer, ask_run) if self._examples else ()
        loop = Loop(ask_run, prompt, answer, examples, self._required)
        return loop, loop.attempt


def task_parts(parts: tuple[Any, ...], function: str, kinds: tuple[Any, ...]) -> tuple[Part, ...]:
    """Check the parts, and copy their containers so that the intent cannot change later."""
    check_parts(parts, function, kinds)
    return tuple(
        [part if isinstance(part, str) else part[:] if isinstance(part, list) else dict(part) for part in parts]
    )


@overload
def ask(*parts: Part) -> Intent[str]: ...
@overload
def ask(*parts: Part, returns: TypeForm[T]) -> Intent[T]: ...
def ask(*parts: Part, returns: Any = str) -> Intent[Any]:
    """An intent for an answer of the type `returns`.

    A part is a str (your words), a mapping (named data) or a list (tools):

        ask("the parts that fit", {"bike": bike}, [search], returns=list[Part]).run()
    """
    if not parts:
        raise TypeError('ask() needs words: ask("a short title for", {"report": report})')
    intent: Ask[Any] = Ask(sys._getframe(1), task_parts(parts, "ask", (dict, list, Mapping)))
    intent._returns = returns
    return intent
