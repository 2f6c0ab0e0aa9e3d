"""The validator for a type: pydantic's own, changed where it would not read what our schema asks for.

- A numbered enum takes its members' names, and a `Literal` of enum members takes their JSON forms.
- A union of classes validates only the member that the object is meant as, so it takes linear time.
- What pydantic validates late or not at all, an `Iterable` or a SQLModel table, is validated at once.

Pydantic's schemas belong to the user's classes, so they are copied, never changed.
"""

from collections.abc import Callable, Iterator
from enum import Enum, Flag
from typing import Any

from pydantic_core import SchemaValidator, core_schema, to_json, to_jsonable_python

from nola_core.schema.describing import alias_paths
from nola_core.schema.positions import SchemaPosition, pick
from nola_core.schema.unions import Unions, Unusable, choices_of, class_of
from nola_core.values.enums import is_numbered, member_named, spelt

Core = dict[str, Any]

_INSIDE = frozenset(
    {"schema", "definitions", "choices", "fields", "steps", "items_schema", "keys_schema", "values_schema"}
    | {"json_schema", "lax_schema", "strict_schema", "extras_schema", "arguments_schema"}
)
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")
_CLASSES = ("model", "dataclass", "typed-dict")
_WRAPPERS = ("function-before", "function-after", "function-wrap", "default", "nullable")
_NOT_AN_OBJECT = "(other)"


