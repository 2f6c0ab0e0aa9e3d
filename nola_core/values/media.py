"""Images and files as values.

Nothing is read until an ask is sent, and a URL is never fetched: it goes to the vendor. Only the user's own call of
`Image(...)` or `File(...)` can name a local path. Validation cannot, so neither can a model's reply.
"""

import os
from typing import Any, Self

from nola_core.errors import NolaError
from nola_core.values.messages import Attachment

_PDF = "application/pdf"
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"%PDF-": _PDF}
_SIGNATURES |= dict.fromkeys((b"GIF87a", b"GIF89a"), "image/gif")
_SUFFIXES = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif"}
_SUFFIXES |= {".webp": "image/webp", ".pdf": _PDF}
_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".tsv", ".json", ".html", ".htm", ".xml")


class Media:
    """`source` is an absolute path, an http(s) URL or bytes. `media_type` is for a URL that does not show its kind."""

    __slots__ = ("media_type", "source")
    max_bytes: int
    _usual_type: str

    def __init__(self, source: str | os.PathLike[str] | bytes, media_type: str | None = None) -> None:
        self.media_type = media_type
        self.source: str | bytes
        if isinstance(source, bytes | bytearray | memoryview):
            self.source = bytes(source)
        elif not isinstance(source, str | os.PathLike):
            raise TypeError(f"{type(self).__name__} takes a path, bytes or a URL, not {type(source).__name__}")
        elif isinstance(source, str) and ("://" in source or source.startswith("data:")):
            self.source = source
            if not _is_url(source):
                raise self._fault("is not an http or https URL", "pass a path, or the bytes themselves")
        else:
            self.source = os.path.abspath(source)

    def load(self) -> tuple[dict[str, str], Attachment | str]:
        """Its identity in a ledger, and what to send: an attachment, or a text file's text. NOLA3034 if unreadable."""
        import base64
        import hashlib

        if isinstance(self.source, str) and _is_url(self.source):
            return {"url": self.source}, self._link(self.source)
        content = self._read()
        media_type = _sniff(content)
        if isinstance(self, Image) and media_type in (None, _PDF):
            raise self._fault("is not a PNG, JPEG, WebP or GIF image", "convert it, or use File(...) for a PDF or text")
        if media_type is None:
            text = self._text(content)
            return {"media_type": "text/plain", "sha256": hashlib.sha256(text.encode("utf-8")).hexdigest()}, text
        digest = hashlib.sha256(content).hexdigest()
        name = os.path.basename(self.source) if isinstance(self.source, str) else ""
        name = name.encode("utf-8", "replace").decode("utf-8")
        attachment = Attachment(media_type, name, base64.b64encode(content).decode("ascii"), digest)
        return {"media_type": media_type, "sha256": digest}, attachment

    def _link(self, url: str) -> Attachment:
        name = url.partition("#")[0].partition("?")[0].rpartition("/")[2]
        suffix = os.path.splitext(name)[1].lower()
        media_type = self.media_type or _SUFFIXES.get(suffix, "" if suffix in _TEXT_SUFFIXES else self._usual_type)
        if media_type not in _SUFFIXES.values():
            raise self._fault("is not an image or a PDF, so no vendor would fetch it", "download it and pass the bytes")
        return Attachment(media_type, name, url=url)

    def _read(self) -> bytes:
        if isinstance(self.source, bytes):
            content = self.source
        elif not os.path.isfile(self.source):
            raise self._fault("is not a file" if os.path.exists(self.source) else "does not exist", "check the path")
        else:
            try:
                with open(self.source, "rb") as file:
                    content = file.read(self.max_bytes + 1)
            except OSError as error:
                raise self._fault(f"cannot be read: {error.strerror}", "check its permissions") from None
        if len(content) > self.max_bytes:
            raise self._fault(f"is larger than {self.max_bytes >> 20} MiB", "shrink it, or send it in parts")
        return content

    def _text(self, content: bytes) -> str:
        try:
            if b"\0" not in content:
                return content.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            pass
        raise self._fault("is not a PDF, an image or UTF-8 text", "convert it to one of those; save text as UTF-8")

    def _fault(self, what: str, hint: str) -> NolaError:
        return NolaError("NOLA3034", f"{self!r} {what}", hint=hint)

    def __repr__(self) -> str:
        if isinstance(self.source, bytes):
            return f"{type(self).__name__}(<{len(self.source)} bytes>)"
        return f"{type(self).__name__}({self.source[:300]!r})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and (other.source, other.media_type) == (self.source, self.media_type)

    def __hash__(self) -> int:
        return hash(self.source)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(
            cls._validate,
            json_schema_input_schema=core_schema.str_schema(pattern="^https?://"),
            serialization=core_schema.plain_serializer_function_ser_schema(_serialize, when_used="json"),
        )

    @classmethod
    def _validate(cls, value: Any) -> Self:
        if isinstance(value, cls):
            return value
        if isinstance(value, str) and _is_url(value):
            return cls(value)
        raise ValueError(f"expected an http or https URL; only code can name a path, as {cls.__name__}(path)")


class Image(Media):
    """A PNG, JPEG, WebP or GIF image, from a path, bytes or a URL."""

    __slots__ = ()
    max_bytes = 20 << 20
    _usual_type = "image/jpeg"


class File(Media):
    """A PDF, an image or a UTF-8 text file, from a path or bytes; or a PDF at a URL."""

    __slots__ = ()
    max_bytes = 32 << 20
    _usual_type = _PDF


def _is_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def _sniff(content: bytes) -> str | None:
    if content[:4] == b"RIFF" and content[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if content.startswith(start)), None)


def _serialize(medium: Media) -> str:
    import base64

    return medium.source if isinstance(medium.source, str) else base64.b64encode(medium.source).decode("ascii")
