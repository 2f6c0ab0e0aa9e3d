"""What pdb and IPython get wrong about Nola's source. The import hook runs this when pdb is loaded, as IPython does.

- They ask `inspect` where a function ends. It reads a text as Python, so a bracket or an apostrophe there crashes them.
- From Python 3.13 on, pdb takes the `shop.pyn` of `b shop.pyn:3` for a dotted module name.
"""

import functools
import inspect
import linecache
import os
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

CELLS: dict[str, str] = {}
"""The source of each notebook cell that has Nola's syntax, by the name that its code has for a file."""


class PdbLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        original = getattr(getattr(module, "Pdb", None), "lookupmodule", None)
        if original is None:  # some other module of that name
            return

        def lookupmodule(self: object, filename: str) -> object:
            if filename.endswith(".pyn"):
                for folder in (*sys.path, os.curdir):
                    if os.path.isfile(path := os.path.join(folder, filename)):
                        return path
            return original(self, filename)

        module.Pdb.lookupmodule = lookupmodule
        teach_getsourcelines()


def teach_getsourcelines() -> None:
    original = inspect.getsourcelines
    if getattr(original, "reads_pyn", False):
        return

    @functools.wraps(original)
    def getsourcelines(object: Any) -> tuple[list[str], int]:
        code = inspect.unwrap(object)
        for step in ("__func__", "__code__", "tb_frame", "f_code"):
            code = getattr(code, step, code)
        if inspect.iscode(code) and code.co_name != "<module>":
            path, start = code.co_filename, code.co_firstlineno - 1
            if (path.endswith(".pyn") or path in CELLS) and (lines := linecache.getlines(path))[start:]:
                block = inspect.getblock(_as_python(CELLS.get(path) or "".join(lines))[start:])
                return lines[start : start + len(block)], start + 1
        return original(object)

    getsourcelines.reads_pyn = True  # type: ignore[attr-defined]
    inspect.getsourcelines = getsourcelines


@functools.lru_cache(8)
def _as_python(source: str) -> list[str]:
    from nola_core.compiler.pipeline import carry

    return [line + "\n" for line in carry(source, tolerant=True).text.split("\n")]
