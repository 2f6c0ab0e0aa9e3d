"""Importing a .py or .pyn file that a command line names."""

import importlib.util
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import typer

from nola_cli.files import source_bytes
from nola_cli.running.failures import report
from nola_core import install
from nola_core.compiler.importer import PynLoader
from nola_core.compiler.sources import decode_source


def import_file(path: Path) -> ModuleType:
    """Import it once, and as a part of its package if it is in one. If it raises, show that and exit 1."""
    decode_source(source_bytes(path), str(path))  # Python's complaint about UTF-16 names neither file nor cause.
    install()
    path = path.resolve()
    root = path.parent
    while root.name.isidentifier() and any((root / name).exists() for name in ("__init__.py", "__init__.pyn")):
        root = root.parent
    sys.path.insert(0, str(root))
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if root != path.parent:
        sys.path.append(str(path.parent))  # It may import its neighbours by their bare names, as a script would.
    try:
        return importlib.import_module(name) if root != path.parent else _run(name, path)
    except Exception as error:
        report(error)
        raise typer.Exit(1) from None


def _run(name: str, path: Path) -> ModuleType:
    name = name.replace(".", "_")
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    loader = (PynLoader if path.suffix.lower() == ".pyn" else SourceFileLoader)(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
