"""The tools in the file that `--tools` names."""

from pathlib import Path
from typing import Any

import typer

from nola_cli.files import file_error
from nola_cli.running.importing import import_file
from nola_core import NolaError


def load_tools(path: Path, execute: bool) -> Any:
    if path.suffix.lower() in (".py", ".pyn"):
        return _import(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise file_error("read", path, error) from None
    if execute:
        raise typer.BadParameter("--execute needs a .py or .pyn file: tools in JSON have no code to run")
    from nola_router.toolsfile import tools_from_json

    return tools_from_json(content, str(path))


def _import(path: Path) -> Any:
    """The file's list named `tools` or `TOOLS`, or else its public functions and Tools."""
    from nola_core import Tool, members

    module = import_file(path)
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
