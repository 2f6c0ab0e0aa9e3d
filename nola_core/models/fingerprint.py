"""What makes two requests the same request. Ledgers outlive upgrades, so no result here may ever change.

A request is its ask (`opening`) and the steps since: each round of tool calls with their results, and each rejected
answer. The fingerprint is a chain over those, so a turn costs only what it added. Nothing here may depend on Nola's
wording, a vendor, a class name or a version. docs/ledger-format.md has the rules.

The order of a type's fields and of an OrderedDict's keys is not in the fingerprint. It has a digest of its own.
"""

from __future__ import annotations

import hashlib
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from nola_core.models.schema_shape import Data as Data
from nola_core.models.schema_shape import StoredSchema, canonical, field_order, shape_of
from nola_core.models.schema_shape import digest as digest

if TYPE_CHECKING:
    from nola_core.models.protocol import Request
    from nola_core.values.messages import Message, ToolCall, ToolMessage

T = TypeVar("T")
_CONTAINERS = (dict, list, OrderedDict)


class History:
    """The turns before an ask, as a linked list. `History()` is empty.

    The next ask of a conversation builds on the same nodes, so what was worked out from them is not worked out again.
    """

    __slots__ = ("_folded", "before", "length", "turn")

    def __init__(self, before: History | None = None, turn: Any = None) -> None:
        self.before, self.turn = before, turn
        self.length: int = 0 if before is None else before.length + 1
        self._folded: dict[str, tuple[object, Any]] = {}

    def fold(self, name: str, step: Callable[[T, History], T], initial: T, given: object = None) -> T:
        """Apply `step` to each node, oldest first. Nodes keep their result under `name`, while `given` is the same."""
        pending, node, value = [], self, initial
        while node.before is not None:
            if (kept := node._folded.get(name)) and kept[0] == given:
                value = kept[1]
                break
            pending.append(node)
            node = node.before
        for node in reversed(pending):
            value = step(value, node)
            node._folded[name] = given, value
        return value

    def turns(self) -> list[Any]:
        turns, node = [], self
        while node.before is not None:
            turns.append(node.turn)
            node = node.before
        return turns[::-1]


def fingerprint(request: Request) -> str:
    ask, start = opening(request)
    result = first_fingerprint(ask)
    for _, step in steps(request.transcript, start):
        result = next_fingerprint(result, step)
    return result


def as_data(request: Request) -> Data:
    """All that the fingerprint covers, as plain data."""
    ask, start = opening(request)
    rounds = [step for _, step in steps(request.transcript, start) if "calls" in step]
    return with_turns_listed(ask) | ({"rounds": rounds} if rounds else {})


def with_turns_listed(ask: Data) -> Data:
    """An ask as plain data."""
    return {key: item.turns() if isinstance(item, History) else item for key, item in ask.items()}


def opening(request: Request) -> tuple[Data, int]:
    """The ask as it stood on its first turn, and how much of the transcript that was.

    It is plain data, except that its `conversation` is a `History`.
    """
    last, prompt = _last_prompt(request.transcript, len(request.transcript))
    ask: Data = {"system": request.config_system} if request.config_system else {}
    if last > 0:
        ask["conversation"] = _history(request.transcript, last)
    ask.update(prompt)
    if request.schema is not None:
        ask["type"] = shape_of(request.schema)
    if request.tools:
        ask["tools"] = [
            {"name": tool.name, "description": tool.description, "parameters": shape_of(tool.parameters)}
            for tool in sorted(request.tools, key=lambda tool: tool.name)
        ]
    if request.params:
        ask["params"] = request.params
    return ask, last + 1


def steps(transcript: Sequence[Message], start: int) -> Iterator[tuple[int, Data]]:
    """Each reply from `start` on, by position: `{"calls": [...], "results": [...]}`, or else `{"answer": text}`."""
    for at in range(start, len(transcript)):
        reply = transcript[at]
        if reply.role != "assistant":
            continue
        if reply.tool_calls:
            after = transcript[at + 1 : at + 1 + len(reply.tool_calls)]
            results = [_result(message) for message in after if message.role == "tool"]
            yield at, {"calls": calls_as_data(reply.tool_calls), "results": results}
        else:
            yield at, {"answer": reply.text}


def calls_as_data(calls: Sequence[ToolCall]) -> list[Data]:
    return [{"name": call.name, "args": call.args} for call in calls]


