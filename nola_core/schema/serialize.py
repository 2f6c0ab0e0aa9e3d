"""A value or a tool's result, as the model reads it and as plain JSON.

The result is the same on every run and system: sets are sorted, and nothing is ever written as its `repr`. What has no
JSON form is refused by name. Secrets are masked here, before any prompt, ledger or trace sees the value.
"""

import json
import math
import os
from collections import OrderedDict, UserString
from collections.abc import Callable, Iterator, Mapping, MappingView, Sequence, Set
from enum import Enum
from pathlib import PurePath
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

from nola_core import jsontext
from nola_core.errors import LimitExceeded, NolaError
from nola_core.redaction import MASK, is_exempt, is_secret_field, mask_keys, secret_name
from nola_core.schema.dumping import ONE_SHOT, SAME_KEYS, Aliased, Unordered, dump_model, dump_other
from nola_core.schema.foreign import MAX_ITEMS, Attributes, TooLarge, Unsendable, as_builtin
from nola_core.values.enums import spelt
from nola_core.values.media import Media
from nola_core.values.messages import Attachment

MAX_DEPTH = 190  # Pydantic reads JSON 200 deep, and a saved conversation puts its own levels around a value.
MAX_CHARACTERS = 64_000_000
_MAX_BITS = 14_000  # Python refuses to write an int of more than 4,300 digits.
_WORTH_REUSING = 256  # items


class Shown(NamedTuple):
    text: str
    data: Any
    """Plain JSON. An object in it is an `OrderedDict` where the order of its keys means something, else a `dict`."""
    attachments: tuple[Attachment, ...] = ()


def show(value: Any, name: str, indent: bool = False, send_secrets: frozenset[str] = frozenset()) -> Shown:
    """NOLA3009 for a value with no JSON form, NOLA3032 for one past a limit and NOLA3034 for unreadable media."""
    field = name.rpartition(".")[2]  # A value may be named `user.password`.
    if secret_name(field) and is_secret_field(field, value, send_secrets):
        return Shown(MASK if isinstance(value, str) else f'"{MASK}"', MASK)
    is_sent_whole = is_exempt(field, send_secrets)
    if type(value) is str and len(value) <= MAX_CHARACTERS:
        text = jsontext.encodable(value if is_sent_whole else mask_keys(value, send_secrets))
        return Shown(text, text)
    walk = _Walk(send_secrets)
    shown = data = walk.start(value, name)
    if walk.media:
        shown = _with_media(data, walk.media)
    write: Callable[[Any], str] = _indented if indent else jsontext.dumps
    if type(shown) is str and isinstance(value, str | Media):
        write = str
    text = write(shown)
    # One search of the whole text is far quicker than one for each string, and it nearly always finds nothing.
    if not is_sent_whole and (walk.media or mask_keys(text, send_secrets) != text):
        data, text = _without_keys(data, send_secrets), write(_without_keys(shown, send_secrets))
    return Shown(text, data, tuple(walk.attachments))


def plain(value: Any, name: str) -> Any:
    """The value as plain JSON with no secret masked, for what goes back to the user's own code."""
    return _Walk(None).start(value, name)


def default_note(default: Any, name: str = "") -> dict[str, Any]:
    """What a schema says of the default of the field or parameter `name`: nothing if it is a secret or not JSON."""
    if default is None or is_secret_field(name, default):
        return {}
    walk = _Walk(frozenset(), name_tuples=False)  # In a schema, a named tuple is an array.
    try:
        data = walk.start(default, "default")
    except NolaError:
        return {}
    text = jsontext.dumps(data)
    return {} if data is None or walk.media or MASK in mask_keys(text) else {"default": data}


def _has_no_names(container: Any) -> bool:
    return isinstance(container, Sequence | Set | MappingView) and not hasattr(container, "_fields")


