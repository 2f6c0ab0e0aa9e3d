"""An ask's tools as a vendor is sent them, and mapping the vendor's calls back to the user's tools."""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from nola_core import jsontext
from nola_core.errors import NolaError
from nola_core.schema.memo import Cache
from nola_core.values.messages import ToolCall
from nola_providers.formats.profiles import Profile
from nola_providers.schemas.dialects import MANY, Dialect
from nola_providers.schemas.nodes import Json
from nola_providers.schemas.restore import restore
from nola_providers.schemas.rewrite import Rewritten, rewrite

if TYPE_CHECKING:
    from nola_core.schema.tools import Tool
    from nola_providers.formats.codec import Codec

_VALID_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode('utf-8', 'replace')):08x}"


def _valid_name(name: str) -> str:
    if _VALID_NAME.fullmatch(name):
        return name
    if _VALID_NAME.fullmatch(undotted := name.replace(".", "__")):
        return undotted
    return _distinct_name(name)


def _distinct_name(name: str) -> str:
    return f"_{re.sub(r'[^A-Za-z0-9_-]', '_', name)[-54:]}_{checksum(name)}"


def _as_object(schema: Json) -> Json:
    """Even in their looser modes, vendors take only a plain object at the root of a tool's parameters."""
    parameters = schema | {"type": "object"}
    for key in ("anyOf", "allOf"):
        if key in parameters:
            told = f"({key}: {jsontext.dumps(parameters.pop(key))})"
            parameters["description"] = f"{parameters.get('description', '')} {told}".strip()
    return parameters


def _too_large(name: str, dialect: Dialect) -> NolaError:
    most = dialect.limits.properties
    limit = f", at most {most:,} with each nested type written out" if most < MANY else ""
    message = f"the parameters of `{name}` are too large or too deep for this host"
    return NolaError("NOLA2002", message, hint=f"give it a flatter schema, with fewer fields{limit}")


class Toolset:
    def __init__(self, tools: Sequence[Tool], codec: Codec, profile: Profile) -> None:
        self.declarations: list[Json] = []
        self._sent_names: dict[str, str] = {}
        self._by_sent_name: dict[str, tuple[str, Rewritten]] = {}
        own_names = {tool.name for tool in tools}
        loose = profile.tool_dialect or profile.loose
        loose = loose._replace(name=f"{loose.name}-tool", object_root=False)
        for tool in tools:
            name = _valid_name(tool.name)
            if name != tool.name and (name in own_names or name in self._by_sent_name):
                name = _distinct_name(tool.name)
            strict = rewrite(tool.parameters, profile.strict) if profile.strict_tools else None
            strict = None if strict and strict.wrapped else strict
            sent = strict or rewrite(tool.parameters, loose)
            if sent is None:
                raise _too_large(tool.name, loose)
            self._sent_names[tool.name] = name
            self._by_sent_name[name] = tool.name, sent
            described = {"name": name, "description": tool.description} if tool.description else {"name": name}
            self.declarations.append(codec.tool(described, _as_object(sent.schema), strict is not None))

    @cached_property
    def checksum(self) -> str:
        return checksum(jsontext.dumps(self.declarations)[1:-1])

    def sent_name(self, name: str) -> str:
        """The name that the vendor sees. The tool may be from an earlier ask, or one that the model made up."""
        return self._sent_names.get(name) or _valid_name(name)

    def restore(self, call: ToolCall) -> None:
        if known := self._by_sent_name.get(call.name):
            call.name = known[0]
            call.arguments = restore(call.arguments, known[1])


_cache: Cache[Toolset] = Cache(256)


def toolset(tools: Sequence[Tool], codec: Codec, profile: Profile) -> Toolset:
    # The cache keeps the tools' schemas and never the tools, which hold the user's closures.
    key: list[object] = [codec, id(profile)]
    keep: list[object] = [profile]
    for tool in tools:
        key += tool.name, tool.description, id(tool.parameters)
        keep.append(tool.parameters)
    return _cache.get(tuple(key), lambda: Toolset(tools, codec, profile), keep)
