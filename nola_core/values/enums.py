"""How an enum is spelt for a model. A number says nothing, so a numbered enum goes by its members' names."""

from enum import Enum, Flag
from typing import Any


def is_numbered(cls: type[Enum]) -> bool:
    """Whether no member's value is a string. A Decimal or a tuple tells a model no more than a number does."""
    return not any(isinstance(member.value, str) for member in cls.__members__.values())


def spelt(value: Any) -> Any:
    """A member's name, a Flag's list of names, or else the member's value. What is not a member stays as it is."""
    if isinstance(value, Flag):
        names: list[Any] = [member.name for member in value]
        if unnamed := value.value & ~sum(member.value for member in value):
            return [value.name] if value.name in type(value).__members__ else [*names, unnamed]
        return names
    if isinstance(value, Enum):
        return value.name if not isinstance(value.value, str) and is_numbered(type(value)) else value.value
    return value


def member_named(cls: type[Enum], given: Any) -> Any:
    """The member of a numbered enum that `given` spells. Anything else comes back as it is."""
    members = cls.__members__
    if isinstance(given, str):
        return members.get(given, given)
    is_names = isinstance(given, list) and all(isinstance(name, str) and name in members for name in given)
    if is_names and issubclass(cls, Flag):
        flags = cls(0)
        for name in given:
            flags |= cls[name]
        return flags
    return given
