"""From a call's messages to the parts of an ask: words, and named values.

Every field is formatted by Python as it was before, so the model reads the same characters.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from nola_cli.migrate.source import CannotConvert, Source, evaluate, last_name
from nola_core.redaction import secret_name

_SYSTEM_ROLES = ("system", "developer")
_ENDS_IN_A_WORD, _STARTS_IN_A_WORD = re.compile(r"[\w/@#$€£=+-]\Z|\w\.\Z"), re.compile(r"[\w/@%+-]|\.\w")


class Code(NamedTuple):
    """An expression that gives a `str`. One that may become a named value has that name."""

    code: str
    name: str = ""


Words = list[str | Code]
Part = Words | Code
"""A `Code` on its own is a named value."""


class Message(NamedTuple):
    is_system: bool
    content: cst.BaseExpression


def read_messages(source: Source, given: dict[str, cst.BaseExpression]) -> list[Message]:
    """Takes the arguments that hold messages out of `given`."""
    found = [Message(True, given.pop(name)) for name in ("system", "instructions") if name in given]
    name = "input" if "input" in given else "messages"
    listed = given.pop(name, None)
    if listed and name == "input" and source.is_text(listed):
        return [*found, Message(False, listed)]
    if not isinstance(listed, cst.List) or not listed.elements:
        raise CannotConvert("its messages are built elsewhere")
    for element in listed.elements:
        if not isinstance(element, cst.Element) or not isinstance(element.value, cst.Dict):
            raise CannotConvert("one of its messages is built elsewhere")
        items = element.value.elements
        fields = {str(source.literal(getattr(item, "key", None))): item.value for item in items}
        if fields.keys() != {"role", "content"}:
            raise CannotConvert("a message has other keys than `role` and `content`")
        if (role := source.literal(fields["role"])) not in ("user", *_SYSTEM_ROLES):
            raise CannotConvert("it has turns other than the system's and the user's: use examples or a conversation")
        found.append(Message(role != "user", fields["content"]))
    return found


def parts_of(source: Source, messages: list[Message]) -> list[Part]:
    """The messages in order, with a blank line between them."""
    parts: list[Part] = []
    has_system = any(message.is_system for message in messages)
    for message in messages:
        pieces = _merged(list(_pieces(source, message.content)))
        has_words = any(isinstance(piece, str) and piece.strip() for piece in pieces)
        # The fields of a user's message are data, unless they are all that the call says.
        has_data = not message.is_system and (has_words or has_system)
        words: Words = [*parts.pop(), "\n\n"] if parts else []
        for index, piece in enumerate(pieces):
            if isinstance(piece, Code) and piece.name and has_data and _stands_alone(pieces, index):
                if secret_name(piece.name.rpartition(".")[2]):
                    raise CannotConvert(f"Nola would mask `{piece.name}` as a secret")
                parts += _merged(words), piece
                words = []
            else:
                words.append(piece)
        parts.append(_merged(words))
    for index, part in enumerate(parts):  # A value stands on lines of its own, so the spaces beside it go.
        if isinstance(part, list) and part:
            if index and isinstance(part[0], str):
                part[0] = part[0].lstrip()
            if index + 1 < len(parts) and isinstance(part[-1], str):
                part[-1] = part[-1].rstrip()
    parts = [part if isinstance(part, Code) else _merged(part) for part in parts if any(part)]
    if not parts:
        raise CannotConvert("its messages are empty")
    return parts


def _stands_alone(pieces: Words, index: int) -> bool:
    """False for a field that is a part of a word, as in `{n}th` or `/users/{id}`."""
    before, after = ["", *pieces][index], [*pieces, ""][index + 1]
    if isinstance(before, Code) or isinstance(after, Code):
        return False
    return not _ENDS_IN_A_WORD.search(before[-2:]) and not _STARTS_IN_A_WORD.match(after)


def _pieces(source: Source, node: cst.BaseExpression) -> Iterator[str | Code]:
    if not source.is_text(node):
        if isinstance(source.followed(node), cst.List):
            raise CannotConvert("a message is a list of parts: pass images and files as Image and File values")
        name = f"`{source.code(node)}`" if last_name(node) else "a message's content"
        raise CannotConvert(f"{name} may not be text; if it is, give it as a variable annotated `str`")
    if isinstance(node, cst.SimpleString):
        yield evaluate(node.value)
    elif isinstance(node, cst.ConcatenatedString):
        yield from _pieces(source, node.left)
        yield from _pieces(source, node.right)
    elif isinstance(node, cst.FormattedString):
        for part in node.parts:
            if isinstance(part, cst.FormattedStringText):
                # The space keeps a last quote or backslash from touching the closing quote.
                literal = f"{node.prefix.replace('f', '')}{node.quote}{part.value} {node.quote}"
                yield evaluate(literal.replace("{{", "{").replace("}}", "}"))[:-1]
            elif isinstance(part, cst.FormattedStringExpression):
                yield _field(source, node, part)
    else:  # What the file builds itself holds the author's words. Any other variable holds someone's text.
        is_from_outside = last_name(node) and not source.values(node)
        yield Code(source.operand(node), " ".join(source.code(node).split()) if is_from_outside else "")


def _field(source: Source, string: cst.FormattedString, field: cst.FormattedStringExpression) -> Code:
    name = " ".join(source.code(field.expression).split())
    if source.is_text(field.expression) and not (field.conversion or field.format_spec or field.equal):
        return Code(source.operand(field.expression), name)
    code = source.code(field)
    quote = string.quote if re.search(r"""["'\r\n]""", code) else '"'
    return Code(f"{string.prefix}{quote}{code}{quote}", name)


def _merged(pieces: Words) -> Words:
    merged: Words = []
    for piece in filter(None, pieces):
        if isinstance(piece, str) and merged and isinstance(merged[-1], str):
            merged[-1] += piece
        else:
            merged.append(piece)
    return merged
