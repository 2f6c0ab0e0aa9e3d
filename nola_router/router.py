"""The pipeline: shortlist, fill, fall back. It is written once, over an IO, for blocking and awaited use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypedDict, Unpack

from nola_core import Model, NolaError
from nola_core.concurrency.io import BLOCKING, IO, drive
from nola_core.config.settings import is_model
from nola_core.engine import run_context
from nola_core.errors import LimitExceeded, Misuse
from nola_core.options import is_count
from nola_router.catalogue import catalogue
from nola_router.fallback import Fallback
from nola_router.gate import Approve, Gate
from nola_router.models import NO_FALLBACK, models_in_force
from nola_router.needle import stage as needle
from nola_router.needle.process import SHARED
from nola_router.results import Ranked, RouteResult
from nola_router.shortlist import jev
from nola_router.shortlist.ranking import Ranker, Shortlister

MAX_QUERY = 10_000
SMALL_CATALOGUE = 20
"""A model is offered all of a catalogue up to this size when no word matches, as with a query in another language."""
NO_TOOL = "no tool fits this query"


class QueryOptions(TypedDict, total=False):
    """The options that one query may set for itself."""

    system: str | None
    execute: bool
    approve: Approve | None
    fallback_model: Model | str | None


class RouterOptions(QueryOptions, total=False):
    top_k: int
    none_description: str | None
    jev_instructions: str | None
    is_needle_failure: needle.FailureTest | None
    ranker: Ranker | None
    filler: needle.Filler | None


class Router:
    """Turns queries into calls of these tools, and keeps their index. Threads and tasks may share one."""

    def __init__(self, tools: Any, **options: Unpack[RouterOptions]) -> None:
        _check(options, RouterOptions)
        self.tools = catalogue(tools)
        self._options = options
        self._shortlister = Shortlister(
            self.tools,
            options.get("top_k", 5),
            options.get("ranker"),
            options.get("jev_instructions") or jev.INSTRUCTIONS,
            options.get("none_description") or jev.NONE_DESCRIPTION,
        )

    @property
    def execute(self) -> bool:
        return self._options.get("execute", True)

    @property
    def has_model(self) -> bool:
        """Whether there is anything that could fill in a call."""
        return _fallback_model(self._options) is not None or bool(self._options.get("filler")) or not SHARED.absence()

    def rank(self, query: str) -> list[Ranked]:
        """The shortlist alone, best first. It is empty if no tool fits."""
        return drive(self._rank(RouteResult(query), BLOCKING))

    async def rank_async(self, query: str) -> list[Ranked]:
        return await self._rank(RouteResult(query), _awaited())

    def handle(self, query: str, **options: Unpack[QueryOptions]) -> RouteResult:
        """Pick the call that the query asks for, and run it."""
        return drive(self.complete(RouteResult(query), BLOCKING, **options))

    async def handle_async(self, query: str, **options: Unpack[QueryOptions]) -> RouteResult:
        return await self.complete(RouteResult(query), _awaited(), **options)

    async def _rank(self, result: RouteResult, io: IO) -> list[Ranked]:
        check_query(result.query)
        if result.query.strip() and self.tools:
            with result.timing("shortlist"), _own_context():
                await self._shortlister.rank(result, models_in_force().jev, io)
        return result.ranked

    async def complete(self, result: RouteResult, io: IO, /, **overrides: Unpack[QueryOptions]) -> RouteResult:
        """Handle `result.query`, writing into the caller's result, which then shows what ran even if this raises."""
        _check(overrides, QueryOptions)
        options: RouterOptions = {**self._options, **overrides}
        caller = run_context.in_force()
        if caller.place is not None and caller.call_key is None:
            raise Misuse(
                "NOLA3035",
                "the router cannot write its calls to a journal",
                hint="make it one step: call(route, query), where `route` returns router.handle(query).as_data()",
            )
        for approval in caller.approvals:
            for tool in self.tools.values():
                approval.notice(tool.name, tool.execute)
        with result.timing("total"):
            await self._rank(result, io)
            no_word_matched = not result.ranked and result.ranked_by == "local" and result.query.strip()
            if no_word_matched and len(self.tools) <= SMALL_CATALOGUE and _fallback_model(options) is not None:
                result.ranked = [Ranked(name, 0.0, tool) for name, tool in self.tools.items()]
            if result.ranked:
                await self._fill(result, options, io)
            else:
                result.message = NO_TOOL
        return result

    async def _fill(self, result: RouteResult, options: RouterOptions, io: IO) -> None:
        system = options.get("system") or ""
        gate = Gate(result, system, options.get("execute", True), options.get("approve"))
        filler = options.get("filler") or SHARED
        filled = await needle.fill(result, filler, options.get("is_needle_failure"), system, gate, io)
        if not isinstance(filled, str):
            if filled:
                result.filled_by = "needle"
            else:
                result.message = "Needle found that no tool fits this query"
            for checked in filled:
                await gate.run(checked, io)
            return
        result.needle_error = filled
        if (model := _fallback_model(options)) is None:
            result.message = NO_FALLBACK
            return
        try:
            with result.timing("fallback"), _own_context():
                await Fallback(result, self.tools, gate).fill(model, system, io)
        finally:
            result.timings["fallback"] -= result.timings.get("tools", 0)


def handle_nl_query(query: str, tools: Any, **options: Unpack[RouterOptions]) -> RouteResult:
    """Pick the call that a query asks for, out of functions, groups, dicts or Tools, and run it."""
    return Router(tools, **options).handle(query)


async def handle_nl_query_async(query: str, tools: Any, **options: Unpack[RouterOptions]) -> RouteResult:
    router: Router = await _awaited().call(Router, tools, **options)  # Indexing would hold up the loop.
    return await router.handle_async(query)


def _fallback_model(options: RouterOptions) -> Model | str | None:
    return options.get("fallback_model") or models_in_force().fallback


@contextmanager
def _own_context() -> Iterator[None]:
    """The router's asks keep a caller's budgets and settings, but not its context. The gate asks its approvals."""
    caller = run_context.in_force()
    token = run_context.current.set(
        caller._replace(scopes=(), history=None, listener=None, approvals=(), parallel_tools=False, place=None)
    )
    try:
        yield
    finally:
        run_context.current.reset(token)


def _awaited() -> IO:
    from nola_core.concurrency.asyncio_io import awaited_io

    return awaited_io()


def _check(options: QueryOptions, kind: type) -> None:
    for name, value in options.items():
        if name not in kind.__annotations__:
            raise TypeError(f"`{name}` is not an option here; they are {', '.join(kind.__annotations__)}")
        if name == "top_k":
            fits, wanted = is_count(value, 1), "a whole number, 1 or more"
        elif name == "execute":
            fits, wanted = isinstance(value, bool), "True or False"
        elif name == "fallback_model":
            fits, wanted = isinstance(value, str | None) or is_model(value), "a model, or its name in the config"
        elif name in ("system", "none_description", "jev_instructions"):
            fits, wanted = isinstance(value, str | None), "a str"
        else:
            fits, wanted = value is None or callable(value), "a function"
        if not fits:
            raise NolaError("NOLA3038", f"the router's `{name}` is not valid", hint=f"set it to {wanted}")


def check_query(query: str) -> None:
    if not isinstance(query, str):
        raise TypeError(f"a query is a str, not {type(query).__name__}")
    if len(query) > MAX_QUERY:
        raise LimitExceeded(
            f"the query has {len(query):,} characters, and the limit is {MAX_QUERY:,}",
            hint="route the request alone, and hand long text to the tool some other way",
        )
