"""From JSON in a rewritten schema back to JSON in the user's own.

Text that needs no change, or is not JSON, comes back as it is. Validation then says what is wrong with it.
"""

import json
import re
from decimal import Decimal
from typing import Any

from nola_core import jsontext
from nola_core.schema import references
from nola_providers.schemas import nodes
from nola_providers.schemas.nodes import WRAPPER, Json
from nola_providers.schemas.rewrite import Rewritten

_exact = json.JSONDecoder(parse_float=Decimal)
_OPENING = re.compile(rf'\{{\s*"{WRAPPER}"\s*:\s*')
_CLOSING = re.compile(r"\s*\}")


def unwrap(text: str) -> str:
    """The text without its wrapper. If it is prose with several wrapped answers in it, each is unwrapped."""
    pieces, position = [], 0
    while opening := _OPENING.search(text, position):
        before = text[position : opening.start()]
        try:
            end = _exact.raw_decode(text, opening.end())[1]
        except (ValueError, RecursionError, ArithmeticError):
            break
        closing = _CLOSING.match(text, end)
        if closing is None or sum(map(before.count, "[{")) > sum(map(before.count, "]}")):
            break  # An object of the user's own, in an answer that came with no wrapper.
        pieces += [before, text[opening.end() : end]]
        position = closing.end()
    return "\n".join(filter(str.strip, [*pieces, text[position:]])) if pieces else text


def restore(text: str, sent: Rewritten) -> str:
    """Leave out each null that stands for a missing field, so that a ledger holds the same text from any vendor."""
    if not (sent.added_nulls and "null" in text):
        return text
    start = text.find("{") if text.lstrip().startswith("```") else len(text) - len(text.lstrip())
    try:
        value, end = _exact.raw_decode(text, max(start, 0))
        restored = _restored(value, sent.original, sent.original)
        return text if restored == value else text[:start] + jsontext.dumps(restored) + text[end:]
    except (ValueError, RecursionError, ArithmeticError):
        return text


def _restored(value: Any, node: Any, root: Json) -> Any:
    if not isinstance(value, dict | list):
        return value
    node = references.resolved(root, node)
    if members := references.alternatives(node):
        return _restored(value, max(members, key=lambda member: _fit(value, member, root)), root)
    if isinstance(value, list):
        places = dict(enumerate(references.tuple_items(node)))
        return [_restored(item, places.get(index, node.get("items")), root) for index, item in enumerate(value)]
    fields, required = node.get("properties", {}), node.get("required", ())
    return {
        name: _restored(item, fields.get(name), root)
        for name, item in value.items()
        if item is not None or name in required or nodes.allows_null(root, fields.get(name))
    }


def _fit(value: Any, node: Any, root: Json) -> int:
    """How well a value fits one member of a union: 0 if it fits, and lower for each mismatch."""
    node = references.resolved(root, node)
    if members := references.alternatives(node):
        return max(_fit(value, member, root) for member in members)
    if (values := references.options(node)) is not None:
        return 0 if value in values else -100
    kinds = ["number" if kind == "integer" else kind for kind in references.types(node)]
    if kinds and references.KINDS.get(type(value), "number") not in kinds:
        return -100
    if isinstance(value, list):
        places = dict(enumerate(references.tuple_items(node)))
        return sum(_fit(item, places.get(index, node.get("items")), root) for index, item in enumerate(value[:8]))
    if not isinstance(value, dict) or "properties" not in node:
        return 0
    fields, required = node["properties"], node.get("required", ())
    score = -100 * (len(value.keys() - fields.keys()) + sum(name not in value for name in required))
    for name, item in value.items():
        if item is None and name not in required:
            score -= not nodes.allows_null(root, fields.get(name))
        elif not isinstance(item, dict | list):  # Going deeper would cost time at every level of a recursive union.
            score += _fit(item, fields.get(name), root)
    return score


class Unwrapper:
    """Takes the wrapper off an answer that comes in pieces. One that starts in any other way is not passed on."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._inside: bool | None = None

    def feed(self, piece: str) -> str:
        if self._inside is False:
            return ""
        self._held.append(piece)
        if piece.isspace():  # A model may go on with white space until it is cut off.
            return ""
        text = "".join(self._held)
        if self._inside is None:
            text = text.lstrip()
            opening = _OPENING.match(text)
            if opening is None or opening.end() == len(text):
                text = "".join(text.split())
                self._held = [text]
                self._inside = None if f'{{"{WRAPPER}":'.startswith(text) else False
                return ""
            self._inside, text = True, text[opening.end() :]
        sure = text.rstrip().removesuffix("}").rstrip()  # What follows may turn out to be the wrapper's end.
        self._held = [text[len(sure) :]]
        return sure
