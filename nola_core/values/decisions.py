"""Answers with probabilities, which only a decision model can give. Their JSON Schema nodes carry "x-decision"."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import Enum, Flag
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar, Union, get_args, get_origin

from nola_core import jsontext
from nola_core.errors import NolaError
from nola_core.values.enums import spelt

T = TypeVar("T")
OPTION_DOCS = "x-option-docs"
"""On an enum's node in a draft schema: each option with the docstring under its member."""


def option_name(option: object) -> str:
    """What an option is called where only a string will do: in a JSON key, and on the wire."""
    value = _plain(option)
    return value if isinstance(value, str) else jsontext.dumps(value)


def _plain(option: object) -> object:
    return option.name if isinstance(option, Flag) else spelt(option)


class _Decision:
    __slots__ = ()

    if not TYPE_CHECKING:

        def __class_getitem__(cls, options):
            # `Literal["a", "b"] == Literal["b", "a"]`, so a generic alias would let caches mix up two scales.
            if isinstance(options, TypeVar) or options is Any:
                return super().__class_getitem__(options)
            return Annotated[cls, _DecisionSchema(cls, _described(cls, options))]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        raise _misused(cls, "has no options")


@dataclass(frozen=True)
class Choice(_Decision, Generic[T]):
    """`Choice[a Literal or Enum]`: the likeliest option, and how likely each one is."""

    value: T
    probabilities: dict[T, float]
    confidence: float

    @staticmethod
    def of(options: Mapping[str, str | None]) -> type[Choice[str]]:
        """The type of a choice whose options are known only at run time, each with when it applies."""
        described: Any = Annotated[Choice, _DecisionSchema(Choice, tuple(options.items()))]
        return described  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Scale(_Decision, Generic[T]):
    """`Scale[a Literal of levels, lowest first]`: the expected level, from 0, and how likely each level is."""

    score: float
    probabilities: dict[T, float]
    confidence: float


def _misused(kind: type, problem: str) -> NolaError:
    return NolaError(
        "NOLA2002",
        f"`{kind.__name__}` {problem}",
        hint=f'give it a Literal or an Enum, as in {kind.__name__}[Literal["low", "high"]]',
    )


def _described(kind: type, options: Any, description: str | None = None) -> tuple[tuple[Any, str | None], ...]:
    """Each option, with the text that an `Annotated` around it gives."""
    origin, args = get_origin(options), get_args(options)
    if origin is Literal:
        return tuple((option, description) for option in args)
    if origin is Annotated:
        return _described(kind, args[0], next((note for note in args[1:] if isinstance(note, str)), description))
    if origin in (Union, UnionType):
        return tuple(pair for member in args for pair in _described(kind, member, description))
    if isinstance(options, type) and issubclass(options, Enum):
        return tuple((member, description) for member in options)
    if hasattr(options, "__value__"):  # A `type` statement's alias.
        return _described(kind, options.__value__, description)
    raise _misused(kind, f"cannot take {options!r}")


class _DecisionSchema:
    """Tells pydantic how to check, describe and dump one Choice or Scale."""

    def __init__(self, kind: type[Any], described: tuple[tuple[Any, str | None], ...]) -> None:
        self.kind = kind
        self.options = {option_name(option): option for option, _ in described}
        self.descriptions = {option_name(option): text for option, text in described if text}
        if not described or len(self.options) < len(described):
            raise _misused(kind, "needs options that differ as text")
        self._by_value = {option_name(each.value): option_name(each) for each, _ in described if isinstance(each, Enum)}
        self._key = kind, described, tuple(type(option) for option, _ in described)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _DecisionSchema) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return repr(list(self.options))

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema as core

        name, share = core.literal_schema(list(self.options)), core.float_schema(ge=0, le=1)
        checks: dict[str, Any] = {
            "value": core.no_info_before_validator_function(self._name, name),
            "score": core.float_schema(ge=0, le=len(self.options) - 1),
            "probabilities": core.dict_schema(core.no_info_before_validator_function(self._name, name), share),
            "confidence": share,
        }
        shape = core.typed_dict_schema({f.name: core.typed_dict_field(checks[f.name]) for f in fields(self.kind)})
        dump = core.plain_serializer_function_ser_schema(self._dump)
        return core.no_info_wrap_validator_function(self._load, shape, serialization=dump)

    def _name(self, option: object) -> str:
        name = option_name(option)
        return name if name in self.options else self._by_value.get(name, name)

    def _load(self, given: Any, check: Any) -> Any:
        data = check(vars(given) if isinstance(given, self.kind) else given)
        shares = data["probabilities"]
        data["probabilities"] = {option: shares.get(name, 0.0) for name, option in self.options.items()}
        if "value" in data:
            data["value"] = self.options[data["value"]]
        return self.kind(**data)

    def _dump(self, decision: Any) -> dict[str, Any]:
        shares = {option_name(option): share for option, share in decision.probabilities.items()}
        return {**{key: _plain(value) for key, value in vars(decision).items()}, "probabilities": shares}

    def _member_docs(self, handler: Any) -> dict[str, str]:
        from pydantic_core import core_schema as core

        members = [option for option in self.options.values() if isinstance(option, Enum)]
        nodes = [handler(core.enum_schema(type(member), [member])) for member in members]
        return {option: doc for node in nodes for option, doc in node.get(OPTION_DOCS, ())}

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        node: dict[str, Any]
        first: dict[str, Any]
        if self.kind is Choice:
            node, first = {"x-decision": "choice"}, {"value": {"enum": list(map(_plain, self.options.values()))}}
        else:
            node, first = {"x-decision": "scale", "x-levels": list(self.options)}, {"score": {"type": "number"}}
        if descriptions := self._member_docs(handler) | self.descriptions:
            node["x-descriptions"] = [{"option": name, "when": text} for name, text in descriptions.items()]
        shares = {"type": "object", "additionalProperties": {"type": "number"}}
        properties = {**first, "probabilities": shares, "confidence": {"type": "number"}}
        return {**node, "type": "object", "properties": properties, "required": list(properties)}


class _Probability:
    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return {**handler(source), "ge": 0, "le": 1, "allow_inf_nan": False}

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {**handler(schema), "x-decision": "prob"}


Prob = Annotated[float, _Probability()]
"""How likely the answer is to be yes, from 0 to 1."""
