"""JSON text that loses no digit, and that always encodes as UTF-8."""

import json
from decimal import Decimal
from typing import Any, NoReturn


def _number(text: str) -> float | Decimal:
    number = float(text)
    return number if repr(number) == text or Decimal(repr(number)) == Decimal(text) else Decimal(text)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


decoder = json.JSONDecoder(parse_float=_number, parse_constant=_refuse)
_compact = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), check_circular=False).encode


def loads(text: str) -> Any:
    """Parse JSON, or raise ValueError. A number that a float would round becomes a Decimal."""
    try:
        text = text.strip(" \t\r\n")
        data, end = decoder.raw_decode(text)  # A third faster than `decode`, and each event of a stream comes here.
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
        return data
    except (RecursionError, ArithmeticError):
        raise ValueError("the JSON nests too deeply or holds too large a number") from None


def nests_deeper(data: Any, text: str, levels: int) -> bool:
    """Whether `data`, which `text` parsed to, nests more than this many levels deep."""
    if len(text) <= 2 * levels or text.count("[") + text.count("{") <= levels:
        return False
    level = [[data]]
    for _ in range(levels + 1):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inside for item in items if type(item) in (dict, list)]
        if not level:
            return False
    return True


def dumps(data: Any) -> str:
    """Write plain data compactly, with non-ASCII kept. A Decimal is written as a number."""
    try:
        return encodable(_compact(data))
    except TypeError:
        if isinstance(data, Decimal):
            return str(data)
        if isinstance(data, dict):
            return "{" + ",".join(f"{dumps(str(key))}:{dumps(item)}" for key, item in data.items()) + "}"
        if isinstance(data, list | tuple):
            return "[" + ",".join(map(dumps, data)) + "]"
        raise


def encodable(text: str) -> str:
    """Write each lone surrogate as its `\\uXXXX` escape."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode("utf-8")
