"""The function that FILE:FUNCTION names."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

from nola_cli.running.importing import import_file
from nola_core.diagnostic import printable
from nola_core.evaluation.task import unusable


def split_target(spec: str) -> tuple[Path, str]:
    file, _, name = spec.rpartition(":")
    if not name or not file.lower().endswith((".py", ".pyn")):
        raise typer.BadParameter(printable(f"write `{spec}` as FILE:FUNCTION, such as triage.pyn:triage"))
    return Path(file), name


def load_function(spec: str) -> Callable[..., Any]:
    path, name = split_target(spec)
    module = import_file(path)
    found: Any = module
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        own = [
            key for key, each in inspect.getmembers(module, inspect.isfunction) if each.__module__ == module.__name__
        ]
        raise unusable(f"{path} has no function `{name}`", f"it has {', '.join(own)}" if own else "define it there")
    return found  # type: ignore[no-any-return]
