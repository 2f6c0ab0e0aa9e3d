"""A tool: what the model is told of it, and the validation of its arguments before it runs."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from nola_core.errors import NolaError
from nola_core.schema.references import nodes

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Tool:
    """A tool given by JSON Schema, and called as `execute(**args)`. `companion` names another, for the router."""

    def __init__(
        self,
        name: str,
        description: str,
        parameters: dict[str, Any],
        execute: Callable[..., Any],
        companion: str | None = None,
    ) -> None:
        if not (isinstance(name, str) and name and isinstance(description, str) and callable(execute)):
            raise NolaError(
                "NOLA2002",
                f"the tool {name!r} needs a name, a description and a function to call",
                hint="write Tool(name, description, parameters, execute)",
            )
        if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
            raise NolaError(
                "NOLA2002",
                f"the parameters of the tool `{name}` are not the JSON Schema of an object",
                hint='write {"type": "object", "properties": {...}}',
            )
        if _is_generator(execute):
            raise NolaError(
                "NOLA2002",
                f"the tool `{name}` is a generator function, so a call would run none of its code",
                hint="return the results, as a list if there are several, in place of `yield`",
            )
        self.name = name
        self.description = description
        self.parameters = parameters if isinstance(self, FunctionTool) else _tidied(parameters)
        self.execute = execute
        self.companion = companion
        self._check: Callable[[str], dict[str, Any]] | None = None

    def bind(self, arguments: str) -> Arguments:
        """Turn a call's JSON text into valid arguments for `execute`, or raise Invalid."""
        if self._check is None:
            from nola_core.schema.checking import checker

            self._check = checker(self.name, self.parameters, self.execute)
        return (), self._check(_or_empty(arguments))

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """What `bind` returned, by parameter name."""
        return dict(kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tool, (self.name, self.description, self.parameters, self.execute, self.companion)

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


class FunctionTool(Tool):
    """A function, described by its signature and docstring."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        from nola_core.schema.signatures import contract_for

        self._contract = contract = contract_for(function, name)
        super().__init__(name, contract.description, contract.parameters, function)

    def bind(self, arguments: str) -> Arguments:
        return self._contract.bind(self.execute, _or_empty(arguments))

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self._contract.positional, args, strict=True), **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return FunctionTool, (self.name, self.execute), {"companion": self.companion}


def _or_empty(arguments: str) -> str:
    return "{}" if arguments.strip() in ("", "null", '""') else arguments


def _is_generator(function: Any) -> bool:
    called = function if inspect.isroutine(function) or hasattr(function, "func") else type(function).__call__
    return inspect.isgeneratorfunction(called) or inspect.isasyncgenfunction(called)


def _tidied(schema: dict[str, Any]) -> dict[str, Any]:
    """Many servers write `"required": true` on a property, as an old draft did, or `"required": null`."""
    if "type" not in schema:
        schema = {"type": "object", "properties": {}, **schema}
    if all(isinstance(node.get("required", []), list) for node in nodes(schema)):
        return schema
    schema = copy.deepcopy(schema)
    every = list(nodes(schema))
    flagged = {id(node) for node in every if node.get("required") is True}
    for node in every:
        said = node.pop("required", None)
        names = [said] if isinstance(said, str) else list(said) if isinstance(said, list | tuple) else []
        properties = node.get("properties")
        if isinstance(properties, dict):
            names += [name for name, field in properties.items() if id(field) in flagged]
        if names:
            node["required"] = list(dict.fromkeys(names))
    return schema
