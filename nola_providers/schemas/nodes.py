"""Reading a JSON Schema that may have come from anywhere: pydantic, a `Tool`, an MCP server."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from nola_core import jsontext
from nola_core.schema.references import target

Json = dict[str, Any]
T = TypeVar("T")

WRAPPER = "value"
"""The one key of the object around an answer, where the root must be an object and the user's type is not."""

TOLD = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern"}
    | {"format", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties", "propertyNames"}
    | {"default", "examples"}
)
"""The keywords that a model should hear of in words, if it cannot be sent them."""


def resolved(root: Json, node: Any) -> Json:
    """The node with its `$ref` followed. Keywords beside the `$ref` win, and both descriptions are kept."""
    seen = set()
    while isinstance(node, dict) and (ref := node.get("$ref")) and ref not in seen:
        seen.add(ref)
        node = merged(target(root, ref), {key: value for key, value in node.items() if key != "$ref"})
    return node if isinstance(node, dict) else {}


def merged(inner: Json, outer: Json) -> Json:
    node = inner | outer
    if inner.get("description") and outer.get("description") not in (None, inner["description"]):
        node["description"] = f"{outer['description']}\n{inner['description']}"
    return node


def alternatives(node: Json) -> list[Any]:
    return node.get("anyOf") or node.get("oneOf") or []


def options(node: Json) -> list[Any] | None:
    return [node["const"]] if "const" in node else node.get("enum")


def types(node: Json) -> list[str]:
    kind = node.get("type", "object" if "properties" in node else [])
    return [kind] if isinstance(kind, str) else list(kind)


def positions(node: Json) -> list[Any]:
    """A tuple's item schemas. Older drafts list them under `items`."""
    items = node.get("prefixItems", node.get("items"))
    return items if isinstance(items, list) else []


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
    """A name for each `$ref` that is used more than once, as one that recurs always is. The rest can be inlined."""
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


def told(root: Json, key: str, value: Any) -> str:
    """A keyword in words, or "" if it would tell the model nothing."""
    if key not in TOLD or value is None or (key == "pattern" and value.startswith("^(?!^[-+.]*$)")):
        return ""  # The last is pydantic's long way to say that a Decimal is a number.
    if key == "propertyNames":
        value = resolved(root, value)
    return f"{key}: {value if key in ('pattern', 'format') else jsontext.dumps(value)}"


class ByIdentity(Generic[T]):
    """A bounded cache for what is worked out from objects that cannot be hashed. It keeps them, so no id is reused."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._entries: dict[Any, tuple[T, object]] = {}

    def get(self, key: Any, owner: object, make: Callable[[], T]) -> T:
        entry = self._entries.get(key)
        if entry is None:
            if len(self._entries) >= self._size:
                self._entries = {}
            entry = self._entries[key] = make(), owner
        return entry[0]
