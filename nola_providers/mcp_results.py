"""Reading what an MCP server answers to a tool call."""

from __future__ import annotations

import base64
import json
from typing import Any

from nola_core.errors import NolaError, Retry
from nola_core.values.media import File, Image

# JSON-RPC codes that speak of the protocol or of a timeout, and not of the tool.
_PROTOCOL_CODES = (-32700, -32600, -32601, -32001, -32020, -32021, -32022, -32042)
# What the SDK itself says, under the codes that tools use, of an HTTP error or a server that is shutting down.
_SDK_MESSAGES = ("Server returned an error response", "Connection closed")


def is_tool_failure(error: Exception) -> bool:
    """Whether the server answered that the tool failed. After any other error the call may well have run."""
    from mcp import MCPError

    return type(error) is MCPError and error.code not in _PROTOCOL_CODES and error.message not in _SDK_MESSAGES


def value_of(result: Any) -> Any:
    """What the model is shown of a result. Raises Retry if it reports an error."""
    parts = [_part(block) for block in result.content]
    structured = result.structured_content
    if not parts and not result.is_error:
        return structured
    if structured is not None and not _repeats(structured, parts):
        if not result.is_error:
            return [*parts, structured]
        parts.append(json.dumps(structured, ensure_ascii=False))
    if result.is_error:
        raise Retry("\n".join(part for part in parts if isinstance(part, str)))
    if all(isinstance(part, str) for part in parts):
        return "\n".join(parts)
    return parts if len(parts) > 1 else parts[0]


def _repeats(structured: Any, parts: list[Any]) -> bool:
    """Whether the text already holds the structured content, as the specification advises.

    The Python SDK wraps a value that is no object in {"result": ...}, and writes each item of a list as its own text.
    """
    texts = [part for part in parts if isinstance(part, str)]
    parsed = [_parsed(text) for text in texts]
    inner = structured["result"] if isinstance(structured, dict) and structured.keys() == {"result"} else structured
    return structured in parsed or inner in (*texts, *parsed, texts, parsed)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _part(block: Any) -> Any:
    item = getattr(block, "resource", block)
    if hasattr(item, "text"):
        return item.text
    if block.type == "resource_link":
        return str(item.uri)
    encoded = getattr(item, "data", None) or getattr(item, "blob", "")
    return _medium(encoded) or f"[{item.mime_type} content, which cannot be shown]"


def _medium(encoded: str) -> Image | File | None:
    """An image or a PDF, judged by its bytes, as labels are often wrong. A server can never name a local path."""
    try:
        content = base64.b64decode(encoded.rpartition("base64,")[2])  # Some servers send a whole data: URL.
        medium = File(content) if content.startswith(b"%PDF-") else Image(content)
        medium.load()
    except (ValueError, NolaError):
        return None
    return medium
