"""A ledger's lines, to and from requests and replies.

The first line of a recording holds the ask. Each later one holds only what is new, so a long loop makes a file that
grows in step with it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from nola_core import jsontext
from nola_core.models.fingerprint import Data, calls_as_data
from nola_core.models.prices import Usage
from nola_core.models.protocol import Reply
from nola_core.values.messages import AssistantMessage, ToolCall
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
        if any(reply.usage):
            response["usage"] = {
                name: int(count) for name, count in zip(Usage._fields, reply.usage, strict=True) if count
            }
    if native:
        response["native"] = native
    return response


def reply_of(entry: Entry) -> Reply:
    response = entry["response"]
    usage = response.get("usage", {})
    return Reply(
        text=response.get("text", ""),
        tool_calls=_calls(response),
        usage=Usage(*[usage.get(name, 0) for name in Usage._fields]),
        stop=response.get("stop", "end"),
        model=entry["model"],
        native=response.get("native"),
        replayed=True,
        draft=response.get("draft", False),
    )


def _calls(response: Data) -> list[ToolCall]:
    return [ToolCall(call["name"], call["arguments"], call.get("id", "")) for call in response.get("tool_calls", ())]
