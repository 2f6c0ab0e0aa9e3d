"""What a query gives back."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from nola_core import NolaError, Tool
from nola_core.schema.serialize import plain


@dataclass(frozen=True, slots=True)
class Ranked:
    """A tool on the shortlist. The score is Jev's probability, or a local score as a share of the best one."""

    name: str
    score: float
    tool: Tool = field(repr=False)


@dataclass(slots=True)
class RoutedCall:
    """A call that passed the checks. `error` is what the tool or `approve` raised, or NOLA3031 if it said no."""

    name: str
    args: dict[str, Any]
    result: Any = None
    error: Exception | None = None
    ran: bool = False


@dataclass(slots=True)
class RouteResult:
    query: str
    ranked: list[Ranked] = field(default_factory=list)
    ranked_by: Literal["jev", "local", "custom"] = "local"
    calls: list[RoutedCall] = field(default_factory=list)
    filled_by: Literal["needle", "fallback"] | None = None
    message: str | None = None
    """Why there is no call, or what the fallback model said instead of making another."""
    rejected: list[str] = field(default_factory=list)
    """Each call that the gate turned away, and why."""
    jev_error: str | None = None
    embed_error: str | None = None
    needle_error: str | None = None
    timings: dict[str, float] = field(default_factory=dict)
    """Seconds in "shortlist", "needle", "fallback" and "tools", for those that were reached, and their "total"."""

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.timings[stage] = self.timings.get(stage, 0) + time.perf_counter() - started

    def as_data(self) -> dict[str, Any]:
        """The result as plain JSON data."""
        return {
            "query": self.query,
            "ranked": [{"name": r.name, "score": r.score, "description": r.tool.description} for r in self.ranked],
            "ranked_by": self.ranked_by,
            "calls": [
                {
                    "name": call.name,
                    "args": {name: _data(value) for name, value in call.args.items()},
                    "ran": call.ran,
                    "result": _data(call.result),
                    "error": None if call.error is None else describe(call.error),
                }
                for call in self.calls
            ],
            "filled_by": self.filled_by,
            "message": self.message,
            "rejected": self.rejected,
            "jev_error": self.jev_error,
            "embed_error": self.embed_error,
            "needle_error": self.needle_error,
            "timings": self.timings,
        }


def describe(error: Exception) -> str:
    return error.message if isinstance(error, NolaError) else f"{type(error).__name__}: {error}"


def _data(value: Any) -> Any:
    try:
        return plain(value, "result")
    except NolaError:  # The tool has run, so its call must be reported whatever it returned.
        return f"({type(value).__name__}: a value with no JSON form)"
