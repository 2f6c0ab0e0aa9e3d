"""A value or a tool's result, as the model reads it and as plain JSON.

The result is the same on every run and system: sets are sorted, and nothing is ever written as its `repr`.
"""

import dataclasses
import json
import math
from collections import deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from enum import Enum
from pathlib import PurePath
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

from nola_core import jsontext
from nola_core.errors import LimitExceeded, NolaError
from nola_core.redaction import is_secret_field, mask_keys
from nola_core.values.media import Media
from nola_core.values.messages import Attachment

MAX_DEPTH = 190  # Pydantic reads JSON 200 deep, and a saved conversation puts its own levels around a value.
MAX_ITEMS = 5_000_000
MAX_CHARACTERS = 64_000_000
_MAX_BITS = 14_000  # Python refuses to write an int of more than 4,300 digits.
_SEQUENCES = (list, tuple, deque, range, ValuesView)


class Shown(NamedTuple):
    text: str
    data: Any
    attachments: tuple[Attachment, ...] = ()


def show(value: Any, name: str, indent: bool = False, send_secrets: frozenset[str] = frozenset()) -> Shown:
    """NOLA3009 for a value with no JSON form, NOLA3032 for one past a limit and NOLA3034 for unreadable media."""
    if type(value) is str and len(value) <= MAX_CHARACTERS:
        text = jsontext.encodable(value)
        return Shown(text, text)
    walk = _Walk(name)
    shown = data = walk.start(value)
    if walk.media:
        shown = _with_media(data, walk.media)
    if isinstance(value, str | Media):
        return Shown(shown, data, tuple(walk.attachments))
    return Shown(_indented(shown) if indent else jsontext.dumps(shown), data, tuple(walk.attachments))


def _indented(data: Any) -> str:
    from pydantic_core import to_json  # Asked to indent, `json` leaves its C encoder and is ten times slower.

    return to_json(data, indent=2).decode("utf-8")


def plain(value: Any, name: str) -> Any:
    """The `data` of `show` alone."""
    return _Walk(name).start(value)


def default_note(default: Any, name: str = "") -> dict[str, Any]:
    """What a schema says of the default of the field or parameter `name`: nothing if it is a secret or not JSON."""
    if is_secret_field(name, default):
        return {}
    walk = _Walk("default")
    try:
        data = walk.start(default)
    except NolaError:
        return {}
    text = jsontext.dumps(data)
    return {} if data is None or walk.media or mask_keys(text) != text else {"default": data}


def _with_media(data: Any, media: dict[int, str]) -> Any:
    if isinstance(data, dict):
        return media[id(data)] if id(data) in media else {key: _with_media(item, media) for key, item in data.items()}
    return [_with_media(item, media) for item in data] if isinstance(data, list) else data


