"""The part of JSON Schema that each vendor takes. `rewrite.py` knows no vendor: it follows these tables."""

from collections.abc import Mapping
from typing import NamedTuple


class Cost(NamedTuple):
    """What a schema uses up of a vendor's limits."""

    depth: int = 0
    properties: int = 0
    enum_values: int = 0
    optional: int = 0
    unions: int = 0


MANY = 10**9


class Dialect(NamedTuple):
    name: str
    constraints: frozenset[str] | None = None
    """The keywords that it keeps, None for all. Any other becomes words in the description, or is left out."""
    ceilings: Mapping[str, int] = {}
    """The highest value that a kept keyword may have."""
    formats: frozenset[str] | None = None
    bad_pattern: str = ""
    """Matches the patterns that it refuses."""
    object_root: bool = True
    closed: bool = False
    """Every object lists its keys and every value has a type, so it cannot express a dict or Any."""
    all_required: bool = False
    """A field that may be left out is sent as one that may be null."""
    tuples: bool = True
    recursion: str = "keep"
    """What becomes of a recursive schema: "keep", "refuse", or "cut", where the description says that it repeats."""
    const: bool = True
    enum_types: tuple[type, ...] | None = None
    """What an enum may list. Other enums go into the description."""
    bad_in_enum: str = ""
    """The characters that it refuses in an enum's value."""
    large_enum: tuple[int, int] = (MANY, MANY)
    """An enum with more values than the first number may have only the second number of characters in all."""
    refs: bool = True
    """It takes `$ref`. If not, each definition is written out wherever it is used."""
    dicts: bool = True
    """It takes `additionalProperties`. If not, the description gives the type of a dict's values."""
    limits: Cost = Cost(MANY, MANY, MANY, MANY, MANY)


_SCALARS = (str, int, float, bool, type(None))
_FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_BOUNDS = frozenset({"minimum", "maximum", "minItems", "maxItems"})
_TIGHT_BOUNDS = _BOUNDS | {"exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"}
_LOOKAROUND_OR_BACKREFERENCE = r"\(\?<?[=!]|\\[1-9]|\(\?P="

OPEN = Dialect("open", bad_pattern=_LOOKAROUND_OR_BACKREFERENCE)
"""A vendor's looser mode, in which a schema guides the model and is not enforced."""

OPENAI = Dialect(
    "openai",
    constraints=_TIGHT_BOUNDS | {"multipleOf", "pattern", "format"},
    formats=_FORMATS,
    bad_pattern=_LOOKAROUND_OR_BACKREFERENCE,
    closed=True,
    all_required=True,
    tuples=False,
    enum_types=_SCALARS,
    bad_in_enum='\n\r\t"',
    large_enum=(250, 15_000),
    limits=Cost(10, 5000, 1000, MANY, MANY),
)

ANTHROPIC = Dialect(
    "anthropic",
    constraints=frozenset({"default", "pattern", "format", "minItems"}),
    ceilings={"minItems": 1},
    formats=_FORMATS | {"uri"},
    bad_pattern=_LOOKAROUND_OR_BACKREFERENCE + r"|\\[bB]",
    closed=True,
    tuples=False,
    recursion="refuse",
    enum_types=_SCALARS,
    limits=Cost(MANY, MANY, MANY, 24, 16),
)

GEMINI = Dialect(
    "gemini",
    constraints=_BOUNDS | {"format"},
    object_root=False,
    recursion="refuse",
    const=False,
    enum_types=(str, int, float),
    limits=Cost(MANY, 1000, 1000, MANY, MANY),
)
GEMINI_OPEN = GEMINI._replace(name="gemini-open", recursion="cut", limits=OPEN.limits)

# A local server compiles every schema to a grammar, and fails on many patterns and on long repeats.
_REPEATS = dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), 500)
PORTABLE = OPENAI._replace(name="portable", constraints=_TIGHT_BOUNDS | {"format"}, ceilings=_REPEATS)
PORTABLE_OPEN = Dialect("portable-open", _TIGHT_BOUNDS | {"format", "default"}, ceilings=_REPEATS, formats=_FORMATS)

# Ollama reads a tool's parameters into a structure of its own, and drops every keyword that has no place in it.
OLLAMA_TOOLS = Dialect(
    "ollama",
    constraints=frozenset(),
    tuples=False,
    recursion="cut",
    const=False,
    refs=False,
    dicts=False,
    limits=Cost(MANY, 5000, MANY, MANY, MANY),
)
