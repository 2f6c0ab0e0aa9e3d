"""Masking an ask by regular expressions.

`volatile` masks what changes from run to run, in values and tool results. It applies only when asks are compared.

`redact` masks personal data everywhere, before it is written. A reply often repeats such data, so there the mask says
which match in the request it stands for, as in `<redacted 2>`, and replay puts that match of the new request back.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from nola_core import jsontext
from nola_core.models.fingerprint import Data, History
from nola_core.models.protocol import Request
from nola_core.schema.serialize import show
from nola_providers.ledger.volatile import Patterns, masked, replace_in_value

Replace = Callable[[str], str]

_REDACTED = "<redacted>"
_PLACEHOLDER = re.compile(r"<redacted(?: ([1-9][0-9]{0,8}))?>")
_JSON_SCALAR = re.compile(r'"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.eE+-]*', re.S)
_NEVER_REDACTED = ("name", "call", "type", "tools", "params", "refused")


class Mask(NamedTuple):
    volatile: Patterns = ()
    redact: Patterns = ()

    def apply(self, data: Data) -> Data:
        """An ask, an earlier turn or a step, masked."""
        if not (self.volatile or self.redact):
            return data
        result: Data = masked(self.volatile, self._redacted(data) if self.redact else data)
        if isinstance(data, dict) and isinstance(history := data.get("conversation"), History):
            result["conversation"] = history.fold(
                "masked", lambda done, node: History(done, self.apply(node.turn)), History(), self
            )
        if self.volatile and isinstance(data, dict) and "params" in data:
            result["params"] = without_secrets(data["params"])  # A ledger holds them so, and both sides must agree.
        return result

    def _redacted(self, data: Any, key: str = "") -> Any:
        if key in _NEVER_REDACTED:
            return data
        if key in ("value", "args"):
            return replace_in_value(self._redacted, data)
        if isinstance(data, list):
            return list(map(self._redacted, data))
        if isinstance(data, dict):
            return {key: self._redacted(item, key) for key, item in data.items()}
        if not isinstance(data, str):
            return data
        return _in_reply(self._redacted, data) if key == "answer" else _replaced(self.redact, data, lambda _: _REDACTED)


def without_secrets(params: Data) -> Any:
    return show(params, "the ask's params").data


def unnumbered(text: str) -> str:
    return _PLACEHOLDER.sub(_REDACTED, text)


def redact_response(patterns: Patterns, response: Data, request: Request) -> Data:
    @functools.cache
    def placeholders() -> dict[str, str]:
        numbered = list(enumerate(_matches_in(patterns, request), 1))
        return {found: f"<redacted {number}>" for number, found in reversed(numbered)}

    def redact(text: str) -> str:
        return _replaced(patterns, text, lambda found: placeholders().get(found, _REDACTED))

    return _in_response(functools.partial(_in_reply, redact), response)


def restore_response(patterns: Patterns, response: Data, request: Request) -> Data:
    matches = functools.cache(lambda: _matches_in(patterns, request))

    def restore(text: str) -> str:
        def original(placeholder: re.Match[str]) -> str:
            if not placeholder[1] or int(placeholder[1]) > len(matches()):
                return _REDACTED
            found = matches()[int(placeholder[1]) - 1]
            return jsontext.dumps(found)[1:-1] if is_json else found

        is_json = "<redacted" in text and _is_json(text)
        return _PLACEHOLDER.sub(original, text)

    return _in_response(restore, response)


def _matches_in(patterns: Patterns, request: Request) -> list[str]:
    """Every match in the prompts and tool results, in order. A recorded result has placeholders, which count too."""
    found: list[str] = []

    def collect(text: str) -> str:
        found.extend(text[start:end] for start, end in _spans(patterns, text))
        return text

    replace_in_value(collect, [request.config_system, *(m.data for m in request.transcript if m.role != "assistant")])
    return found


def _spans(patterns: Patterns, text: str) -> Iterator[tuple[int, int]]:
    """Where the matches and placeholders are. Those that overlap are joined, so masking twice changes nothing."""
    start = end = 0
    for span in sorted(found.span() for each in (_PLACEHOLDER, *patterns) for found in each.finditer(text) if found[0]):
        if span[0] >= end:
            if end:
                yield start, end
            start = span[0]
        end = max(end, span[1])
    if end:
        yield start, end


def _replaced(patterns: Patterns, text: str, replace: Replace) -> str:
    pieces: list[str] = []
    done = 0
    for start, end in _spans(patterns, text):
        pieces += text[done:start], replace(text[start:end])
        done = end
    return "".join(pieces) + text[done:]


def _in_response(replace: Replace, response: Data) -> Data:
    changed = {key: replace(item) if key in ("text", "bad_call") else item for key, item in response.items()}
    if "tool_calls" in response:
        changed["tool_calls"] = [{**call, "arguments": replace(call["arguments"])} for call in response["tool_calls"]]
    return changed


def _in_reply(replace: Replace, text: str) -> str:
    """Apply `replace` to prose, or to each string and number of JSON, so that no match takes in its punctuation."""

    def scalar(found: re.Match[str]) -> str:
        if not found[0].startswith('"'):
            return replace(found[0])
        string = jsontext.loads(found[0])
        return found[0] if (changed := replace(string)) == string else jsontext.dumps(changed)

    return _JSON_SCALAR.sub(scalar, text) if _is_json(text) else replace(text)


def _is_json(text: str) -> bool:
    """Whether a reply is JSON. A placeholder may stand where a number did."""
    try:
        return text.lstrip().startswith(("{", "[", '"')) and jsontext.loads(_PLACEHOLDER.sub("0", text)) is not None
    except ValueError:
        return False
