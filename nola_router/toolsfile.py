"""Tools that are given as data: a dict, or a JSON file in the shape of OpenAI, Anthropic, Gemini or MCP."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from nola_core import NolaError, Tool

_WRAPPERS = ("tools", "function", "functions", "functionDeclarations", "function_declarations", "result")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
_SHAPE = 'write a list of tools, like [{"name": "get_order", "description": "...", "parameters": {JSON Schema}}]'


def tool_from_dict(entry: Mapping[str, Any]) -> Tool:
    try:
        if not callable(entry.get("execute")):
            raise ValueError(f'(`{entry["name"]}`) has no function under "execute"')
        return _tool(dict(entry), entry["execute"])
    except ValueError as error:
        hint = 'write {"name": ..., "description": ..., "parameters": {JSON Schema}, "execute": function}'
        raise NolaError("NOLA3038", f"a tool {error}", hint=hint) from None


def tools_from_json(content: bytes, path: str) -> list[Tool]:
    try:
        entries = list(_entries(json.loads(content)))
    except json.JSONDecodeError as error:
        raise _not_json(error, path) from None
    except (ValueError, RecursionError) as error:
        raise NolaError("NOLA3038", f"not JSON: {error}", hint=f"save it as UTF-8, and {_SHAPE}", path=path) from None
    tools = []
    for number, entry in enumerate(entries, 1):
        try:
            tools.append(_tool(entry, _cannot_run))
        except (ValueError, RecursionError) as error:
            raise NolaError("NOLA3038", f"tool {number} {error}", hint=_SHAPE, path=path) from None
    return tools


def _not_json(error: json.JSONDecodeError, path: str) -> NolaError:
    """Points at the place, which shows a comment, a curly quote or a trailing comma for what it is."""
    line = error.doc.split("\n")[error.lineno - 1]
    hint = "resolve the git conflict, and delete its markers" if line.startswith("<<<<<<<") else _SHAPE
    refusal = NolaError("NOLA3038", f"not JSON: {error.msg}", hint=hint, path=path, line=error.lineno)
    refusal.diagnostic = refusal.diagnostic._replace(column=error.colno, source_line=line)
    return refusal


def _entries(data: Any) -> Iterator[Any]:
    if isinstance(data, list):
        for item in data:
            yield from _entries(item)
    elif isinstance(data, dict) and (key := next((k for k in _WRAPPERS if isinstance(data.get(k), list | dict)), None)):
        for entry in _entries(data[key]):
            beside = {"companion": data["companion"]} if "companion" in data else {}
            yield beside | entry if isinstance(entry, dict) else entry
    else:
        yield data


def _tool(entry: Any, execute: Callable[..., Any]) -> Tool:
    if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str) or not name.strip():
        raise ValueError('has no "name"')
    schema = next((entry[key] for key in _SCHEMA_KEYS if entry.get(key)), None)
    # Ignoring a schema under a key that we do not know would let any arguments through.
    stray = [key for key, value in entry.items() if isinstance(value, dict) and "properties" in value]
    if schema is None and (stray := [key for key in stray if not key.startswith("output")]):
        raise ValueError(f'(`{name}`) has its schema under "{stray[0]}", not "parameters"')
    schema = schema or {"type": "object", "properties": {}}
    if not isinstance(schema, dict) or not schema.keys() & {"type", "properties", "$ref", "anyOf", "oneOf", "allOf"}:
        raise ValueError(f"(`{name}`) has parameters that are not a JSON Schema object")
    if schema.get("type") == "OBJECT":
        schema = _in_lower_case(schema)
    if not isinstance(schema.get("properties", {}), dict):
        raise ValueError(f'(`{name}`) has "properties" that are not an object of names')
    for key in ("description", "companion"):
        if not isinstance(entry.get(key), str | None):
            raise ValueError(f'(`{name}`) has a "{key}" that is not a string')
    return Tool(name, entry.get("description") or "", schema, execute, entry.get("companion"))


def _in_lower_case(node: Any) -> Any:
    """Gemini writes a schema's types in capitals."""
    if isinstance(node, list):
        return list(map(_in_lower_case, node))
    if not isinstance(node, dict):
        return node
    node = {**node, **{key: _in_lower_case(node[key]) for key in ("items", "anyOf") if key in node}}
    if isinstance(node.get("properties"), dict):
        node["properties"] = {name: _in_lower_case(field) for name, field in node["properties"].items()}
    return {**node, "type": node["type"].lower()} if isinstance(node.get("type"), str) else node


def _cannot_run(**_: object) -> NoReturn:
    raise NolaError("NOLA3038", "a tool from a JSON file has no code to run", hint="define it in a .py or .pyn file")
