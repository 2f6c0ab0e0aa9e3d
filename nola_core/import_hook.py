"""The import hook. Every Python in the environment runs this at start-up, so it imports nothing that is not loaded."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib import machinery
    from importlib.abc import Loader
    from types import ModuleType
    from typing import Any
else:
    import _frozen_importlib_external as machinery  # what importlib.machinery re-exports


def install() -> None:
    """Let this process import `.pyn` modules. Where `m.py` stands beside `m.pyn`, `m.py` wins."""
    if any(getattr(hook, "finds_pyn", False) for hook in sys.path_hooks):
        return
    hook = machinery.FileFinder.path_hook(*_file_loaders(_python_loader))
    # importlib.util.spec_from_file_location picks its loader here, and setuptools' editable installs call that.
    machinery._get_supported_file_loaders = _file_loaders  # type: ignore[attr-defined]
    hook.finds_pyn = True  # type: ignore[attr-defined]
    names = [getattr(other, "__name__", "") for other in sys.path_hooks]
    sys.path_hooks.insert(names.index(hook.__name__) if hook.__name__ in names else len(names), hook)
    if ".pyn" not in machinery.SOURCE_SUFFIXES:
        machinery.SOURCE_SUFFIXES.append(".pyn")  # for pkgutil.iter_modules
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, machinery.FileFinder):
            del sys.path_importer_cache[path]


def _file_loaders(python_loader: "Any" = machinery.SourceFileLoader) -> "list[tuple[Any, list[str]]]":
    return [
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (python_loader, [suffix for suffix in machinery.SOURCE_SUFFIXES if suffix != ".pyn"]),
        (_loader, [".pyn"]),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    ]


def _loader(fullname: str, path: str) -> "Loader":
    from nola_core.compiler.importer import PynLoader

    return PynLoader(fullname, path)


def _python_loader(fullname: str, path: str) -> "Loader":
    return (_PdbLoader if fullname == "pdb" else machinery.SourceFileLoader)(fullname, path)


class _PdbLoader(machinery.SourceFileLoader):
    """From Python 3.13 on, pdb takes the `shop.pyn` of `b shop.pyn:3` for a module's name."""

    def exec_module(self, module: "ModuleType") -> None:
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
