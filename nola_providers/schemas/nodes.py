"""Facts about a JSON Schema that both its rewriting and its notation need."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from nola_core import jsontext
from nola_core.models.schema_shape import DECIMAL_PATTERN
from nola_core.schema.references import alternatives, options, resolved, target, types

Json = dict[str, Any]

WRAPPER = "value"
"""The one key of the object around an answer, where the root must be an object and the user's type is not."""

DESCRIBABLE = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern"}
    | {"format", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "propertyNames"}
    | {"default", "examples"}
)
"""The keywords that go into a description when a vendor does not take them."""


def allows_null(root: Json, node: Any, depth: int = 0) -> bool:
    node = resolved(root, node)
    if (values := options(node)) is not None:
        return None in values
    if members := alternatives(node):
        return depth < 20 and any(allows_null(root, member, depth + 1) for member in members)
    return "null" in (types(node) or ["null"])


def children(node: Json) -> Iterator[Any]:
    yield from node.get("properties", {}).values()
    yield from node.get("patternProperties", {}).values()
    for key in ("anyOf", "oneOf", "allOf", "prefixItems", "items", "additionalProperties"):
        child = node.get(key)
        yield from child if isinstance(child, list) else [child]


def shared_refs(root: Json) -> dict[str, str]:
    """A name for each `$ref` that is used more than once or is recursive. The rest can be inlined."""
    uses: Counter[str] = Counter()
    todo = [root]
    while todo:
        if isinstance(node := todo.pop(), dict):
            todo.extend(children(node))
            if ref := node.get("$ref"):
                uses[ref] += 1
                if uses[ref] == 1:
                    todo.append(target(root, ref))
    names: dict[str, str] = {}
    taken = set()
    for ref in (ref for ref, count in uses.items() if count > 1):
        name = "".join(filter(str.isalnum, ref.rpartition("/")[2].encode("ascii", "ignore").decode())) or "Root"
        names[ref] = name = f"{name}_{len(names)}" if name in taken else name
        taken.add(name)
    return names


def in_words(root: Json, key: str, value: Any) -> str:
    """A keyword in words, or "" if it would tell the model nothing."""
    if key not in DESCRIBABLE or value is None or (key == "pattern" and value.startswith(DECIMAL_PATTERN)):
        return ""  # Pydantic's pattern for a Decimal says only that it is a number.
    if key == "propertyNames":
        value = resolved(root, value)
    return f"{key}: {value if key in ('pattern', 'format') else jsontext.dumps(value)}"
