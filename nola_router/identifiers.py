"""Telling an identifier that a model was given from one that it made up.

A made-up order number fits its schema as well as a real one, and acts on somebody's order. Dates and amounts are not
identifiers, since a model may work them out.
"""

import re
import unicodedata
from collections.abc import Iterable

from nola_core.ranking import words

_ENDINGS = frozenset({"id", "identifier", "uuid", "guid", "sku", "isbn", "iban", "email", "username"})
# These endings also name counts and standard codes (`page_number`, `country_code`), so the word before them decides.
_VAGUE_ENDINGS = frozenset({"number", "no", "num", "code", "ref", "reference", "key", "address"})
_THINGS = """account booking card case confirmation coupon customer discount email employee invoice issue item order
part phone policy product promo reference reservation serial ticket tracking transaction voucher"""
_NUMBERED_THINGS = frozenset(_THINGS.split())
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBER_WORDS = {str(number): word for number, word in enumerate(_NUMBERS.split())}

_CODE = re.compile(r"(?=.*\d)[\w-]+")
_RUN = re.compile(r"[0-9]+|[^\W\d_]+")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d(t\d\d:\d\d(:\d\d)?)?|\b\d\d?/\d\d?/\d{2,4}\b|\b\d\d?:\d\d(:\d\d)?\b")
_START, _END = r"(?<![a-z0-9])(?<!\d\.)", r"(?![a-z0-9]|\.\d)"
_SEPARATOR = r"(?:[^\w|]{0,3}|_| at | dot )"
_LONGEST_RESPELLED = 200


def is_identifier(name: str, value: object) -> bool:
    """Whether a parameter of this name points at a record, as `id`, `orderId`, `skus` and `invoice_number` do."""
    if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
        return False
    *_, before, last = ["", "", *words(re.sub(r"(?<=ID)s$|_?\d+$", "", name))]
    endings = {last, last.removesuffix("s")}
    if last == "code" and not before:  # A coupon's code, but not a program or a language.
        return bool(_CODE.fullmatch(str(value)))
    return bool(endings & _ENDINGS or (endings & _VAGUE_ENDINGS and before in _NUMBERED_THINGS))


def is_given(value: str | float, name: str, schema_text: str, sources: Iterable[str]) -> bool:
    """Whether one of the sources holds this identifier, whatever its letter case, separators and leading zeros."""
    text = _folded(str(int(value) if isinstance(value, float) and value.is_integer() else value))
    runs = _RUN.findall(text)
    if not runs or len(text) > _LONGEST_RESPELLED:
        return any(text in _folded(source) for source in sources)
    spellings = [_START + re.escape(text) + _END, _START + _SEPARATOR.join(map(_spelled, runs)) + _END]
    *prefix, number = runs
    is_number = number.isdigit() and not prefix
    label = rf"(?:#|\b(?:{'|'.join(map(re.escape, [*words(name), 'number', 'no']))})s?\b[ .:#]{{0,3}})"
    if is_number:
        spellings.append(rf"{_START}[a-z]+{_spelled(number)}{_END}")  # 1003 from "ORD1003"
        if number in _NUMBER_WORDS:
            spellings.append(rf"{label}{_NUMBER_WORDS[number]}\b")
    elif number.isdigit() and len(prefix) == 1 and prefix[0].isalpha() and prefix[0] in _folded(name + schema_text):
        # "ORD-1003" from "order 1003". A short number with no label is more likely a quantity.
        alone = rf"(?<![\w$-]){_START}" if len(number.lstrip("0")) > 2 else label
        spellings.append(alone + _spelled(number) + _END)
    pattern = re.compile("|".join(spellings))
    texts = map(_folded, sources)
    # Dates are taken out, so that 2026-03-10 does not pass for order 10.
    return any(pattern.search(_DATE_OR_TIME.sub("|", source) if is_number else source) for source in texts)


def _spelled(run: str) -> str:
    """The pattern of a run of letters or digits. People write long numbers in groups."""
    if not run.isdigit():
        return re.escape(run)
    digits = run.lstrip("0") or "0"
    return "0*" + (r"[ ,()-]{0,2}" if len(digits) > 6 else "[ ,-]?" if len(digits) > 3 else "").join(digits)


def _folded(text: str) -> str:
    """In lower case, with the digits of every script as 0 to 9."""
    if text.isascii():
        return text.lower()
    return re.sub(r"\d", lambda digit: str(int(digit[0])), unicodedata.normalize("NFKC", text).casefold())
