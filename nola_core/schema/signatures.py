"""A function's contract with the model, read from its signature and docstring.

A contract holds neither the function, its defaults nor what is bound to it, so closures and bound methods made for
each request share one, and are not kept alive by it.
"""

import inspect
import sys
from collections.abc import Callable, Hashable
from functools import partial
from inspect import Parameter
from types import FunctionType, MethodType
from typing import Annotated, Any, NotRequired
from weakref import WeakKeyDictionary

from pydantic.fields import Field, FieldInfo

from nola_core.errors import NolaError
from nola_core.schema.annotations import evaluated, signature_of
from nola_core.schema.describing import annotated_words
from nola_core.schema.docstrings import read_docstring
from nola_core.schema.memo import Cache, key_of
from nola_core.schema.problems import invalid
from nola_core.schema.references import Schema
from nola_core.schema.serialize import default_note
from nola_core.schema.shapes import Shape, object_of

_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Contract:
    def __init__(
        self, name: str, doc: str, parameters: list[Parameter], bound: frozenset[str], namespace: dict[str, Any]
    ) -> None:
        self.description, described = read_docstring(doc)
        self._bound = bound
        self._namespace = namespace  # Its id is in the cache's key, so it must live as long.
        self.positional = [each.name for each in parameters if each.kind is Parameter.POSITIONAL_ONLY]
        fields, notes, parts = {}, {}, {}
        rest: dict[str, Any] = {}
        for parameter in parameters:
            subject = f"the parameter `{parameter.name}` of the tool `{name}`"
            kind = parts[subject] = _type_of(parameter, subject, namespace)
            words = "\n".join(dict.fromkeys([annotated_words(kind), described.get(parameter.name, "")])).strip()
            if parameter.kind is Parameter.VAR_KEYWORD:
                rest["extra_items"] = Annotated[kind, Field(description=words)] if words else kind
                continue
            notes[parameter.name] = {"description": words, **_default_of(parameter)}
            if isinstance(parameter.default, FieldInfo):
                kind = Annotated[kind, parameter.default]
            elif parameter.default is not Parameter.empty:
                kind = NotRequired[kind]
            fields[parameter.name] = kind
        arguments = object_of(fields, notes, **(rest or {"closed": True}))
        self._shape = Shape(arguments, f"the tool `{name}`", parts, closed=True)
        self.parameters = self._shape.schema
        if not rest:
            del self.parameters["additionalProperties"]  # Unknown keys are refused anyway.

    def bind(self, function: Callable[..., Any], arguments: str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        values: dict[str, Any] = self._shape.read(arguments, {})
        if bound := self._bound & values.keys():
            raise invalid(((name,), "there is no such parameter") for name in sorted(bound))
        for name in self.positional:
            if name not in values:
                values[name] = signature_of(function).parameters[name].default
        return tuple([values.pop(name) for name in self.positional]), values


def _type_of(parameter: Parameter, subject: str, namespace: dict[str, Any]) -> Any:
    if parameter.kind is Parameter.VAR_POSITIONAL:
        raise NolaError(
            "NOLA2002",
            f"{subject} is `*{parameter.name}`, which a model cannot fill",
            hint=f"take a list in its place, as in `{parameter.name}: list[str]`",
        )
    if parameter.annotation is Parameter.empty:
        raise NolaError(
            "NOLA2002",
            f"{subject} has no type",
            hint=f"annotate it, as in `{parameter.name}: str`, or bind it with functools.partial",
        )
    try:
        return evaluated(parameter.annotation, namespace)
    except Exception as error:  # An annotation is any expression.
        raise NolaError(
            "NOLA2002",
            f"the type of {subject} cannot be resolved: {error}",
            hint="define or import that type at the top of the module, and not under TYPE_CHECKING",
        ) from None


def _default_of(parameter: Parameter) -> Schema:
    if parameter.default is Parameter.empty or isinstance(parameter.default, FieldInfo):
        return {}
    return default_note(parameter.default, parameter.name)


def _key_of_default(parameter: Parameter) -> Hashable:
    """Only what the schema says of a default counts, so one made for each request, as a session is, is not kept."""
    if parameter.default is Parameter.empty or isinstance(parameter.default, FieldInfo):
        return key_of(parameter.default)
    return key_of(_default_of(parameter))


def unbind(function: Any) -> tuple[Any, int, frozenset[str]]:
    """The function under any partials and methods, with how many positions and which keywords those fill."""
    positions, keywords = 0, frozenset[str]()
    while True:
        if isinstance(function, partial):
            positions, keywords = positions + len(function.args), keywords.union(function.keywords)
            function = function.func
        elif isinstance(function, MethodType):
            positions, function = positions + 1, function.__func__
        else:
            return function, positions, keywords


_by_function: WeakKeyDictionary[Any, dict[Hashable, Contract]] = WeakKeyDictionary()
_by_signature: Cache[Contract] = Cache(4096)


def contract_for(function: Callable[..., Any], name: str) -> Contract:
    """NOLA2002 if a model could not call it."""
    inner, positions, keywords = unbind(function)
    doc = vars(function).get("__doc__") if isinstance(function, partial) else None
    known = _by_function.setdefault(inner, {}) if isinstance(inner, FunctionType) else {}
    binding = positions, keywords, doc
    if binding not in known:
        known[binding] = _read(inner, name, positions, keywords, doc)
    return known[binding]


def _read(function: Any, name: str, positions: int, keywords: frozenset[str], doc: str | None) -> Contract:
    try:
        parameters = list(signature_of(function).parameters.values())
    except (TypeError, ValueError):
        raise NolaError(
            "NOLA2002", f"the tool `{name}` has no signature", hint="call it from a function with typed parameters"
        ) from None
    source = inspect.unwrap(function)
    if isinstance(source, partial | MethodType) or not inspect.isroutine(source):
        # A decorated partial, or an object with `__call__`.
        source, _, hidden = unbind(source if isinstance(source, partial | MethodType) else type(source).__call__)
        keywords |= hidden
        doc = doc or source.__doc__
    bound = keywords.union(each.name for each in parameters[:positions] if each.kind in _BY_POSITION)
    parameters = [each for each in parameters if each.name not in bound]
    doc = doc or inspect.getdoc(function) or ""
    namespace = getattr(source, "__globals__", None) or vars(sys.modules["builtins"])
    signature = [(each.name, each.kind, key_of(each.annotation), _key_of_default(each)) for each in parameters]
    key = doc, bound, id(namespace), *signature
    return _by_signature.get_by_type(key, lambda: Contract(name, doc, parameters, bound, namespace))
