"""The large parts of a request are written as JSON once, not on every turn. In a body, a stand-in holds each place."""

import os
from typing import Any

from nola_core import jsontext
from nola_providers.schemas.nodes import Json

_UNGUESSABLE = os.urandom(8).hex()

SCHEMA = f"schema-{_UNGUESSABLE}"
"""Stands for the answer's schema."""
TOOLS = f"tools-{_UNGUESSABLE}"
"""Stands, in a list, for all the tools' declarations."""
TRANSCRIPT = f"transcript-{_UNGUESSABLE}"
"""Stands, in a list, for all the transcript's items."""

_MARKS = [f'"{stand_in}"'.encode() for stand_in in (SCHEMA, TOOLS, TRANSCRIPT)]


def written(*values: Any) -> bytes:
    """The values as JSON, with commas between them."""
    return jsontext.dumps(values)[1:-1].encode()


def filled(body: Json, schema: bytes, tools: bytes, transcript: bytes) -> bytes:
    content = written(body)
    for mark, part in zip(_MARKS, (schema, tools, transcript), strict=True):
        content = content.replace(mark, part, 1)
    return content
