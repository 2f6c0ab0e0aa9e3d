"""Approvals. They add up: every one that encloses a call and covers it must say yes."""

from __future__ import annotations

import enum
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Literal, NoReturn

from nola_core.concurrency.io import IO
from nola_core.engine.matching import matches, targets
from nola_core.engine.run_context import RunContext
from nola_core.errors import Misuse, never_retry


class Later(enum.Enum):
    LATER = "later"

    def __bool__(self) -> NoReturn:
        raise TypeError("LATER is neither yes nor no: return it from the approver as it is")


LATER = Later.LATER
"""What an approver returns to pause a journalled run until someone decides."""

Approver = Callable[[str, dict[str, Any]], bool | Later | Awaitable[bool | Later]]


class Approval:
    def __init__(self, function: Approver, only: Iterable[Any] | None) -> None:
        self.function = function
        self.only = None if only is None else targets(only)
        self._unmatched = {target for target in self.only or () if isinstance(target, str)}
        """A string that has matched no tool so far may be a typo. While there is one, every call is asked about."""

    def notice(self, name: str, function: Callable[..., Any]) -> None:
        """Learn of a tool that is offered, or of a call that is about to run."""
        if self._unmatched:
            self._unmatched = {target for target in self._unmatched if not matches(target, name, function)}

    def covers(self, name: str, function: Callable[..., Any]) -> bool:
        self.notice(name, function)
        return self.only is None or bool(self._unmatched) or any(matches(each, name, function) for each in self.only)


async def decide(
    context: RunContext, io: IO, name: str, function: Callable[..., Any], args: dict[str, Any]
) -> bool | Literal[Later.LATER]:
    """Ask each approver that covers the call. A refusal beats LATER, and LATER beats a yes."""
    verdict: bool | Literal[Later.LATER] = True
    for approval in context.approvals:
        if approval.covers(name, function):
            outside = context._replace(approvals=(), history=None, listener=None)
            try:
                said = await outside.call(io, approval.function, name, dict(args))
            except Exception as error:
                never_retry(error)
                raise
            if said is LATER:
                verdict = LATER
            elif said is not True:
                return False
    return verdict


async def approved(context: RunContext, io: IO, name: str, function: Callable[..., Any], args: dict[str, Any]) -> bool:
    """Decide on a call that has no journal to wait in."""
    verdict = await decide(context, io, name, function, args)
    if verdict is LATER:
        raise Misuse(
            "NOLA3035",
            f"an approver returned LATER for `{name}`, but the run has no journal to wait in",
            hint='give the intent one: .with_journal(journal("runs.db"), key=...)',
        )
    return verdict
