"""The tools that a router is handed, and their companions."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from nola_core import NolaError, Tool
from nola_core.schema.tool_lists import by_name, members, offer


def with_companion(tool: Callable[..., Any] | Tool, companion: Callable[..., Any] | Tool | str) -> Tool:
    """The tool, naming another that looks up its arguments. Both must be among the router's tools."""
    paired = copy.copy(offer([tool])[0])
    paired.companion = companion if isinstance(companion, str) else offer([companion])[0].name
    return paired


def catalogue(entries: Any) -> dict[str, Tool]:
    """By name. A lone function or Tool is a list of one, and a lone group is its members."""
    is_one = isinstance(entries, Tool) or callable(entries)
    is_many = isinstance(entries, Iterator | Sequence) and not isinstance(entries, str)
    offered = offer([entries] if is_one else entries if is_many else members(entries))
    # A tool may come twice, in a group and with its companion.
    tools = by_name(offered) | {tool.name: tool for tool in offered if tool.companion}
    for tool in tools.values():
        if tool.companion and (tool.companion not in tools or tool.companion == tool.name):
            raise NolaError(
                "NOLA3038",
                f"the companion of `{tool.name}` is `{tool.companion}`, which is not among the other tools",
                hint="add it to the tools, or correct its name",
            )
    return tools
