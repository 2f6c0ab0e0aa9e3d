"""Check a call's arguments against a JSON Schema that someone else wrote."""

import inspect
from collections.abc import Callable
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from nola_core.errors import NolaError
from nola_core.schema.normalize import SchemaPosition
from nola_core.schema.problems import invalid


def checker(name: str, schema: dict[str, Any], execute: Callable[..., Any]) -> Callable[[str], dict[str, Any]]:
    """A function from JSON text to valid arguments, which raises Invalid."""

    def unusable(why: str) -> NolaError:
        return NolaError(
            "NOLA2002",
            f"the parameters of the tool `{name}` are not a usable JSON Schema: {why}",
            hint="correct the schema; what a $ref points to must be in it, as nothing is fetched",
        )

    if "properties" in schema and not _takes_any_keyword(execute):
        schema = {"unevaluatedProperties": False, **schema}
    draft = validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema)
    except SchemaError as error:
        raise unusable(error.message) from None
    # An empty registry, since the default one fetches any URL that a $ref names.
    validator = draft(schema, registry=Registry(), format_checker=draft.FORMAT_CHECKER)
    place = SchemaPosition(schema, [schema])

    def check(text: str) -> dict[str, Any]:
        arguments: dict[str, Any] = place.read(text)
        try:
            errors = [(error.absolute_path, error.message) for error in validator.iter_errors(arguments)]
        except Unresolvable as error:
            raise unusable(f"nothing is at {error.ref}") from None
        except RecursionError:
            raise invalid([((), "the arguments nest too deeply")]) from None
        except OverflowError:
            raise invalid([((), "the arguments hold too large a number")]) from None
        if errors:
            raise invalid(errors)
        return arguments

    return check


def _takes_any_keyword(function: Callable[..., Any]) -> bool:
    try:
        return any(each.kind is each.VAR_KEYWORD for each in inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return True
