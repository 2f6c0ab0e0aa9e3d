"""Check a call's arguments against a JSON Schema that someone else wrote.

The jsonschema library does the work. The keywords below replace those of its own that are wrong for real schemas, or
whose time is not linear.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from datetime import datetime, time, timedelta
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from pydantic import TypeAdapter
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable

from nola_core.errors import NolaError
from nola_core.schema.annotations import signature_of
from nola_core.schema.normalize import decode, normalize
from nola_core.schema.positions import SchemaPosition
from nola_core.schema.problems import MAX_PROBLEMS, invalid

_verdicts: ContextVar[dict[tuple[int, int], bool]] = ContextVar("nola_verdicts")
Errors = Iterator[ValidationError]


def checker(name: str, schema: dict[str, Any], execute: Callable[..., Any]) -> Callable[[str], dict[str, Any]]:
    """A function from JSON text to valid arguments, which raises Invalid."""

    def unusable(why: str) -> NolaError:
        return NolaError(
            "NOLA2002",
            f"the parameters of the tool `{name}` are not a usable JSON Schema: {why}",
            hint="correct the schema; what a $ref points to must be in it, as nothing is fetched",
        )

    draft: Any = validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise unusable(error.message) from None
    # With `$schema` in it, a reference to the root would go back to the library's own keywords.
    schema = {key: value for key, value in schema.items() if key != "$schema"}
    if "properties" in schema and "additionalProperties" not in schema:
        schema = {"unevaluatedProperties": _takes_any_keyword(execute), **schema}
    # An empty registry, since the default one fetches any URL that a $ref names.
    validator = _extended(draft)(schema, registry=Registry(), format_checker=_formats)
    place = SchemaPosition(schema, [schema])

    def check(text: str) -> dict[str, Any]:
        arguments: dict[str, Any] = normalize(decode(text), place, closed=True, limit_unions=False)
        token = _verdicts.set({})
        try:
            found = zip(range(MAX_PROBLEMS), validator.iter_errors(arguments), strict=False)
            errors = [(error.absolute_path, error.message) for _, error in found]
        except Unresolvable as error:
            raise unusable(f"nothing is at {error.ref}") from None
        except re.error as error:
            raise unusable(f"a pattern for its keys cannot be read: {error}") from None
        except RecursionError:
            raise invalid([((), "the arguments nest too deeply")]) from None
        except OverflowError:
            raise invalid([((), "the arguments hold too large a number")]) from None
        finally:
            _verdicts.reset(token)
        if errors:
            raise invalid(errors)
        return arguments

    return check


def _takes_any_keyword(function: Callable[..., Any]) -> bool:
    try:
        return any(each.kind is each.VAR_KEYWORD for each in signature_of(function).parameters.values())
    except (TypeError, ValueError):
        return True


@cache
def _extended(draft: Any) -> Any:
    keywords = {"anyOf": _any_of, "oneOf": _one_of, "multipleOf": _multiple_of, "pattern": _pattern}
    return extend(draft, keywords | {"uniqueItems": _unique_items})  # type: ignore[no-untyped-call]


def _fits(validator: Any, value: Any, member: Any) -> bool:
    """Each value is checked against each member once, or a recursive union would take exponential time."""
    verdicts, key = _verdicts.get(), (id(value), id(member))
    if key not in verdicts:
        verdicts[key] = next(validator.descend(value, member), None) is None
    return verdicts[key]


def _any_of(validator: Any, members: list[Any], value: Any, schema: Any) -> Errors:
    if not any(_fits(validator, value, member) for member in members):
        yield ValidationError("this fits none of the forms that the schema allows")


def _one_of(validator: Any, members: list[Any], value: Any, schema: Any) -> Errors:
    if (count := sum(_fits(validator, value, member) for member in members)) != 1:
        yield ValidationError(f"this fits {count or 'none'} of the forms that the schema allows, and must fit one")


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Errors:
    """In decimal, where 19.99 is a multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value} is not a multiple of {step}")


def _unique_items(validator: Any, unique: bool, value: Any, schema: Any) -> Errors:
    if unique and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError("the items must all differ")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    return tuple(map(_hashable, value)) if isinstance(value, list) else (isinstance(value, bool), value)


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Errors:
    if isinstance(value, str) and not _matcher(pattern)(value):
        yield ValidationError(f"{value[:200]!r} does not match {pattern!r}")


@lru_cache(maxsize=256)
def _matcher(pattern: str) -> Callable[[str], Any]:
    """Schemas use JavaScript's patterns. Pydantic's engine knows `\\p{L}`, and Python's knows lookaheads."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except PatternError:
        try:
            return re.compile(pattern).search
        except re.error:
            return lambda _: True  # No call could ever run otherwise. The model still reads the pattern.


_formats = FormatChecker(["date", "email", "ipv4", "ipv6", "uuid"])


def _add_format(name: str, check: Callable[[str], Any]) -> None:
    _formats.checks(name, ValueError)(lambda value: not isinstance(value, str) or check(value) is not None)


_add_format("date-time", lambda text: re.match(r"[-\d]{10}[Tt ]\d\d:", text) and datetime.fromisoformat(text.upper()))
_add_format("time", lambda text: re.match(r"\d\d:", text) and time.fromisoformat(text.upper()))
_add_format("duration", lambda text: re.match("-?P", text) and TypeAdapter(timedelta).validate_python(text))
_add_format("uri", re.compile(r"[A-Za-z][A-Za-z\d+.-]*:\S*").fullmatch)
_add_format("hostname", re.compile(r"[\w-]+(\.[\w-]+)*\.?").fullmatch)