def _indented(data: Any) -> str:
    from pydantic_core import PydanticSerializationError, to_json

    try:
        return to_json(data, indent=2).decode("utf-8")  # Asked to indent, `json` is ten times slower.
    except PydanticSerializationError:  # On Windows and in the browser, pydantic stops short of MAX_DEPTH.
        return json.dumps(data, indent=2, ensure_ascii=False)


def _with_media(data: Any, media: dict[int, str]) -> Any:
    if isinstance(data, dict):
        return media[id(data)] if id(data) in media else {key: _with_media(item, media) for key, item in data.items()}
    return [_with_media(item, media) for item in data] if isinstance(data, list) else data


def _without_keys(data: Any, send_secrets: frozenset[str]) -> Any:
    if isinstance(data, str):
        return mask_keys(data, send_secrets)
    if isinstance(data, list):
        return [_without_keys(item, send_secrets) for item in data]
    if not isinstance(data, dict):
        return data
    masked = type(data)()
    for key, item in data.items():
        label = mask_keys(key, send_secrets)
        if label is not key and label in masked:  # A table of usage by API key keeps all its rows.
            label = f"{label} ({len(masked) + 1})"
        masked[label] = item if is_exempt(key, send_secrets) else _without_keys(item, send_secrets)
    return masked


class _Walk:
    """Turns one value into plain JSON, counting as it goes. With `send_secrets=None` it masks nothing."""

    def __init__(self, send_secrets: frozenset[str] | None, name_tuples: bool = True) -> None:
        self.media: dict[int, str] = {}
        """The text that the model reads for each image or file, by the id of its dict in the data."""
        self.attachments: list[Attachment] = []
        self._send_secrets, self._name_tuples = send_secrets, name_tuples
        self._open: list[Any] = []
        """The containers around the value that is being read."""
        self._seen: dict[tuple[int, int], tuple[Any, Any, int, int]] = {}
        """Large parts by id and depth, with their data and sizes. A part that is shared many times is read once."""
        self._items = self._characters = 0

    def start(self, value: Any, name: str) -> Any:
        try:
            try:
                return self.data(value)
            except RecursionError:
                raise TooLarge("nests too deeply") from None
        except (Unsendable, TooLarge) as fault:
            message = f"{name if '`' in name else f'`{name}`'} {fault.what}"
            if isinstance(fault, Unsendable):
                raise NolaError("NOLA3009", message, hint=fault.hint) from fault.__cause__
            raise LimitExceeded(message, hint="pass only the part that the model needs") from None

    def data(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            self._characters += len(value)
            if self._characters > MAX_CHARACTERS:
                self._count(0, 0)
            return value if value.isascii() else jsontext.encodable(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            if (bits := value.bit_length()) > 64:
                if bits > _MAX_BITS:
                    raise TooLarge("holds a number of more than 4,000 digits")
                self._count(0, bits * 3 // 10)
            return value
        if kind is float:
            return value if math.isfinite(value) else json.dumps(value)
        if (depth := len(self._open)) >= MAX_DEPTH:
            if len(set(map(id, self._open))) < MAX_DEPTH:
                raise Unsendable("holds itself", "pass the parts of it that the model needs")
            raise TooLarge(f"nests more than {MAX_DEPTH} levels deep")
        if self._seen and (seen := self._seen.get((id(value), depth))):
            self._count(*seen[2:])
            return seen[1]
        items, characters = self._items, self._characters
        self._open.append(value)
        if kind is dict:
            result: Any = self._object(value)
        elif kind is list:
            result = self._array(value)
        else:
            result = self._other(value)
        self._open.pop()
        if self._items - items > _WORTH_REUSING:
            self._seen[id(value), depth] = value, result, self._items - items, self._characters - characters
        return result

    def _other(self, value: Any) -> Any:
        kind = type(value)
        if kind is Attributes:
            return self._object(value)
        if kind is Unordered:
            return self._sorted(value)
        if kind is Aliased:
            return MASK if self._is_secret(value.name, value.value) else self.data(value.value)
        if kind is tuple or (not self._name_tuples and isinstance(value, tuple)):
            return self._array(value)
        if isinstance(value, Media):
            return self._medium(value)
        if isinstance(value, type):
            raise Unsendable(f"is or holds the class `{value.__name__}`", "pass an instance of it")
        if isinstance(value, Enum):
            return self.data(spelt(value))
        converted = dump_model(value) if hasattr(kind, "__pydantic_serializer__") else as_builtin(value)
        if converted is not value:
            return self._object(converted) if isinstance(converted, dict) else self.data(converted)
        if isinstance(value, Mapping):
            return self._mapping(value)
        if isinstance(value, str | UserString):
            return self.data(str.__str__(value) if isinstance(value, str) else value.data)
        if isinstance(value, bytes | bytearray | memoryview):
            raise Unsendable("is or holds bytes", "write Image(data) or File(data), or decode them to a str")
        if isinstance(value, Sequence | MappingView):
            return self._array(value[: MAX_ITEMS + 1] if isinstance(value, range) else value)
        if isinstance(value, Set):
            return self._sorted(value)
        if isinstance(value, SimpleNamespace):
            return self._object(vars(value))
        if isinstance(value, PurePath):
            if all(map(_has_no_names, self._open[:-1])):
                raise Unsendable("is a bare Path", "write File(path) to send the file, or str(path) for its name")
            return self.data(value.as_posix())
        if isinstance(value, Iterator):
            raise Unsendable(*ONE_SHOT)
        if isinstance(value, FunctionType | MethodType):
            hint = "call it to send its result, or offer it as a tool in a list of its own: [name]"
            raise Unsendable("has no JSON form: it is or holds a function", hint)
        if isinstance(value, int | float):
            return self.data(int(value) if isinstance(value, int) else float(value))
        return self.data(dump_other(value))

    def _mapping(self, value: Any) -> dict[str, Any]:
        if value is os.environ and self._send_secrets is not None:
            value = {name: item if name in self._send_secrets else MASK for name, item in value.items()}
        elif hasattr(type(value), "getlist"):  # A form or a query string, whose `items` has one value of each name.
            value = {name: items[0] if len(items := value.getlist(name)) == 1 else items for name in value}
        return self._object(value)

    def _object(self, value: Mapping[Any, Any]) -> dict[str, Any]:
        self._count(len(value), len(value) * len(self._open))
        has_private = type(value) is Attributes
        result: dict[str, Any] = {} if type(value) is dict or not isinstance(value, OrderedDict) else OrderedDict()
        for key, item in value.items():
            if type(key := self.data(key)) is not str:
                key = jsontext.dumps(key)
            if (secret_name(key) or has_private) and self._is_secret(key, item, has_private):
                item = MASK
            result[key] = self.data(item)
        if len(result) < len(value):
            raise Unsendable(*SAME_KEYS)
        return result

    def _is_secret(self, name: str, value: Any, is_attribute: bool = False) -> bool:
        return self._send_secrets is not None and is_secret_field(name, value, self._send_secrets, is_attribute)

    def _array(self, items: Any) -> list[Any]:
        self._count(len(items), len(items) * len(self._open))
        return list(map(self.data, items))

    def _sorted(self, members: Any) -> list[Any]:
        items = self._array(members)
        if all(type(item) is str for item in items) or all(type(item) in (int, float) for item in items):
            return sorted(items)
        return sorted(items, key=jsontext.dumps)

    def _medium(self, medium: Media) -> dict[str, str]:
        data, content = medium.load()
        if isinstance(content, Attachment):
            self.attachments.append(content)
            content = f"[attachment {len(self.attachments)}: {content.media_type}]"
        self._count(len(data), 0)
        self.media[id(data)] = self.data(content)
        return data

    def _count(self, items: int, characters: int) -> None:
        """Indentation counts as characters too."""
        self._items += items
        self._characters += characters
        if self._items > MAX_ITEMS:
            raise TooLarge
        if self._characters > MAX_CHARACTERS:
            raise TooLarge(f"is longer than {MAX_CHARACTERS:,} characters")
