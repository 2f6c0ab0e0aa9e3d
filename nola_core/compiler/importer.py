"""The loader of `.pyn` modules. With the bytecode cached, it loads neither the scanner nor the lowering."""

from __future__ import annotations

import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER, cache_from_source, source_hash

from nola_core.compiler.inspection import patch_inspect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

_HEADER = len(MAGIC_NUMBER) + 8
_LARGE = 1_000_000
_compiler_stamp = b""


class PynLoader(SourceFileLoader):
    def __init__(self, fullname: str, path: str) -> None:
        super().__init__(fullname, path)
        patch_inspect()

    def source_to_code(self, data: Any, path: Any, *_: Any, _optimize: int = -1) -> CodeType:  # type: ignore[override]
        from nola_core.compiler.pipeline import compile_source
        from nola_core.compiler.sources import decode_source

        path = os.fsdecode(path)
        return compile_source(data if isinstance(data, str) else decode_source(data, path), path, optimize=_optimize)

    def get_code(self, fullname: str | None = None) -> CodeType:
        if os.path.getsize(self.path) > _LARGE:
            from nola_core.compiler.sources import read_source

            read_source(self.path)  # It refuses a file that is past the limit, without reading it all.
        data = self.get_data(self.path)
        # `m.pyn` and `m.py` would share the stock name.
        cache = cache_from_source(self.path + ".py")
        try:
            cached = self.get_data(cache)
        except OSError:
            cached = b""
        if cached and cached[:_HEADER] == self._header(data, cached[_HEADER:]):
            code: CodeType = marshal.loads(cached[_HEADER:])
            return code
        try:
            code = self.source_to_code(data, self.path)
        except SyntaxError as error:
            raise error.with_traceback(None) from None  # the compiler's own frames tell the user nothing
        if not sys.dont_write_bytecode:
            body = marshal.dumps(code)
            self.set_data(cache, self._header(data, body) + body, _mode=os.stat(self.path).st_mode | 0o200)
        return code

    def _header(self, source: bytes, body: bytes) -> bytes:
        """A hash of the compiler, the path, the source and the bytecode. If any differs, the cache is not used."""
        return MAGIC_NUMBER + source_hash(b"\0".join([_stamp(), os.fsencode(self.path), source, body]))


def _stamp() -> bytes:
    """The names, sizes and times of the compiler's own files."""
    global _compiler_stamp
    if not _compiler_stamp:
        home = os.path.dirname(__file__)
        folders = [folder for folder in (home, os.path.join(home, "scanner")) if os.path.isdir(folder)]
        files = [entry for folder in folders for entry in os.scandir(folder) if entry.name.endswith(".py")]
        _compiler_stamp = repr(sorted((f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in files)).encode()
    return _compiler_stamp