class Validators:
    def __init__(self, core: Any) -> None:
        """Raises Unusable."""
        self._core = core
        self._definitions = {each["ref"]: each for each in core.get("definitions", ())}
        nodes = list(_walk(core))
        for node in nodes:
            self._check(node)
        _check_shared_classes(nodes)
        unions = [node for node in nodes if node["type"] == "union"]
        for union in unions:
            self._check_untaggable(union)
        self._unions = Unions(core, [union for union in unions if self._may_be_confused(union)])
        self.tags = self._unions.tags
        self._picked = {id(union) for union in unions if self._may_be_confused(union) and self._is_picked(union)}
        for node in nodes:
            if node.get("custom_init"):
                self._check_own_init(node)
        runs_user_code = any(
            node["type"].startswith("function-") or node.get("custom_init") or node.get("post_init") for node in nodes
        )
        may_branch = any(self._branches(union) for union in unions)
        is_open = any(_extra_keys(node) == "allow" for node in nodes)
        forgives = any("on_error" in node or node.get("mode") == "left_to_right" for node in nodes)
        self.can_try_twice = not (runs_user_code or may_branch or is_open or forgives)
        """Whether to try strict validation first. It must run no user code, and agree with the full reading."""

    def build(self, own: Any, fail_fast: bool) -> Any:
        """`own` is pydantic's validator, which will do if nothing needs to change."""
        core = self._copy(self._core, fail_fast)
        # Otherwise each class's own validator is used in place of its copy.
        return own if core is self._core else SchemaValidator(core, _use_prebuilt=False)

    def _copy(self, node: Any, fail_fast: bool) -> Any:
        """The node itself, if nothing in it changes."""
        if isinstance(node, list | tuple):
            items = [self._copy(item, fail_fast) for item in node]
            return node if all(new is old for new, old in zip(items, node, strict=True)) else type(node)(items)
        if not isinstance(node, dict):
            return node
        is_schema = isinstance(node.get("type"), str)
        if is_schema and "ref" in node and _is_sqlmodel(cls := self._bare(node).get("cls")):
            return core_schema.with_info_plain_validator_function(_sqlmodel_validator(cls), ref=node["ref"])
        inner = {key: self._copy(item, fail_fast) for key, item in node.items() if key in _INSIDE or not is_schema}
        copy = node if all(item is node[key] for key, item in inner.items()) else node | inner
        if not is_schema:
            return copy
        changed = self._changed(node, copy)
        return changed | {"fail_fast": True} if fail_fast and changed["type"] in _COLLECTIONS else changed

    def _changed(self, original: Core, node: Core) -> Any:
        kind = node["type"]
        if kind == "generator":
            return node | {"type": "list"}
        if kind == "enum" and not all(isinstance(member.value, str) for member in node["members"]):
            return _with_enum_lookup(node["members"], node)
        if kind == "literal" and (members := [each for each in node["expected"] if isinstance(each, Enum)]):
            return _with_enum_lookup(members, node)
        if kind == "tagged-union" and (members := [tag for tag in node["choices"] if isinstance(tag, Enum)]):
            spellings = {key: node["choices"][member] for member in members for key in (member.name, member.value)}
            return node | {"choices": spellings | node["choices"]}
        if id(original) in self._picked:
            return _with_member_picked(node, self._unions.classes(original))
        if kind == "union" and node is not original and node.get("mode") != "left_to_right":
            # In `Priority | int` a number is the int, as the enum goes by name.
            pairs = zip(node["choices"], choices_of(original), strict=True)
            ordered = sorted(pairs, key=lambda pair: pair[1]["type"] not in ("int", "float"))
            return node | {"choices": [choice for choice, _ in ordered]}
        if kind in _CLASSES and (tag := self.tags.get(node.get("cls"))) and _sees_extra_keys(node):  # type: ignore[arg-type]
            return _without_tag(tag.key, node)
        if kind == "dataclass-field":
            return _under_its_name(node["name"], node)
        if kind in ("model-fields", "typed-dict"):
            fields = {name: _under_its_name(name, field) for name, field in node["fields"].items()}
            return (
                node
                if all(field is node["fields"][name] for name, field in fields.items())
                else node | {"fields": fields}
            )
        return node

    def _bare(self, node: Core) -> Core:
        """The node behind references and the user's validators."""
        for _ in range(100):  # An alias may refer to itself.
            if node["type"] == "definition-ref":
                node = self._definitions[node["schema_ref"]]
            elif node["type"] in _WRAPPERS:
                node = node["schema"]
            else:
                break
        return node

    def _may_be_confused(self, union: Core) -> bool:
        kinds = [self._bare(choice)["type"] for choice in choices_of(union)]
        return sum(kind in (*_CLASSES, "enum", "literal", "list") for kind in kinds) > 1

    def _branches(self, union: Core) -> bool:
        scalars = ("str", "int", "float", "bool", "none")
        return sum(self._bare(choice)["type"] not in scalars for choice in choices_of(union)) > 1

    def _is_picked(self, union: Core) -> bool:
        return len(self._unions.classes(union)) > 1

    def _check(self, node: Core) -> None:
        """Refuse a type that has a schema, but that no JSON could ever fill."""
        if node["type"] == "dict" and self._bare(node.get("keys_schema", {"type": "any"}))["type"] in (
            *_CLASSES,
            *_COLLECTIONS,
            "named-tuple",
        ):
            raise Unusable("the keys of a JSON object are strings", "use a list of pairs in place of the dict")
        if node["type"] in ("set", "frozenset"):
            item = self._bare(node.get("items_schema", {"type": "any"}))
            if item["type"] in ("list", "dict", "set", "typed-dict") or not item.get("cls", object).__hash__:
                raise Unusable("the items of a set must be hashable", "use a list, or make the class frozen")
        if node["type"] in ("model-field", "dataclass-field", "typed-dict-field") or node is self._core:
            inner = self._bare(node if node is self._core else node["schema"])
            if inner["type"] == "is-subclass":
                raise Unusable("a class is not a JSON value", "ask for a Literal of names, and look the class up")

    def _check_untaggable(self, union: Core) -> None:
        """A NamedTuple or a RootModel has no keys, so nothing could tell two alike ones apart."""
        seen: dict[str, type] = {}
        for choice in choices_of(union):
            node = self._definitions[choice["schema_ref"]] if choice["type"] == "definition-ref" else choice
            if node["type"] == "named-tuple" or node.get("root_model"):
                parts = [field["schema"] for field in node["fields"]] if "fields" in node else [node["schema"]]
                form = repr([{key: value for key, value in part.items() if key != "metadata"} for part in parts])
                if (other := seen.setdefault(form, node["cls"])) is not node["cls"]:
                    names = f"`{other.__name__}` and `{node['cls'].__name__}`"
                    raise Unusable(f"{names} have the same JSON form", "make each a dataclass or a BaseModel")

    def _check_own_init(self, model: Core) -> None:
        """A class with its own `__init__` validates itself, with none of our changes."""
        for node in _walk(model["schema"], self._definitions):
            is_tagged = id(node) in self._picked and any(
                class_of(member) in self.tags for member in self._unions.classes(node).values()
            )
            if is_tagged or node["type"] == "generator":
                what = "a union of classes with the same fields" if is_tagged else "an Iterable"
                raise Unusable(
                    f"`{model['cls'].__name__}` has an `__init__` of its own, so {what} in it cannot be checked",
                    "give each class a Literal field that names it" if is_tagged else "use a list",
                )


def _check_shared_classes(nodes: list[Core]) -> None:
    """A TypedDict or a plain dataclass takes the aliases of each model that holds it, but has only one schema."""
    if not any(node["type"] in ("typed-dict", "dataclass") for node in nodes):
        return
    models = [getattr(node.get("cls"), "__pydantic_core_schema__", None) for node in nodes]
    seen: dict[str, list[Any]] = {}
    for node in (*nodes, *_walk(models)):
        if node["type"] in ("typed-dict", "dataclass") and "ref" in node and "cls" in node:
            fields = node["fields"].items() if node["type"] == "typed-dict" else _arguments(node)
            keys = [field.get("validation_alias", name) for name, field in fields]
            if seen.setdefault(node["ref"], keys) != keys:
                raise Unusable(
                    f"`{node['cls'].__name__}` is held by models that give its fields different aliases",
                    "make it a BaseModel, or give it a config of its own with pydantic's `with_config`",
                )


