"""Unions of classes. The keys of an object say which member it is, and where they could not, a tag does."""

from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import combinations, count
from typing import Any

from nola_core.schema.describing import CLASS, Describer, Tag
from nola_core.schema.positions import SchemaPosition
from nola_core.schema.references import Schema


class Unusable(Exception):
    """No reply could be read rightly as this type. The arguments are the reason and a hint."""


class Unions:
    """The unions in one of pydantic's core schemas."""

    def __init__(self, core: Any, unions: list[Any]) -> None:
        self._core, self._unions = core, unions
        self.tags: dict[type, Tag] = {}
        self._places = self._describe()
        alike: dict[type, SchemaPosition] = {}
        for union in unions:
            places = self._places[id(union)]
            for first, second in combinations(filter(None, places), 2):
                _check_apart(first, second)
            for first, second in combinations(self.classes(union).values(), 2):
                if _look_alike(first, second):
                    alike |= {class_of(first): first, class_of(second): second}
                    _check_names(class_of(first), class_of(second))
        if alike:
            taken = {key for member in alike.values() for key in member.known_keys}
            key = next(key for key in _tag_keys() if key not in taken)
            self.tags = {cls: Tag(key, cls.__name__) for cls in alike}
            self._places = self._describe()

    def classes(self, union: Any) -> dict[int, SchemaPosition]:
        """The members that are one class each, by their index in the union."""
        places = enumerate(self._places[id(union)])
        return {at: place for at, place in places if place and len(place.choices) == 1 and CLASS in place.choices[0]}

    def _describe(self) -> dict[int, list[SchemaPosition | None]]:
        if not self._unions:
            return {}
        choices = {(id(union), at): each for union in self._unions for at, each in enumerate(choices_of(union))}
        # A member with no JSON form is left out of the schema, and so it is here.
        inputs: list[Any] = [(None, "validation", self._core)]
        inputs += [
            (key, "validation", {"type": "union", "choices": [{"type": "none"}, each]}) for key, each in choices.items()
        ]
        nodes, definitions = Describer(self.tags).generate_definitions(inputs)
        root = SchemaPosition({"$defs": definitions}, [])
        found: dict[int, list[SchemaPosition | None]] = {}
        for key in choices:
            members = nodes[key, "validation"].get("anyOf", [None])[1:]
            found.setdefault(key[0], []).append(root.at(members) if members else None)
        return found


def choices_of(union: Mapping[str, Any]) -> list[Any]:
    return [choice[0] if isinstance(choice, tuple) else choice for choice in union["choices"]]


def class_of(member: SchemaPosition) -> type:
    cls: type = member.choices[0][CLASS].cls
    return cls


def _tag_keys() -> Iterator[str]:
    yield from ("type", "kind")
    yield from (f"type{number}" for number in count(2))


def _look_alike(first: SchemaPosition, second: SchemaPosition) -> bool:
    """Whether a whole object of one class could also be one of the other."""
    small, large = sorted((first, second), key=lambda member: len(member.names))
    if not large.required <= small.names.keys() <= large.names.keys():
        return False
    return not any(_differ(small.field(name), large.field(name)) for name in small.names)


def _differ(first: SchemaPosition, second: SchemaPosition) -> bool:
    """Whether no value belongs in both places."""
    if first.listed is not None and second.listed is not None:
        return not any(value in second.listed for value in first.listed)
    kinds = [{"number" if kind == "integer" else kind for kind in place.kinds} for place in (first, second)]
    return kinds[0].isdisjoint(kinds[1])


def _check_names(first: type, second: type) -> None:
    if first.__name__ == second.__name__:
        raise Unusable(
            f"two members of a union have the name `{first.__name__}` and the same fields",
            "give each a class of its own name",
        )


def _check_apart(first: SchemaPosition, second: SchemaPosition) -> None:
    """Refuse the members that read alike and cannot take a tag."""
    for name in first.members.keys() & second.members.keys():
        pair: tuple[Enum, Enum] = first.members[name], second.members[name]
        if pair[0] is not pair[1]:
            raise Unusable(
                f"`{type(pair[0]).__name__}` and `{type(pair[1]).__name__}` both have a member `{name}`",
                "rename one, or put each enum in a class of its own",
            )
    if first.arrays and second.arrays:
        ones, others = _item_classes(first), _item_classes(second)
        for one, other in ((one, other) for one in ones for other in others):
            if class_of(one) is not class_of(other) and _look_alike(one, other):
                raise Unusable(
                    f"a list of `{class_of(one).__name__}` and one of `{class_of(other).__name__}` read alike",
                    f"write list[{class_of(one).__name__} | {class_of(other).__name__}]",
                )


def _item_classes(place: SchemaPosition) -> list[SchemaPosition]:
    nodes: list[Schema] = place.item(0).choices
    return [place.at([node]) for node in nodes if CLASS in node] if len(nodes) == 1 else []
