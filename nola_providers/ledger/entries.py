"""A ledger's lines, to and from requests and replies.

The first line of a recording holds the ask. Each later one holds only what is new, so the file grows in proportion
to a tool loop.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from nola_core import jsontext
from nola_core.errors import NolaError
from nola_core.models.fingerprint import Data, calls_as_data
from nola_core.models.prices import ListPrice, Pricing, Usage, dated, pricing_from
from nola_core.models.protocol import Reply
from nola_core.values.messages import AssistantMessage, ToolCall, ToolMessage
from nola_providers.ledger.reading import Entry


def request_after(step: Data) -> Data:
    return {"results": step["results"]} if "calls" in step else {"correction": True}


def steps_of(entries: Sequence[Entry]) -> Iterator[Data]:
    """The steps that led to each later turn of a recording, as `fingerprint.steps` gives them for a transcript."""
    for before, entry in pairwise(entries):
        if calls := _calls(before["response"]):
            yield {"calls": calls_as_data(calls), "results": entry["request"].get("results", [])}
        else:
            yield {"answer": jsontext.encodable(before["response"].get("text", ""))}


def response_of(reply: Reply | AssistantMessage, resumable: bool = False) -> Data:
    """`resumable` keeps the vendor's own state, which it needs back if the loop ever goes on live from this turn."""
    native = reply.native if resumable and reply.tool_calls else None
    response: Data = {"text": reply.text} if reply.text or not reply.tool_calls else {}
    if reply.tool_calls:
        response["tool_calls"] = [
            {"name": call.name, "arguments": call.arguments, **({"id": call.id} if native else {})}
            for call in reply.tool_calls
        ]
    if isinstance(reply, Reply):
        if reply.stop != "end":
            response["stop"] = reply.stop
        if reply.draft:
            response["draft"] = True
        if reply.bad_call:
            response["bad_call"] = reply.bad_call
        if reply.pricing:
            response["pricing"] = dated(reply.pricing).as_data()
        if any(reply.usage):
            response["usage"] = {
                name: int(count) for name, count in zip(Usage._fields, reply.usage, strict=True) if count
            }
    if native:
        response["native"] = native
    return response


def reply_of(response: Data, model: str) -> Reply:
    usage = response.get("usage", {})
    return Reply(
        text=response.get("text", ""),
        tool_calls=_calls(response),
        usage=Usage(*[usage.get(name, 0) for name in Usage._fields]),
        stop=response.get("stop", "end"),
        model=model,
        native=response.get("native"),
        replayed=True,
        draft=response.get("draft", False),
        bad_call=response.get("bad_call", ""),
        pricing=_pricing(response.get("pricing")),
    )


def recorded_result(next_entry: Entry | None, position: int, name: str) -> ToolMessage:
    """What came of a call, from the line after it. With no result there it is a failure, so the next turn misses."""
    results = next_entry and next_entry["request"].get("results")
    match results[position] if isinstance(results, list) and position < len(results) else None:
        case {"value": value}:
            return ToolMessage("", name, value if isinstance(value, str) else jsontext.dumps(value), value)
        case {"retry": str(text)}:
            return ToolMessage("", name, text, text, "retry")
    return ToolMessage("", name, "The ledger has no result for this call.", outcome="failed")


def _pricing(data: Data | None) -> Pricing | None:
    """A price that was edited into nonsense is an unknown price."""
    if data is None:
        return None
    try:
        pricing = pricing_from(data)
    except (TypeError, NolaError):
        return None
    match pricing:
        case ListPrice(str(), str(), int() | float() as at) if 0 <= at < 2**35:
            return pricing
    return None if isinstance(pricing, ListPrice) else pricing


def _calls(response: Data) -> list[ToolCall]:
    return [ToolCall(call["name"], call["arguments"], call.get("id", "")) for call in response.get("tool_calls", ())]
