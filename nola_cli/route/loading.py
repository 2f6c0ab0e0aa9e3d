"""The tools in the file that `--tools` names."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import typer

from nola_cli.files import file_error
from nola_core import NolaError, install
from nola_core.compiler.sources import decode_source


def load_tools(path: Path, execute: bool) -> Any:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise file_error("read", path, error) from None
    if path.suffix.lower() in (".py", ".pyn"):
        decode_source(content, str(path))  # Python's own complaint about UTF-16 names neither the file nor the cause.
        return _import(path)
    if execute:
        raise typer.BadParameter("--execute needs a .py or .pyn file: tools in JSON have no code to run")
    from nola_router.toolsfile import tools_from_json

    return tools_from_json(content, str(path))


def _import(path: Path) -> Any:
    """The file's list named `tools` or `TOOLS`, or else its public functions and Tools."""
    from importlib.machinery import SourceFileLoader

    from nola_cli.running.failures import report
    from nola_core import Tool, members
    from nola_core.compiler.importer import PynLoader

    install()
    path = path.resolve()
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules and "." not in path.stem else "nola_tools"
    loader = (PynLoader if path.suffix.lower() == ".pyn" else SourceFileLoader)(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except Exception as error:
        report(error)
        raise typer.Exit(1) from None
    names = vars(module)
    for listed in (names.get("tools"), names.get("TOOLS")):
        if isinstance(listed, list | tuple | dict):
            return listed
    given = [tool for key, tool in names.items() if isinstance(tool, Tool) and not key.startswith("_")]
    if "__all__" in names or not given:
        return module
    try:
        functions = members(module)
    except NolaError:  # It defines no public function.
        functions = []
    return [*given, *(function for function in functions if all(tool.execute is not function for tool in given))]
