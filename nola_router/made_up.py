"""Finding the arguments that a model had no value for: blanks, placeholders and made-up identifiers.

A value that the schema lists is always accepted. What the user typed is not a placeholder, unless it is the parameter's
own name in brackets. The schema alone decides whether null is allowed.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from nola_core.schema.normalize import read_checked
from nola_core.schema.references import reachable
from nola_router.identifiers import is_given, is_identifier

_BRACKETED = re.compile(r"<+[^\W\d](?:[\w .'()-]|[,:] )*>+|\$?\{+ *[^\W\d][\w .-]*\}+|\[[^\W\d][\w .-]*\]")
_FILLER_WORD = re.compile(
    r"unknown|undefined|unspecified|null|none|n/a|tbd|todo|placeholder|string|not (provided|specified|given)"
    r"|x{3,}|[?.…]+|(your|insert|enter)_\w+|\w+_here"
)
_NOT_A_LETTER = re.compile(r"[\W_]+")


def made_up(arguments: str, schema: dict[str, Any], query: str, sources: Callable[[], Iterator[str]]) -> list[str]:
    """One "path: what is wrong" for each such argument. `sources` gives the texts that identifiers may come from."""
    typed = query.casefold()

    def check(value: Any, schemas: list[Any], path: str, name: str, required: bool) -> Iterator[str]:
        nodes = list(reachable(schema, schemas))
        if any(value in node.get("enum", ()) or ("const" in node and value == node["const"]) for node in nodes):
            return
        if required and (value.strip() if isinstance(value, str) else value) in ("", [], {}):
            yield f"{path}: is required, and was left empty"
        elif isinstance(value, str) and _is_placeholder(value.strip().casefold(), name, required, typed):
            yield f"{path}: {value!r} is a placeholder, not a real value"
        elif is_identifier(name, value):
            is_default = any(value == node.get("default") for node in nodes)
            described = " ".join(str(node.get(key, "")) for node in nodes for key in ("pattern", "description"))
            if not is_default and not is_given(value, name, described, sources()):
                yield f"{path}: {value!r} is not in the request, the facts or the result of a look-up"
        elif isinstance(value, list):
            items = [node.get("items") for node in nodes]
            for index, item in enumerate(value):
                yield from check(item, items, f"{path}[{index}]", name, required and len(value) == 1)
        elif isinstance(value, dict):
            for key, item in value.items():
                members = [node.get("properties", {}).get(key) for node in nodes]
                needed = any(key in node.get("required", ()) for node in nodes)
                yield from check(item, members, f"{path}.{key}" if path else key, key, needed)

    return list(check(read_checked(arguments.strip() or "{}", schema), [schema], "", "", False))


def _is_placeholder(text: str, name: str, required: bool, typed: str) -> bool:
    is_own_name = _NOT_A_LETTER.sub("", text) == _NOT_A_LETTER.sub("", name.casefold())
    if _BRACKETED.fullmatch(text):
        return is_own_name or text not in typed
    if required and (is_own_name or _FILLER_WORD.fullmatch(text)):
        return not re.search(rf"(?<!\w){re.escape(text)}(?!\w)", typed)
    return False