def first_fingerprint(ask: Data) -> str:
    """The digest of the ask, in which each schema is replaced by its own digest."""
    brief = dict(ask)
    if "type" in ask:
        brief["type"] = _digest_of(ask["type"])
    if "tools" in ask:
        brief["tools"] = [{**tool, "parameters": _digest_of(tool["parameters"])} for tool in ask["tools"]]
    history = ask.get("conversation")
    if not isinstance(history, History):
        return digest(brief)
    # The same digest as if the turns stood there as a list, but hashed on from where the last ask left off.
    head = canonical({key: brief[key] for key in brief if key < "conversation"} | {"conversation": []})[:-2]
    rest = {key: brief[key] for key in brief if key > "conversation"}
    start = hashlib.sha256(head)
    hashed = history.fold("hash", _hash_turn, start, start.digest()).copy()
    hashed.update(b"]," + canonical(rest)[1:] if rest else b"]}")
    return hashed.hexdigest()[:32]


def next_fingerprint(previous: str, step: Data) -> str:
    """The fingerprint after one more step. A rejected answer and its correction leave it as it was."""
    return digest([previous, step]) if "calls" in step else previous


def first_order(ask: Data, schema: Data | None) -> str:
    """A digest of the orders that mean something in an ask. Empty if it has none."""
    history = ask.get("conversation")
    earlier = history.fold("order", lambda order, node: _order_after_prompt(order, node.turn), "") if history else ""
    keys, fields = _order_after_prompt(earlier, ask), "" if schema is None else field_order(schema)
    return digest([fields, keys]) if keys else fields


def next_order(previous: str, data: Any) -> str:
    found = _key_orders(data)
    return digest([previous, found]) if found else previous


def _order_after_prompt(previous: str, turn: Data) -> str:
    return next_order(previous, [turn.get("context"), turn.get("task")])


def _key_orders(data: Any) -> list[Any]:
    """For each OrderedDict in `data`, where its sorted keys stand. It holds no key, as a key may be masked."""
    if isinstance(data, list):
        return [found for item in data if type(item) in _CONTAINERS and (found := _key_orders(item))]
    inner = {key: found for key, item in data.items() if type(item) in _CONTAINERS and (found := _key_orders(item))}
    orders: list[Any] = [inner[key] for key in sorted(inner)]
    if type(data) is OrderedDict and len(data) > 1:
        orders += sorted(range(len(data)), key=list(data).__getitem__)
    return orders


def _hash_turn(hashed: hashlib._Hash, node: History) -> hashlib._Hash:
    hashed = hashed.copy()
    hashed.update(b"," if node.length > 1 else b"")
    hashed.update(canonical(node.turn))
    return hashed


def _digest_of(schema: Data) -> str:
    return schema.digest if isinstance(schema, StoredSchema) else digest(schema)


def _result(message: ToolMessage) -> Data:
    if message.outcome == "ok":
        return {"name": message.name, "value": message.data}
    if message.outcome == "retry":
        return {"name": message.name, "retry": message.text if message.data is None else message.data}
    return {"name": message.name, "refused": message.outcome}


def _last_prompt(transcript: Sequence[Message], end: int) -> tuple[int, Data]:
    """The position and data of the last prompt before `end`, or -1 if there is none. A correction is no prompt."""
    for at in reversed(range(end)):
        message = transcript[at]
        if message.role == "user" and message.data is not None:
            return at, message.data
    return -1, {}


_histories: dict[int, tuple[Sequence[Message], History, weakref.ref[Message]]] = {}
"""By the id of a conversation's latest prompt, for as long as that lives: the messages before it, and their history."""


def _history(transcript: Sequence[Message], end: int) -> History:
    """The history before the prompt at `end`. It is built on that of the prompt before, if that is still known."""
    start, history = 0, History()
    for at in end, max(_last_prompt(transcript, end)[0], 0):
        known = _histories.pop(id(transcript[at]), None)
        if known and known[0] == transcript[:at]:
            start, history = at, known[1]
            break
    added = transcript[start:end]
    replies = dict(steps(added, 0))
    for at, message in enumerate(added):
        if at in replies:
            history = History(history, replies[at])
        elif message.role == "user" and message.data is not None:
            history = History(history, message.data)
        elif message.role == "user" and history.before is not None and "answer" in history.turn:
            history = history.before  # This is a correction, so the answer before it was rejected.
    key, forget = id(transcript[end]), _histories.pop
    _histories[key] = transcript[:end], history, weakref.ref(transcript[end], lambda _: forget(key, None))
    return history
