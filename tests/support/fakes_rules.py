"""What the vendors refuse in a schema, written from their documentation and not from our own tables."""

import copy
import re

import jsonschema


class Refused(Exception):
    """The vendor would answer 400."""


def require(condition, message):
    if not condition:
        raise Refused(message)


def walk(schema):
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword in ("properties", "$defs"):
        for child in schema.get(keyword, {}).values():
            yield from walk(child)
    for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
        for child in schema.get(keyword, ()):
            yield from walk(child)
    for keyword in ("items", "additionalProperties"):
        yield from walk(schema.get(keyword))


def is_recursive(schema):
    def reaches(node, path):
        refs = [each["$ref"].rpartition("/")[2] for each in walk(node) if "$ref" in each]
        return any(name in path or reaches(schema["$defs"][name], {*path, name}) for name in refs)

    return reaches({key: value for key, value in schema.items() if key != "$defs"}, set())


_SHAPE = {"type", "description", "properties", "required", "additionalProperties", "items", "anyOf", "enum"}
_SHAPE |= {"$ref", "$defs"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}


def _subset(schema, keywords):
    for node in walk(schema):
        require(not (unknown := node.keys() - _SHAPE - keywords), f"unsupported keywords: {sorted(unknown)}")
        require("$ref" not in node or len(node) == 1, "$ref cannot have keywords beside it")
        if "$ref" in node:
            require(node["$ref"].removeprefix("#/$defs/") in schema.get("$defs", ()), "dangling $ref")


def _closed(schema, formats):
    require(schema.get("type") == "object" and "anyOf" not in schema, "the root must be an object")
    for node in walk(schema):
        require(node.keys() & {"type", "anyOf", "$ref"}, "every schema must have a type")
        require("type" not in node or "anyOf" not in node, "anyOf cannot have a type beside it")
        require(node.get("format", "date") in formats, "unsupported format")
        require(not re.search(r"\(\?<?[=!]", node.get("pattern", "")), "lookaround is not supported")
        require("array" not in node.get("type", "") or "items" in node, "an array must have items")
        if "object" in node.get("type", ""):
            require(node.get("additionalProperties") is False, "additionalProperties must be false")


def openai_strict(schema):
    bounds = {"exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
    _subset(schema, _BOUNDS | bounds | {"const", "pattern", "format"})
    _closed(schema, _FORMATS)
    for node in walk(schema):
        if "object" in node.get("type", ""):
            require(sorted(node.get("required", ["?"])) == sorted(node["properties"]), "every field must be required")
    require(sum(len(node.get("enum", ())) for node in walk(schema)) <= 1000, "too many enum values")
    for node in walk(schema):
        texts = [value for value in [*node.get("enum", ()), node.get("const")] if isinstance(value, str)]
        require(len(texts) <= 250 or len("".join(texts)) <= 15_000, "too many characters across enum values")
        require(not re.search('["\n]', "".join(texts)), "not allowed in string literals for structured outputs")
    require(_depth(schema) <= 10, "nested too deeply")


def _depth(node):
    inner = [*node.get("properties", {}).values(), *node.get("anyOf", ()), *filter(None, [node.get("items")])]
    return ("properties" in node) + max(map(_depth, inner), default=0)


def anthropic_strict(*schemas):
    """All the strict schemas of one request."""
    for schema in schemas:
        _subset(schema, {"const", "default", "pattern", "format", "minItems", "allOf"})
        _closed(schema, _FORMATS | {"uri"})
        require(not is_recursive(schema), "recursive schemas are not supported")
    nodes = [node for schema in schemas for node in walk(schema)]
    require(all(node.get("minItems", 0) <= 1 for node in nodes), "minItems must be 0 or 1")
    require(not any(r"\b" in node.get("pattern", "") for node in nodes), "word boundaries are not supported")
    optional = sum(len(node.get("properties", {}).keys() - set(node.get("required", ()))) for node in nodes)
    require(optional <= 24, "too many optional fields")
    require(sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes) <= 16, "too many unions")


def gemini_subset(schema):
    _subset(schema, _BOUNDS | {"oneOf", "prefixItems", "format"})
    require(not is_recursive(schema), "recursion is not supported here")
    values = [value for node in walk(schema) for value in node.get("enum", ())]
    require(all(type(value) in (str, int, float) for value in values), "an enum lists strings or numbers")


def grammar(schema):
    """A local server, which compiles the schema."""
    for node in walk(schema):
        require(re.fullmatch(r"\^[^\\(]*\$", node.get("pattern", "^$")), "cannot convert the pattern")
        require(node.get("maxLength", 0) < 2000, "too many repetitions")


def ollama_tool(schema):
    """Ollama refuses nothing here. It drops these keywords, so that the model never sees them."""
    kept = {"type", "description", "properties", "required", "items", "anyOf", "enum"}
    require("description" not in schema, "the description of the parameters would be dropped")
    for node in walk(schema):
        require(not (dropped := node.keys() - kept), f"would be dropped: {sorted(dropped)}")


def conform(value, schema):
    """A valid value of the user's type, as a model that is held to `schema` would have to write it."""
    validator = jsonschema.Draft202012Validator(schema)

    def filled(value, node):
        if not isinstance(node, dict):
            return value
        if "$ref" in node:
            return filled(value, schema["$defs"][node["$ref"].rpartition("/")[2]])
        if "anyOf" in node:
            tries = ((filled(value, member), member) for member in node["anyOf"])
            return next((each for each, member in tries if validator.evolve(schema=member).is_valid(each)), value)
        if isinstance(value, list):
            return [filled(item, node.get("items")) for item in value]
        if isinstance(value, dict) and "properties" in node:
            given = {name: filled(item, node["properties"].get(name)) for name, item in value.items()}
            missing = node.get("required", ()) if node.get("additionalProperties") is False else ()
            return given | {name: None for name in missing if name not in given}
        return value

    for candidate in (filled(copy.deepcopy(value), schema), filled({"value": value}, schema)):
        if validator.is_valid(candidate):
            return candidate
    raise AssertionError(f"the schema that was sent does not allow the valid value {value!r}: {schema}")
