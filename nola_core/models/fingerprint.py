"""What makes two requests the same request. Ledgers outlive upgrades, so none of this may ever change.

A request is its ask (`opening`) and the steps since: each round of tool calls with their results, and each rejected
answer. The fingerprint is a chain over those, so a turn costs only what it added. Nothing here may depend on Nola's
wording, a vendor, a class name, an order that means nothing, or a version. docs/ledger-format.md has the rules.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from nola_core.errors import NolaError

if TYPE_CHECKING:
    from nola_core.models.protocol import Request
    from nola_core.values.messages import Message, ToolCall, ToolMessage

Data = dict[str, Any]

_ONE_SCHEMA = {"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else"}
_ONE_SCHEMA |= {"contentSchema", "unevaluatedItems", "unevaluatedProperties", "additionalItems"}
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "definitions", "$defs"}
_DEFS = "#/$defs/"
_DECIMAL_PATTERN = "^(?!^[-+.]*$)"  # Some versions of pydantic add it to every Decimal.
_SHAPES_KEPT = 4096


def fingerprint(request: Request) -> str:
    ask, start = opening(request)
    mark = first_mark(ask)
    for _, step in steps(request.transcript, start):
        mark = next_mark(mark, step)
    return mark


def as_data(request: Request) -> Data:
    """All that the fingerprint covers, as plain data."""
    ask, start = opening(request)
    rounds = [step for _, step in steps(request.transcript, start) if "calls" in step]
    return {**ask, "rounds": rounds} if rounds else ask


def opening(request: Request) -> tuple[Data, int]:
    """The ask as it stood on its first turn, and how much of the transcript that was."""
    transcript = request.transcript
    prompts = [(at, m.data) for at, m in enumerate(transcript) if m.role == "user" and m.data is not None]
    last, prompt = prompts[-1] if prompts else (-1, {})
    ask: Data = {"system": request.config_system} if request.config_system else {}
    if last > 0:
        ask["conversation"] = _conversation(transcript[:last])
    ask.update(prompt)
    if request.schema is not None:
        ask["type"] = _shape_of(request.schema)
    if request.tools:
        ask["tools"] = [
            {"name": tool.name, "description": tool.description, "parameters": _shape_of(tool.parameters)}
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


def first_mark(ask: Data) -> str:
    """The fingerprint of a first turn. Each schema stands in it as its own digest, which is worked out once."""
    brief = dict(ask)
    if "type" in ask:
        brief["type"] = _digest_of(ask["type"])
    if "tools" in ask:
        brief["tools"] = [{**tool, "parameters": _digest_of(tool["parameters"])} for tool in ask["tools"]]
    return digest(brief)


def next_mark(mark: str, step: Data) -> str:
    """The fingerprint after one more step. A rejected answer and its correction leave it as it was."""
    return digest([mark, step]) if "calls" in step else mark


def digest(data: Any) -> str:
    try:
        return hashlib.sha256(_canonical(data).encode("ascii")).hexdigest()[:32]
    except (TypeError, ValueError) as error:
        raise NolaError(
            "NOLA3009",
            f"the ask's params or a tool's schema have no JSON form: {error}",
            hint="use only strings, finite numbers, lists and dicts there",
        ) from None


def _digits(value: object) -> str:
    if not isinstance(value, Decimal):
        raise TypeError(f"they hold a {type(value).__name__}")
    return str(value)


_canonical = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), allow_nan=False, check_circular=False, default=_digits
).encode


def _result(message: ToolMessage) -> Data:
    if message.outcome == "ok":
        return {"name": message.name, "value": message.data}
    if message.outcome == "retry":
        return {"name": message.name, "retry": message.text if message.data is None else message.data}
    return {"name": message.name, "refused": message.outcome}


def _conversation(history: Sequence[Message]) -> list[Data]:
    replies = dict(steps(history, 0))
    turns: list[Data] = []
    for at, message in enumerate(history):
        if at in replies:
            turns.append(replies[at])
        elif message.role == "user" and message.data is not None:
            turns.append(message.data)
        elif message.role == "user" and turns and "answer" in turns[-1]:
            turns.pop()  # It was rejected.
    return turns


class _Shape(Data):
    """A schema in its lasting form."""

    __slots__ = ("digest",)
    digest: str


_shapes: dict[int, tuple[Data, _Shape]] = {}  # Holding the schema keeps its id from being used again.


def _digest_of(schema: Data) -> str:
    return schema.digest if isinstance(schema, _Shape) else digest(schema)


def _shape_of(schema: Data) -> _Shape:
    known = _shapes.get(id(schema))
    if known is None:
        if len(_shapes) >= _SHAPES_KEPT:
            _shapes.clear()
        shape = _Shape(_anonymous(schema))
        shape.digest = digest(shape)
        known = _shapes[id(schema)] = schema, shape
    return known[1]


def _anonymous(schema: Data) -> Data:
    """Number the definitions in the order they are met, since their names come from classes and modules."""
    definitions = schema.get("$defs", {})
    root = {key: value for key, value in schema.items() if key != "$defs"}
    # A union is sorted by what its members hold, so first name each definition by its content, ever deeper.
    labels = dict.fromkeys(definitions, "")
    while True:
        finer = {name: digest(_tidy(body, labels.get)) for name, body in definitions.items()}
        if len(set(finer.values())) == len(set(labels.values())):
            break
        labels = finer
    bodies = {labels[name]: _tidy(body, labels.get) for name, body in definitions.items()}
    met: list[str] = []
    numbers: dict[str, str] = {}

    def number(label: str) -> str | None:
        if label in bodies and label not in numbers:
            met.append(label)
            numbers[label] = str(len(met))
        return numbers.get(label)

    shape: Data = _tidy(_tidy(root, labels.get), number, sort=False)
    numbered = {numbers[label]: _tidy(bodies[label], number, sort=False) for label in met}  # `met` grows meanwhile.
    return {**shape, "$defs": numbered} if numbered else shape


def _tidy(node: Any, rename: Callable[[str], str | None], sort: bool = True) -> Any:
    """Drop what says nothing about the values allowed, and sort what has no order."""
    if isinstance(node, list):
        return [_tidy(member, rename, sort) for member in node]
    if not isinstance(node, dict):
        return node
    tidy: Data = {}
    for key, value in sorted(node.items()):
        if (
            key in ("title", "discriminator", "$schema")
            or (key == "additionalProperties" and value is True)
            or (key == "required" and value == [])
            or (key == "pattern" and str(value).startswith(_DECIMAL_PATTERN))
        ):
            continue
        if key == "const":
            key, value = "enum", [value]
        elif key == "$ref" and str(value).startswith(_DEFS):
            name = rename(value.removeprefix(_DEFS))
            value = value if name is None else _DEFS + name
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            value = {name: _tidy(value[name], rename, sort) for name in sorted(value)}
        elif key in _ONE_SCHEMA or key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            value = _tidy(value, rename, sort)
        unordered = key in ("anyOf", "oneOf", "allOf", "enum", "required", "type")
        if sort and isinstance(value, list) and (unordered or (key == "default" and node.get("uniqueItems"))):
            value = sorted(value, key=_canonical)
        tidy[key] = value
    return tidy