class _Walk:
    def __init__(self, name: str) -> None:
        self.name = name
        self.media: dict[int, str] = {}
        """What the model reads in place of each medium's data, by the id of that."""
        self.attachments: list[Attachment] = []
        self._open: list[Any] = []
        self._items = self._characters = self._indents = 0

    def start(self, value: Any) -> Any:
        try:
            return self.data(value)
        except RecursionError:
            raise self._too_large("nests too deeply") from None

    def data(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            self._characters += len(value)
            if self._characters > MAX_CHARACTERS:
                raise self._too_long()
            return value if value.isascii() else jsontext.encodable(value)
        if value is None or kind is bool:
            return value
        if kind is int:
            if (bits := value.bit_length()) > 64:
                if bits > _MAX_BITS:
                    raise self._too_large("holds a number of more than 4,000 digits")
                self._characters += bits * 3 // 10
                if self._characters > MAX_CHARACTERS:
                    raise self._too_long()
            return value
        if kind is float:
            return value if math.isfinite(value) else json.dumps(value)
        if len(self._open) >= MAX_DEPTH:
            if len(set(map(id, self._open))) < MAX_DEPTH:
                raise self._no_form("holds itself", "pass the parts of it that the model needs")
            raise self._too_large(f"nests more than {MAX_DEPTH} levels deep")
        self._open.append(value)
        if kind is dict:
            result: Any = self._object(value)
        elif kind is list:
            result = list(map(self.data, self._counted(value)))
        else:
            result = self._other(value)
        self._open.pop()
        return result

    def _other(self, value: Any) -> Any:
        if isinstance(value, _Dumped):
            return self._beside(*value)
        if isinstance(value, Media):
            return self._medium(value)
        if isinstance(value, type):
            raise self._no_form(f"is or holds the class `{value.__name__}`", "pass an instance of it")
        if serializer := getattr(type(value), "__pydantic_serializer__", None):
            return self._beside(value, self._dump(serializer.to_python, value, mode="json", warnings=False))
        if isinstance(value, Enum):
            return self.data(value.value)
        if isinstance(value, Mapping):
            return self._object(value)
        if isinstance(value, _SEQUENCES):
            return list(map(self.data, self._counted(value)))
        if isinstance(value, Set):
            return self._sorted(list(self._counted(value)))
        if dataclasses.is_dataclass(value):
            return self._object({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        if isinstance(value, SimpleNamespace):
            return self._object(vars(value))
        if isinstance(value, PurePath):
            if all(isinstance(outer, (*_SEQUENCES, Set)) for outer in self._open[:-1]):
                raise self._no_form("is a bare Path", "write File(path) to send the file, or str(path) for its name")
            return self.data(value.as_posix())
        if isinstance(value, bytes | bytearray | memoryview):
            raise self._no_form("is or holds bytes", "write Image(data) or File(data), or decode them to a str")
        if isinstance(value, Iterator):
            raise self._no_form("is or holds an iterator, which can be read only once", "make it a list(...)")
        if isinstance(value, FunctionType | MethodType):
            hint = "call it to send its result, or offer it as a tool in a list of its own: [name]"
            raise self._no_form("has no JSON form: it is or holds a function", hint)
        if type(value).__module__ == "sqlite3" and hasattr(value, "keys"):
            row = dict(value)
            if len({name.lower() for name in row}) < len(value):  # A Row finds its columns in any letter case.
                raise self._no_form("has a row with two columns of one name", "rename one in the query, with AS")
            return self._object(row)
        if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            return self.data(value.tolist())
        from pydantic_core import to_jsonable_python

        for base in (str, int, float):
            if isinstance(value, base):
                return self.data(str.__str__(value) if base is str else base(value))
        return self.data(self._dump(to_jsonable_python, value))

    def _object(self, value: Mapping[Any, Any]) -> dict[str, Any]:
        result = {}
        for key, item in self._counted(value).items():
            key = self.data(key)
            result[key if type(key) is str else jsontext.dumps(key)] = self.data(item)
        if len(result) < len(value):
            raise self._no_form("has two keys that are the same in JSON", "give its keys one type")
        return result

    def _sorted(self, members: list[Any]) -> list[Any]:
        items = list(map(self.data, members))
        if all(type(item) is str for item in items) or all(type(item) in (int, float) for item in items):
            return sorted(items)
        return sorted(items, key=jsontext.dumps)

    def _dump(self, dump: Any, value: Any, **options: Any) -> Any:
        """Let pydantic write a value, so that a model's own serializers and exclusions hold."""
        unknown: list[str] = []

        def fallback(inner: Any) -> None:
            if not isinstance(inner, Media):
                unknown.append(type(inner).__name__)

        hint = "pass plain data, a dataclass or a pydantic model, or turn it into a str yourself"
        try:
            dumped = dump(value, fallback=fallback, **options)
        except (ValueError, TypeError) as error:
            raise self._no_form(f"has no JSON form: {error}", hint) from None
        if unknown:
            raise self._no_form(f"has no JSON form: it is or holds a value of type `{unknown[0]}`", hint)
        return dumped

    def _beside(self, value: Any, dumped: Any) -> Any:
        """Go through pydantic's dump beside the value, to sort its sets and find its media."""
        if isinstance(value, Media) or (isinstance(value, PurePath) and dumped == str(value)):
            return self.data(value)
        if hasattr(type(value), "__pydantic_root_model__") and value.__pydantic_root_model__:
            return self._beside(value.root, dumped)
        if isinstance(dumped, list) and isinstance(value, list | tuple | deque | Set) and len(value) == len(dumped):
            items = list(map(_pair, value, dumped))
            return self._sorted(items) if isinstance(value, Set) else list(map(self.data, self._counted(items)))
        if not isinstance(dumped, dict):
            return self.data(dumped)
        if isinstance(value, Mapping):
            inner = value if dumped.keys() <= value.keys() else dict(zip(dumped, value.values(), strict=False))
            return self._object({key: _pair(inner.get(key), item) for key, item in dumped.items()})
        names: dict[str, str] = {}
        if getattr(value, "model_config", {}).get("serialize_by_alias"):
            names = {field.serialization_alias: name for name, field in type(value).model_fields.items()}
        stored = getattr(value, "__dict__", {})
        for key, item in dumped.items():
            if (name := names.get(key) or str(key)) in stored:
                dumped[key] = _pair(stored[name], item)
            elif isinstance(item, dict | list | None):  # A slot or a computed field, read again only if it may matter.
                dumped[key] = _pair(getattr(value, name, None), item)
        return self._object(dumped)

    def _medium(self, medium: Media) -> dict[str, str]:
        data, content = medium.load()
        if isinstance(content, Attachment):
            self.attachments.append(content)
            content = f"[attachment {len(self.attachments)}: {content.media_type}]"
        self.media[id(data)] = self.data(content)
        return data

    def _counted(self, collection: Any) -> Any:
        size = len(collection[: MAX_ITEMS + 1] if type(collection) is range else collection)
        self._items += size
        self._indents += size * len(self._open)
        if self._items > MAX_ITEMS:
            raise self._too_large(f"holds more than {MAX_ITEMS:,} items")
        if self._indents > MAX_CHARACTERS:
            raise self._too_long()
        return collection

    def _too_long(self) -> NolaError:
        return self._too_large(f"is longer than {MAX_CHARACTERS:,} characters")

    def _no_form(self, what: str, hint: str) -> NolaError:
        return NolaError("NOLA3009", f"{self._subject()} {what}", hint=hint)

    def _too_large(self, what: str) -> NolaError:
        return LimitExceeded(f"{self._subject()} {what}", hint="pass only the part that the model needs")

    def _subject(self) -> str:
        return self.name if "`" in self.name else f"`{self.name}`"


class _Dumped(NamedTuple):
    value: Any
    dumped: Any


def _pair(value: Any, dumped: Any) -> Any:
    if dumped is None and type(value) is float and not math.isfinite(value):
        return value
    return dumped if value is dumped or type(value) in (str, int, float) else _Dumped(value, dumped)
