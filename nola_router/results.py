"""What a query gives back."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import PurePath
from typing import Any, Literal

from nola_core import NolaError, Tool
from nola_core.errors import LimitExceeded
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
    error: BaseException | None = None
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
    message_by: Literal["router", "model"] = "router"
    rejected: list[str] = field(default_factory=list)
    """Each call that failed the checks, and why."""
    jev_error: str | None = None
    embed_error: str | None = None
    needle_error: str | None = None
    timings: dict[str, float] = field(default_factory=dict)
    """Seconds in "shortlist", "needle", "fallback" and "tools", for those that were reached, and their "total"."""
    running: RoutedCall | None = field(default=None, repr=False)
    """The call that is under way, for a caller who watches the query from another thread or task."""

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
                    "args": {name: as_json_data(value) for name, value in call.args.items()},
                    "ran": call.ran,
                    "result": as_json_data(call.result),
                    "error": None if call.error is None else describe(call.error),
                }
                for call in self.calls
            ],
            "filled_by": self.filled_by,
            "message": self.message,
            "message_by": self.message_by,
            "rejected": self.rejected,
            "jev_error": self.jev_error,
            "embed_error": self.embed_error,
            "needle_error": self.needle_error,
            "timings": self.timings,
        }


def describe(error: BaseException) -> str:
    return error.message if isinstance(error, NolaError) else f"{type(error).__name__}: {error}".removesuffix(": ")


def as_json_data(value: Any) -> Any:
    """A value as JSON data, with a note in place of each part that has no JSON form. It never fails."""
    try:
        return plain(_with_notes(value, {}), "result")
    except Exception:  # The tool has run, so its call must be reported whatever it returned.
        return _note(value)


def _with_notes(value: Any, opened: dict[int, Any]) -> Any:
    try:
        plain(value, "result")
    except LimitExceeded:
        return f"({type(value).__name__}: too large to show)"
    except NolaError:
        if id(value) in opened:  # It holds itself, or was shown earlier.
            return _note(value)
    else:
        return value
    opened[id(value)] = value
    if isinstance(value, Mapping):
        return {key: _with_notes(item, opened) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return _with_notes(value._asdict(), opened)
    if isinstance(value, list | tuple):
        return [_with_notes(item, opened) for item in value]
    if isinstance(value, PurePath):
        return value.as_posix()
    if hasattr(type(value), "__pydantic_fields_set__"):
        return _with_notes(value.model_dump(fallback=_note), opened)
    if is_dataclass(value) and not isinstance(value, type):
        public = [each.name for each in fields(value) if not each.name.startswith("_")]
        return {name: _with_notes(getattr(value, name), opened) for name in public}
    return _note(value)


def _note(value: Any) -> str:
    return f"({type(value).__name__}: a value with no JSON form)"
