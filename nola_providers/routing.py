"""Several models behind one: `fallback` and `round_robin`.

Only a request moves from one member to the next, never the ask, so no tool runs twice. Once a member has answered, the
attempt's later requests go to it first, since it holds the prompt cache and the reasoning state.
"""

from __future__ import annotations

import copy
import itertools
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from nola_core.concurrency.io import IO
from nola_core.errors import ContextOverflow, ModelTimeout, NolaError, ProviderError
from nola_core.models.prices import Pricing
from nola_core.models.protocol import Fault, Model, Provider, Reply, Request, pricings, respond, why_unsupported
from nola_providers.retry import pass_up, report, take_fault
from nola_providers.wrapping import identity, misuse, require_model

_NEVER = float("inf")
_MOVES_ON = (ProviderError, ModelTimeout, ContextOverflow)


def fallback(models: Iterable[Model]) -> Model:
    """Ask the first model that can take the ask, and the next after a provider fault, a timeout or a full window."""
    return _ModelGroup("fallback", models)


def round_robin(models: Iterable[Model]) -> Model:
    """Like `fallback`, but each ask starts with the next model in turn."""
    return _ModelGroup("round_robin", models)


class _Failure(NamedTuple):
    name: str
    error: NolaError
    until: float
    """When the member may be sent this request again, should an enclosing `with_retry` repeat it."""


class _ModelGroup(Provider):
    def __init__(self, kind: str, models: Iterable[Model]) -> None:
        self.kind = kind
        self.models = tuple(models) if isinstance(models, Iterable) else ()
        if not self.models:
            raise misuse(f"{kind} needs a list of one or more models", f"write {kind}([first, second])")
        for model in self.models:
            require_model(kind, model)
        self.name = f"{kind}({', '.join(model.name for model in self.models)})"
        self.supports = frozenset(need for model in self.models for need in model.supports)
        self._turns: dict[tuple[int, ...], itertools.count[int]] = {}

    @property
    def identity(self) -> str:
        return f"{self.kind}({', '.join(map(identity, self.models))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _ModelGroup, (self.kind, self.models)

    def pricings(self) -> Sequence[Pricing | None]:
        return [pricing for model in self.models for pricing in pricings(model)]

    def why_unsupported(self, request: Request) -> NolaError | None:
        first = None
        for model in self.models:
            if (error := why_unsupported(model, request)) is None:
                return None
            first = first or error
        return first

    async def respond(self, request: Request, io: IO) -> Reply:
        state = request.attempt.state
        failures: dict[int, _Failure] = state.setdefault((self, "failures"), {})
        tried = False
        unreported: Fault | None = None
        for index in self._order(request):
            if index in failures and time.monotonic() < failures[index].until:
                continue
            report(request, unreported)
            if tried and request.on_text:
                await request.on_text(None)
            tried, model = True, self.models[index]
            try:
                reply = await _with_whole_timeout(model, request, io)
            except NolaError as error:
                # A model may learn only from its host that it cannot take the request.
                if not isinstance(error, _MOVES_ON) and why_unsupported(model, request) is None:
                    raise
                unreported = take_fault(request, model.name, error)
                failures[index] = _Failure(model.name, error, _again_at(error))
            else:
                state[self] = index
                failures.clear()
                return reply
        summary = _summary(list(failures.values()))
        pass_up(request, summary, unreported)
        raise summary

    def _order(self, request: Request) -> Sequence[int]:
        able = tuple(index for index, model in enumerate(self.models) if why_unsupported(model, request) is None)
        if not able and (error := self.why_unsupported(request)):
            raise error
        if (kept := request.attempt.state.get(self)) in able:
            return (kept, *(index for index in able if index != kept))
        if self.kind == "fallback":
            return able
        # One count for each set of able members, so that one kind of ask cannot skew the turns of another.
        start = next(self._turns.setdefault(able, itertools.count())) % len(able)
        return able[start:] + able[:start]


async def _with_whole_timeout(model: Model, request: Request, io: IO) -> Reply:
    """Give a member a deadline of its own. Time for which its clock was stopped is added to the outer deadline too."""
    outer, own = request.deadline, time.monotonic() + request.timeout
    request.deadline = own
    try:
        return await respond(model, request, io)
    finally:
        request.deadline = outer + max(request.deadline - own, 0.0)


def _again_at(error: NolaError) -> float:
    if isinstance(error, ProviderError) and error.retryable:
        return time.monotonic() + error.retry_after if error.retry_after else 0.0
    return _NEVER


def _refused_key(error: NolaError) -> bool:
    return isinstance(error, ProviderError) and error.refused_key


def _summary(failures: list[_Failure]) -> NolaError:
    """The error of the member that can be retried soonest, or else the last. Its detail lists them all."""
    best = min(reversed(failures), key=lambda each: (each.until, _refused_key(each.error)))
    if len(failures) == 1:
        return best.error
    error = copy.copy(best.error)
    error.__cause__ = best.error.__cause__
    lines = [f"  {failure.name}: {failure.error.message}" for failure in failures]
    error.diagnostic = error.diagnostic._replace(detail="\n".join(["Every model failed:", *lines]))
    return error
