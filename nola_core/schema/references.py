"""Following a `$ref`, in a JSON Schema that may be anyone's. Nothing is ever fetched."""

from typing import Any
from urllib.parse import unquote


def target(root: dict[str, Any], ref: str) -> dict[str, Any]:
    """What a `$ref` points at. One that leaves the schema, or points at nothing, allows any value."""
    node: Any = root if ref.startswith("#") else {}
    for step in ref.split("/")[1:]:
        step = unquote(step).replace("~1", "/").replace("~0", "~")
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        node = node.get(step) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}
