"""A tool call that the model wrote as text, so that it never ran. It must not pass for the answer."""

import re
from collections.abc import Collection
from typing import Any

from nola_core.schema import lenient
from nola_core.schema.extraction import last_value
from nola_core.schema.positions import SchemaPosition
from nola_core.schema.problems import NotJSON, WrittenCall

_NAME_KEYS = ("name", "tool", "tool_name", "function", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")
_WRAPPER_KEYS = ("function", "function_call", "tool_call", "tool_calls")
_TAGGED = re.compile(
    r"(?<!`)(?:<[|｜]?(?:tool[_▁](?:call|use|code)|function[_=>]|invoke |python_tag)"
    r"|\[TOOL_CALLS\]|to=functions\.|```tool_)"
    r"(?=(?P<rest>.{0,300}))",
    re.DOTALL,
)
_AS_CODE = re.compile(r"[\s`\[]*+(?:python\s++)?(?:functions\.)?([\w.-]++)\((?:\)|\w++\s*=|[\"'{\d])")


def check_text(text: str, tool_names: Collection[str]) -> None:
    """Raises Invalid if a reply is or ends in a call, or holds one in tags."""
    for _, tag in zip(range(100), _TAGGED.finditer(text), strict=False):
        for word in re.findall(r"[\w.-]+", tag["rest"]):
            _refuse(word.removeprefix("functions."), tool_names)
    if (code := _AS_CODE.match(text)) and text.rstrip().rstrip("`]\n").endswith(")"):
        _refuse(code[1], tool_names)
    if any(key in text for key in _NAME_KEYS) and (value := last_value(text)):
        try:
            data = lenient.read(value)
        except NotJSON:
            return
        check_data(data, tool_names, None)


def check_data(data: Any, tool_names: Collection[str], place: SchemaPosition | None, depth: int = 0) -> None:
    """Raises Invalid if JSON has the form of a call, unless that is the form that the ask's type gives it."""
    if depth > 4:
        return
    if isinstance(data, list):
        for item in data[:10]:
            check_data(item, tool_names, place and place.item(0), depth + 1)
    elif isinstance(data, dict):
        unasked = [key for key in data if place is None or key not in place.known_keys]
        if any(key in _ARGUMENT_KEYS for key in unasked):
            for key in _NAME_KEYS:
                _refuse(data.get(key), tool_names)
        for key in unasked:
            if key in _WRAPPER_KEYS:
                check_data(data[key], tool_names, None, depth + 1)


def _refuse(name: Any, tool_names: Collection[str]) -> None:
    # Most vendors take no dot in a name, so the model may know `shop.find` as `shop_find`.
    if isinstance(name, str) and _with_underscores(name) in map(_with_underscores, tool_names):
        raise WrittenCall(
            [f"(root): this is a call of `{name}` written as text, so it did not run; call the tool, or answer"]
        )


def _with_underscores(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name)
