"""From a file's bytes to its text, by Python's rules: UTF-8, unless a BOM or a coding line says otherwise."""

import os
import tokenize

from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaSyntaxError

MAX_SIZE = 10_000_000


def too_large(path: str) -> Diagnostic:
    message = f"this source is larger than the limit of {MAX_SIZE // 1_000_000} MB"
    return Diagnostic("NOLA1025", message, path, 1, hint="split it into modules, and keep data in files of its own")


def read_source(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return decode_source(file.read(MAX_SIZE + 1), os.fspath(path))


def source_encoding(data: bytes) -> str:
    """The codec that gives these bytes back: "utf-8-sig" if they start with a BOM."""
    return tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]  # A lone CR ends a line too.


def decode_source(data: bytes, path: str = "<string>") -> str:
    """Line ends stay as they are."""
    if len(data) > MAX_SIZE:
        raise NolaSyntaxError(too_large(path))
    try:
        return data.decode(source_encoding(data))
    except (SyntaxError, UnicodeError, LookupError) as error:
        line = data.count(b"\n", 0, error.start) + 1 if isinstance(error, UnicodeDecodeError) else 1
        hint = "save the file as UTF-8, or name its encoding in a coding line"
        diagnostic = Diagnostic("NOLA1001", f"this file cannot be decoded: {error}", path, line, hint=hint)
        raise NolaSyntaxError(diagnostic) from None
