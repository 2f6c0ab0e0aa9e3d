"""Find the answer in a reply that is not JSON from end to end.

- Only an outermost value counts. Nothing inside brackets that hold data is looked at, be they sound or broken.
- The answer is chosen before it is validated, so a wrong one is never passed over for a draft or an example.
- Where two different values could be the answer, neither is.
- The text is scanned once.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from nola_core import jsontext
from nola_core.schema.lenient import STRING_OR_COMMENT
from nola_core.schema.normalize import TIME_FORMATS
from nola_core.schema.positions import SchemaPosition
from nola_core.schema.problems import Invalid
from nola_core.schema.reasoning import CLOSE, OPEN

_SCALAR = r'(?:"(?:[^"\\\n]|\\.)*+"|-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?|true|false|null)'
_NEXT = re.compile(
    rf"""(?P<think></?think>)
    | (?P<data>\{{(?=\s*+(?:["'“{{}}/\#]|\.\.\.|\w++\s*+:|\Z))
        | \[(?=\s*+(?:["'“{{\[\]/\#]|[-+.\w]++\s*+(?:[,\]]|\Z)|\Z)))
    | (?:^|(?<=:)|(?<=```json))[ \t`*]*+(?P<scalar>{_SCALAR})(?=[ \t\r`*.]*+$)""",
    re.VERBOSE | re.MULTILINE,
)
_INSIDE = re.compile(STRING_OR_COMMENT + r"| [\[\]{}]", re.VERBOSE | re.DOTALL)
_GOES_ON = re.compile(r'\s*+(?:[\]}]|,\s*+["{\[])')
_LINE_END = re.compile(r"[ \t\r`]*+$", re.MULTILINE)
_NOT_A_LIST = re.compile(r"\[(?:\d+| |(?!true|false|null)[^\W\d]\w*)\]")
_NEARBY = 80
_MOST_CANDIDATES = 10_000
_MOST_TOKENS = 1_500_000
_FENCED = re.compile(r"```\w*+\s*\n(.*?)\s*```", re.DOTALL)
_DECORATION = " \t\r\n*_`\"'“”"
_ANNOUNCED = re.compile(r"(?i)(?:```\w*|\b(?:answer|result)(?: is)?[\s*]*:)[\s`*]*\Z")
_RIVALS = re.compile(r"-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?"), re.compile(r"(?i)\b(?:true|false)\b")
_BOOLEANS = {"true": "true", "yes": "true", "false": "false", "no": "false"}


class _Found(NamedTuple):
    text: str
    kind: str
    alone: bool
    """It has its lines to itself, as in a code fence."""
    whole: bool
    start: int


def find_answer(text: str, place: SchemaPosition) -> str:
    """The part of a reply, less its reasoning, to read as JSON. Raises Invalid."""
    text = text.strip().removeprefix("\ufeff")
    if len(text) < 1000 and (word := _bare_word(text, place)):
        return word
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
    if found[0].kind == "scalar" and _has_rivals(text, found):
        raise Invalid(["(root): the reply holds several values amid prose; give only the answer"])
    return found[0].text


def last_value(text: str) -> str | None:
    """The object or array with which the text ends, if there is one."""
    text = text.rstrip("` \t\r\n")
    if not text.endswith(("}", "]")):
        return None
    try:
        return next((each.text for each in _outermost(text) if each.start + len(each.text) == len(text)), None)
    except Invalid:
        return None


def find_start(text: str, place: SchemaPosition) -> str:
    """An unfinished reply from where its answer seems to begin."""
    text = text.lstrip()
    if text.startswith(("{", "[", '"')):
        return text
    try:
        return next((each.text for each in _outermost(text) if each.kind in place.kinds), text)
    except Invalid:
        return ""


def _bare_word(text: str, place: SchemaPosition) -> str | None:
    """The JSON for a reply that is only a label, a date, a yes or a no, and lacks its quotes."""
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    if announced := re.match(r"(?i)[\s*]*(?:the |final )*answer(?: is:?|[\s*]*:)", text):
        text = text[announced.end() :]
    word = text.strip(_DECORATION).rstrip(".!").strip(_DECORATION)
    meanings = set()
    if (label := place.label_for(text.strip()) or place.label_for(word)) is not None:
        meanings.add(jsontext.dumps(label))
    if not place.takes_any_string or text in ("True", "False", "None"):
        if "boolean" in place.kinds and word.lower() in _BOOLEANS:
            meanings.add(_BOOLEANS[word.lower()])
        if "null" in place.kinds and word in ("None", "null", "NULL"):
            meanings.add("null")
    if not place.formats.isdisjoint(TIME_FORMATS) and re.fullmatch(r"\d[-+:.\dTZ]+", word):
        meanings.add(jsontext.dumps(word))
    return meanings.pop() if len(meanings) == 1 else None


def _has_rivals(text: str, found: list[_Found]) -> bool:
    """Whether the prose around a number or a boolean holds another, and nothing marks this one as the answer."""
    value = found[0].text
    rivals = next((pattern for pattern in _RIVALS if pattern.match(value)), None)
    if rivals is None or any(_ANNOUNCED.search(text[max(each.start - _NEARBY, 0) : each.start]) for each in found):
        return False
    return any(other[0].lower() != value.lower() for other in rivals.finditer(text, text.rfind(CLOSE) + 1))


def _could_be(found: _Found, place: SchemaPosition) -> bool:
    if found.kind == "object" and place.names:
        keys = re.finditer(r"""["'“]([^"'“”\n]{1,200}+)["'”]\s*+:|\b(\w++)\s*+:""", found.text[:100_000])
        return any(place.key_for(key[1] or key[2]) in place.known_keys for key in keys)
    return found.kind == "scalar" or found.kind in place.kinds


def _outermost(text: str) -> Iterator[_Found]:
    found: list[_Found] = []
    position = 0
    for _ in range(_MOST_CANDIDATES):
        if not (match := _NEXT.search(text, position)):
            return iter(found)
        start, position = match.span(match.lastgroup or 0)
        if match[0] == CLOSE:  # All before it was reasoning.
            found.clear()
        elif match[0] == OPEN:
            end = text.find(CLOSE, position)
            position = len(text) if end < 0 else end + len(CLOSE)
        else:
            kind = {"{": "object", "[": "array"}.get(text[start], "scalar")
            end = position if kind == "scalar" else _closing(text, start)
            position = end or len(text)
            before = text[max(start - _NEARBY, 0) : start].rpartition("\n")[2].strip()
            alone = (not before or before.startswith("```")) and bool(_LINE_END.match(text, position))
            if alone or before.endswith(":") or not _NOT_A_LIST.fullmatch(text, start, position):
                whole = end > 0 and not _GOES_ON.match(text, end)
                found.append(_Found(text[start:position], kind, alone, whole, start))
    raise Invalid(["(root): the reply holds several JSON values; give exactly one"])


def _closing(text: str, start: int) -> int:
    """Where the bracket at `start` ends, or 0 if it never does."""
    depth = 0
    for token in islice(_INSIDE.finditer(text, start), _MOST_TOKENS):
        if (mark := text[token.start()]) in "[]{}":
            depth += 1 if mark in "[{" else -1
            if not depth:
                return token.end()
    return 0
