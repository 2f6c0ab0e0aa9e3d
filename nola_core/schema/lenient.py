"""JSON as models write it when they are careless, where that has one meaning.

The grammar is JSON5's: comments, trailing commas, single quotes and bare keys. To it we add Python's `True`, `False`,
`None` and `#`, curly quotes, and a raw line break in a string. Nothing is ever completed, and no comma or quote is
supplied.
"""

import re
from decimal import Decimal
from typing import Any

from nola_core import jsontext
from nola_core.schema.normalize import decode
from nola_core.schema.problems import NotJSON

MAX_LENGTH = 50_000  # The library reads some 60,000 characters a second.
STRING_OR_COMMENT = r"""
    "(?:[^"\\]++|\\.)*+"?
    | (?<![\w'])'(?:[^'\\]++|\\.)*+'?
    | (?<!:)(?://|\#(?!\d))[^\n]*+
    | /\*.*?(?:\*/|\Z)
"""
_TOKEN = re.compile(STRING_OR_COMMENT + r'| “[^“”"]*+” | \b(?:True|False|None)\b(?!\s*+:)', re.VERBOSE | re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_WORDS = {"True": "true", "False": "false", "None": "null"}
_LEFT_OUT = re.compile(r"\.\.\.|…|\b(?:etc|omitted|truncated|and so on|remaining|rest of)\b")


def read(text: str) -> Any:
    """Plain data, as from `decode`. Raises NotJSON, with what strict JSON has against the text."""
    try:
        return decode(text)
    except NotJSON as strict:
        if len(text) > MAX_LENGTH:
            raise
        import json5

        try:
            return json5.loads(
                _TOKEN.sub(_as_json5, text),
                strict=False,
                allow_duplicate_keys=False,
                parse_float=Decimal,
                parse_int=_whole_number,
                parse_constant=jsontext.decoder.parse_constant,
            )
        except (ValueError, RecursionError, ArithmeticError):
            raise strict from None


def _whole_number(digits: str, base: int = 10) -> int:
    """In base 10 only: Python would read a hexadecimal number that is too long to write again."""
    return int(digits)


def _as_json5(token: re.Match[str]) -> str:
    text = token[0]
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "/#":
        if _LEFT_OUT.search(text):
            raise ValueError("the comment stands for items that were left out")
        return "//" + text if text[0] == "#" else text
    if not set(_ESCAPE.findall(text)) <= set("\"'\\/bfnrtu"):
        raise ValueError("JSON5 would drop the backslash of a path or a formula")
    return f'"{text[1:-1]}"' if text[0] == "“" else text
