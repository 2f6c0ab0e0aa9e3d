"""Find the answer in a reply that is not JSON from end to end.

- Only an outermost value counts. Nothing inside brackets that hold data is looked at, be they sound or broken.
- The answer is chosen before it is validated, so a wrong one is never passed over for a draft or an example.
- Where two different values could be the answer, neither is.
- The text is scanned once.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nola_core import jsontext
from nola_core.schema.normalize import SchemaPosition
from nola_core.schema.problems import Invalid

_SCALAR = r'(?:"(?:[^"\\\n]|\\.)*+"|-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?|true|false|null)'
_NEXT = re.compile(
    rf"""(?P<think></?think>)
    | (?P<data>\{{(?=\s*+(?:["'{{}}/\#]|\.\.\.|\w++\s*+:|\Z))
        | \[(?=\s*+(?:["'{{\[\]/\#]|[-+.\w]++\s*+(?:[,\]]|\Z)|\Z)))
    | (?:^|(?<=:)|(?<=```json))[ \t`*]*+(?P<scalar>{_SCALAR})(?=[ \t\r`*.]*+$)""",
    re.VERBOSE | re.MULTILINE,
)
_INSIDE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_GOES_ON = re.compile(r'\s*+(?:[\]}]|,\s*+["{\[])')
_LINE_END = re.compile(r"[ \t\r`]*+$", re.MULTILINE)
_NOT_A_LIST = re.compile(r"\[(?:\d+| |(?!true|false|null)[^\W\d]\w*)\]")
_NEARBY = 80


class _Found(NamedTuple):
    text: str
    kind: str
    alone: bool
    """It has its lines to itself, as in a code fence."""
    whole: bool


def after_thinking(text: str) -> str | None:
    """The reply less the reasoning that opens it. None if that has not ended."""
    if not text.lstrip().startswith("<think>"):
        return text
    _, closed, rest = text.partition("</think>")
    return rest.lstrip() if closed else None


def find_answer(text: str, place: SchemaPosition) -> str:
    """The part of the reply to read as JSON. Raises Invalid."""
    text = (after_thinking(text) or "").strip().removeprefix("\ufeff")
    # Some hosts' templates open the block themselves. No JSON string holds a line break, so this one is no data.
    reasoning, closed, rest = text.partition("</think>\n")
    if closed and "<think>" not in reasoning:
        text = rest.lstrip()
    if _is_bare_word(text, place):
        return jsontext.dumps(text)
    found = [each for each in _outermost(text) if each.kind != "scalar" or place.kinds - {"object", "array"}]
    if not found:
        raise Invalid(["(root): the reply holds no JSON value"])
    found = [each for each in found if _could_be(each, place)] or found
    if any(each.kind != "scalar" and each.kind in place.kinds for each in found):
        found = [each for each in found if each.kind != "scalar"]
    first_alone = next((index for index, each in enumerate(found) if each.alone), 0)
    found = found[first_alone:]
    if not all(each.whole for each in found):
        raise Invalid(["(root): not valid JSON: its brackets do not match"])
    if len({"".join(each.text.split()) for each in found}) > 1:
        raise Invalid(["(root): the reply holds several JSON values; give exactly one"])
    return found[0].text


def find_start(text: str, place: SchemaPosition) -> str:
    """An unfinished reply from where its answer seems to begin."""
    text = (after_thinking(text) or "").lstrip()
    if text.startswith(("{", "[", '"')):
        return text
    return next((each.text for each in _outermost(text) if each.kind in place.kinds), text)


def _is_bare_word(text: str, place: SchemaPosition) -> bool:
    """A label, a date or `True`, which lacks only its quotes."""
    if any(text == node.get("const") or text in node.get("enum", ()) for node in place.choices):
        return True
    if text in ("True", "False"):
        return place.kinds <= {"boolean", "null"}
    dated = any(node.get("format") in ("date", "time", "date-time") for node in place.choices)
    return dated and text[:1].isdigit() and " " not in text


def _could_be(found: _Found, place: SchemaPosition) -> bool:
    if found.kind == "object" and place.names:
        return any(f"{quote}{name}{quote}" in found.text for name in place.names for quote in "\"'")
    return found.kind == "scalar" or found.kind in place.kinds


def _outermost(text: str) -> Iterator[_Found]:
    found: list[_Found] = []
    position = 0
    while match := _NEXT.search(text, position):
        start, position = match.span(match.lastgroup or 0)
        if match[0] == "</think>":  # All before it was reasoning.
            found.clear()
        elif match[0] == "<think>":
            end = text.find("</think>", position)
            position = len(text) if end < 0 else end + len("</think>")
        else:
            kind = {"{": "object", "[": "array"}.get(text[start], "scalar")
            end = position if kind == "scalar" else _closing(text, start)
            position = end or len(text)
            before = text[max(start - _NEARBY, 0) : start].rpartition("\n")[2].strip()
            alone = (not before or before.startswith("```")) and bool(_LINE_END.match(text, position))
            if alone or before.endswith(":") or not _NOT_A_LIST.fullmatch(text, start, position):
                found.append(_Found(text[start:position], kind, alone, end > 0 and not _GOES_ON.match(text, end)))
    return iter(found)


def _closing(text: str, start: int) -> int:
    """Where the bracket at `start` ends, or 0 if it never does."""
    depth = 0
    for token in _INSIDE.finditer(text, start):
        if (mark := text[token.start()]) != '"':
            depth += 1 if mark in "[{" else -1
            if not depth:
                return token.end()
    return 0