def _arguments(dataclass: Core) -> list[tuple[str, Core]]:
    inner = dataclass["schema"]
    while inner["type"] != "dataclass-args":  # The user's validators may wrap it.
        inner = inner["schema"]
    return [(field["name"], field) for field in inner["fields"]]


def _walk(core: Any, definitions: dict[str, Core] | None = None) -> Iterator[Core]:
    """Each node once. With `definitions`, references are followed."""
    pending, seen = [core], set()
    while pending:
        node = pending.pop()
        if isinstance(node, list | tuple):
            pending += node
        elif isinstance(node, dict) and id(node) not in seen:
            seen.add(id(node))
            if isinstance(node.get("type"), str):
                yield node
                pending += [item for key, item in node.items() if key in _INSIDE]
                if definitions and node["type"] == "definition-ref":
                    pending.append(definitions[node["schema_ref"]])
            else:
                pending += node.values()


def _with_enum_lookup(members: list[Enum], node: Core) -> Any:
    """An enum or a Literal that takes its members as the schema spells them, and lists them so in its error."""
    numbered = [cls for cls in dict.fromkeys(map(type, members)) if is_numbered(cls)]
    by_json = {to_json(to_jsonable_python(member.value)): member for member in members}

    def find(given: Any) -> Any:
        for cls in numbered:
            if isinstance(member := member_named(cls, given), Enum):
                return member
        return by_json.get(to_json(given, serialize_unknown=True), given)

    spellings = [each.name if isinstance(each, Flag) else spelt(each) for each in node.get("expected", members)]
    listed = ", ".join(dict.fromkeys(to_json(each, serialize_unknown=True).decode() for each in spellings))
    inner = {key: value for key, value in node.items() if key != "ref"}
    worded = core_schema.custom_error_schema(inner, "option", custom_error_message=f"Input should be one of {listed}")
    return core_schema.no_info_before_validator_function(find, worded, ref=node.get("ref"))


def _with_member_picked(union: Core, members: dict[int, SchemaPosition]) -> Any:
    choices = choices_of(union)
    labels: dict[SchemaPosition, str] = {}
    for member in members.values():
        name = class_of(member).__name__
        labels[member] = f"{name}{len(labels)}" if name in labels.values() else name

    def label_of(value: Any) -> str | None:
        if not isinstance(value, dict):
            return _NOT_AN_OBJECT
        picked = pick(list(labels), value)
        return labels[picked[0]] if len(picked) == 1 else None

    kinds = "; ".join(f"{label} has {_keys_of(member)}" for member, label in labels.items())
    by_label = {labels[member]: choices[at] for at, member in members.items()}
    classes = core_schema.tagged_union_schema(
        by_label | {_NOT_AN_OBJECT: core_schema.union_schema(list(by_label.values()))},
        label_of,
        custom_error_type="union_member",
        custom_error_message=f"Input should be exactly one kind of object, with all its keys and no others: {kinds}",
    )
    others = [choice for at, choice in enumerate(union["choices"]) if at not in members]
    before = min(members)
    return union | {"choices": [*others[:before], (classes, "object"), *others[before:]]}


def _keys_of(member: SchemaPosition) -> str:
    fields = member.choices[0]["properties"].items()
    return ", ".join(f"{key}={node['const']}" if "const" in node else key for key, node in fields) or "no keys"


def _extra_keys(node: Core) -> Any:
    return node.get("extra_behavior") or node.get("config", {}).get("extra_fields_behavior")


def _sees_extra_keys(node: Core) -> bool:
    return _extra_keys(node) in ("allow", "forbid") or bool(node.get("custom_init"))


def _without_tag(key: str, node: Core) -> Any:
    """A class that would refuse or keep the tag gets the object without it."""

    def untagged(value: Any) -> Any:
        return {name: item for name, item in value.items() if name != key} if isinstance(value, dict) else value

    inner: Any = {name: value for name, value in node.items() if name != "ref"}
    if node.get("config", {}).get("strict"):  # It takes a date as a string only from JSON.
        return core_schema.no_info_before_validator_function(
            lambda value: to_json(untagged(value)), core_schema.json_schema(inner), ref=node.get("ref")
        )
    return core_schema.no_info_before_validator_function(untagged, inner, ref=node.get("ref"))


def _under_its_name(name: str, field: Core) -> Core:
    """The schema lists a field by its name if its only aliases are paths."""
    paths = alias_paths(field)
    return field | {"validation_alias": [*paths, [name]]} if paths and min(map(len, paths)) > 1 else field


def _is_sqlmodel(cls: Any) -> bool:
    return hasattr(cls, "__sqlmodel_relationships__")


def _sqlmodel_validator(cls: Any) -> Callable[[Any, Any], Any]:
    """Its `__init__` validates nothing for a table, and drops the context otherwise."""
    return lambda value, info: cls.model_validate(value, context=info.context)
