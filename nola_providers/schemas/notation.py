"""A JSON Schema as the system turn shows it: close to TypeScript, which small models read well, and far shorter."""

from typing import Any

from nola_core import jsontext
from nola_core.schema import references
from nola_core.schema.memo import derived
from nola_providers.schemas import nodes
from nola_providers.schemas.nodes import WRAPPER, Json


def instruction(schema: Json, *, wrapped: bool, after_tools: bool) -> str:
    def make() -> str:
        writer = _Notation(schema)
        shape = writer.type(schema)
        lead = "Call tools as needed. Then answer" if after_tools else "Answer"
        lines = [f"{lead} in JSON of this type:", f'{{"{WRAPPER}":{shape}}}' if wrapped else shape]
        lines += [f"{name} = {writer.type(references.target(schema, ref))}" for ref, name in writer.shared.items()]
        return "\n".join(lines)

    return derived(schema, ("notation", wrapped, after_tools), make)


class _Notation:
    def __init__(self, root: Json) -> None:
        self.root = root
        self.shared = nodes.shared_refs(root)

    def type(self, node: Any) -> str:
        if not isinstance(node, dict):
            return "any"
        skipped = ("minItems", "maxItems") if references.tuple_items(node) else ()
        notes = [nodes.in_words(self.root, key, value) for key, value in node.items() if key not in skipped]
        comment = "; ".join(filter(None, [node.get("description"), *notes]))
        return self.shape(node) + (f"/*{comment}*/" if comment else "")

    def shape(self, node: Json) -> str:
        if ref := node.get("$ref"):
            return self.shared.get(ref) or self.type(references.target(self.root, ref))
        if (values := references.options(node)) is not None:
            return "|".join(map(jsontext.dumps, values))
        if "properties" not in node and (members := references.alternatives(node) or node.get("allOf")):
            return ("&" if "allOf" in node else "|").join(map(self.type, members))
        shapes = {"object": self.fields, "array": self.items}
        return "|".join(shapes[kind](node) if kind in shapes else kind for kind in references.types(node)) or "any"

    def fields(self, node: Json) -> str:
        required = set(node.get("required", ()))
        fields = [
            f"{jsontext.dumps(name)}{'' if name in required else '?'}:{self.type(field)}"
            for name, field in node.get("properties", {}).items()
        ]
        fields += [f"[key matching {key}]:{self.type(each)}" for key, each in node.get("patternProperties", {}).items()]
        if rest := node.get("additionalProperties"):
            fields.append(f"[key]:{self.type(rest)}")
        return "{" + ",".join(fields) + "}"

    def items(self, node: Json) -> str:
        if places := references.tuple_items(node):
            return "[" + ",".join(map(self.type, places)) + "]"
        return f"[{self.type(node.get('items'))},...]"
