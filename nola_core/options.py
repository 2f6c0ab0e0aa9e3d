"""Checking the options that a program passes to Nola."""

from nola_core.errors import Misuse


class BadOption(Misuse, ValueError):
    """An argument that is out of range."""


def require(holds: bool, option: str, wanted: str, code: str = "NOLA3035") -> None:
    """Refuse an option unless `holds`. The options of a model are a part of the config, and pass NOLA3003."""
    if not holds:
        raise BadOption(code, f"the value given to `{option}` is not valid", hint=f"it takes {wanted}")


def is_count(value: object, least: int) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= least


def is_number(value: object, least: float = 0) -> bool:
    """Whether this is a finite number, `least` or more."""
    return isinstance(value, int | float) and not isinstance(value, bool) and least <= value < float("inf")


def is_duration(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value > 0
