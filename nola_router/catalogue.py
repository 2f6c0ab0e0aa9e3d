"""The tools that a router is handed, and their companions."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from nola_core import Tool
from nola_core.schema.tool_lists import MAX_GROUP_DEPTH, by_name, members, offer
from nola_router.toolsfile import tool_from_dict

Entry = Callable[..., Any] | Tool | Mapping[str, Any]


def with_companion(tool: Entry, companion: Entry | str) -> Tool:
    """The tool, naming another that looks up its arguments."""
    paired = copy.copy(offer([_from_dicts(tool)])[0])
    paired.companion = companion if isinstance(companion, str) else offer([_from_dicts(companion)])[0].name
    return paired


def companion_of(tool: Tool, tools: Mapping[str, Tool]) -> str | None:
    """The name of the tool's companion, if that is one of the other tools."""
    return tool.companion if tool.companion in tools and tool.companion != tool.name else None


def catalogue(entries: Any) -> dict[str, Tool]:
    """The tools by name, from a list of tools and groups, from one tool, or from one group."""
    is_many = isinstance(entries, Iterator | Sequence) and not isinstance(entries, str)
    entries = _from_dicts(list(entries) if is_many else entries)
    is_one = isinstance(entries, Tool) or callable(entries)
    offered = offer([entries] if is_one else entries if is_many else members(entries))
    # A tool may be listed twice: in a group, and again with its companion.
    return by_name(offered) | {tool.name: tool for tool in offered if tool.companion}


def _from_dicts(entry: Any, depth: int = 0) -> Any:
    """Turn each dict that describes a tool into a Tool. Any other dict is a group, which never holds a str."""
    if depth > MAX_GROUP_DEPTH:  # A group that holds itself, which `offer` refuses.
        return entry
    if isinstance(entry, Mapping):
        if isinstance(entry.get("name"), str):
            return tool_from_dict(entry)
        return {name: _from_dicts(member, depth + 1) for name, member in entry.items()}
    return [_from_dicts(member, depth + 1) for member in entry] if type(entry) in (list, tuple) else entry
