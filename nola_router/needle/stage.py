"""Asking Needle for the calls, and deciding whether to believe it. All its calls are used, or none."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from nola_core import Tool, ToolCall
from nola_core.concurrency.io import IO
from nola_core.schema.problems import Invalid
from nola_router.gate import Checked, Gate
from nola_router.needle.process import Needle
from nola_router.results import Ranked, RouteResult, describe

Reply = Mapping[str, Any]
Filler = Callable[[str, Sequence[Tool], str], Reply | Awaitable[Reply]]
FailureTest = Callable[[Reply], bool | Awaitable[bool]]

MIN_CONFIDENCE = 0.7


async def fill(
    result: RouteResult, filler: Filler, is_failure: FailureTest | None, system: str, gate: Gate, io: IO
) -> list[Checked] | str:
    """The calls to run, none if Needle is sure that no tool fits, or else why it is passed over."""
    tools = _without_companions(result.ranked)
    try:
        if isinstance(filler, Needle) and (absence := filler.absence()):
            return absence.message
        with result.timing("needle"):
            reply = await io.call(filler, result.query, list(tools.values()), system)
        calls = [ToolCall(str(call["name"]), call.get("arguments")) for call in reply.get("function_calls") or ()]
        doubt = _doubt(reply)
    except Exception as error:
        return describe(error)
    if is_failure is not None:
        doubt = "is_needle_failure turned Needle's reply down" if await io.call(is_failure, reply) else None
    elif not calls and result.ranked_by == "jev":
        doubt = doubt or "Needle made no call, though Jev found a tool that fits"
    if doubt:
        return doubt
    if strays := [call.name for call in calls if call.name not in tools]:
        return f"Needle called `{strays[0]}`, which it was not offered"
    try:
        return [gate.check(tools[call.name], call.arguments) for call in calls]
    except Invalid as invalid:
        return f"Needle's call is not valid: {invalid}"


def _without_companions(shortlist: list[Ranked]) -> dict[str, Tool]:
    """Needle answers once, so a look-up would be its only call. A companion stays only if it outranks its tool."""
    tools: dict[str, Tool] = {}
    companions = set()
    for ranked in shortlist:
        if ranked.name not in companions:
            tools[ranked.name] = ranked.tool
        companions.add(ranked.tool.companion)
    return tools


def _doubt(reply: Reply) -> str | None:
    flags = reply.get("validation") or {}
    confidence = reply.get("confidence")  # None from weights that were tuned without a confidence head.
    if reply.get("success") is False or reply.get("error"):
        return f"Needle failed on this query: {reply.get('error') or reply.get('error_code') or 'no reason given'}"
    if flags.get("ungrounded"):
        return f"Needle flagged values as ungrounded: {flags['ungrounded']}"
    if flags.get("negation"):
        return "Needle flagged the query as negated"
    if reply.get("suppressed_calls"):
        return "Needle suppressed a call as ungrounded or unlikely"
    if confidence is not None and not confidence >= MIN_CONFIDENCE:
        return f"Needle's confidence is {confidence:g}, under {MIN_CONFIDENCE}"
    return None
