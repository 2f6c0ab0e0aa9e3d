"""Make a draft schema as short as it can be without losing a word or changing what it allows.

Only keywords are rewritten, never a field's name or a default's content. A definition used once is written in place.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from nola_core import jsontext
from nola_core.schema.describing import LEAD, MARKS
from nola_core.schema.references import DEFS, LISTED_SCHEMAS, NAMED_SCHEMAS, ONE_SCHEMA, Schema, nodes, without
from nola_core.values.decisions import OPTION_DOCS

_NEEDLESS = ("title", "$defs", *MARKS)


def _each(keyword: str, value: Any, change: Callable[[Any], Any]) -> Any:
    if keyword in ONE_SCHEMA:
        return change(value)
    if keyword in LISTED_SCHEMAS:
        return [change(item) for item in value]
    if keyword in NAMED_SCHEMAS:
        return {name: change(item) for name, item in value.items()}
    return value


def trim(draft: Schema) -> Schema:
    definitions = {DEFS + name: node for name, node in draft.get("$defs", {}).items()}
    uses = Counter(node["$ref"] for node in nodes(draft) if "$ref" in node)
    names: dict[str, str] = {}
    kept: Schema = {}

    def visit(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        target = definitions.get(ref := node.get("$ref", ""))
        is_described = target is not None and ("description" in target or OPTION_DOCS in target)
        if target is not None and uses[ref] == 1 and not ("description" in node and is_described):
            return visit(target | without(node, "$ref"))
        options = [f"{option}: {doc}" for option, doc in node.get(OPTION_DOCS, ())]
        if words := "\n".join(filter(None, (node.get(LEAD), node.get("description"), *options))):
            node = node | {"description": _tidy(words)}
        result = {
            keyword: _each(keyword, value, visit)
            for keyword, value in sorted(node.items())
            if keyword not in _NEEDLESS and value not in (math.inf, -math.inf) and (value or keyword != "description")
        }
        if target is not None:
            if ref not in names:
                name = names[ref] = _short_name(ref.removeprefix(DEFS), kept)
                kept[name] = None  # Holds the name while a recursive definition is written.
                kept[name] = visit(target)
            result["$ref"] = DEFS + names[ref]
        return result

    root: Schema = visit(draft)
    return root | {"$defs": kept} if kept else root


def _tidy(words: str) -> str:
    """Python 3.13 strips docstrings in its own way, which shows at the ends of lines."""
    return jsontext.encodable("\n".join(line.rstrip() for line in words.strip().split("\n")))


def _short_name(name: str, taken: Schema) -> str:
    """Pydantic tells two classes of one name apart by their modules, whose names depend on how the program is run."""
    stem = next((part.strip("_") for part in reversed(name.split("__")) if part.strip("_0123456789")), "Type")
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}{number}"
    return name
