"""Finding a program's entry file, and running it as the main module."""

import builtins
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from nola_core.errors import NolaError

ENTRY_VARIABLE = "NOLA_ENTRY"
_CANDIDATES = ("main.pyn", "main.py", "src/main.pyn", "src/main.py")


class Program(NamedTuple):
    entry: Path
    arguments: list[str]
    is_module: bool
    """Whether `entry` is a module's name, as after `python -m`."""


def find_entry(given: str | None = None) -> Path:
    """The file that `given` names, or the main file of that folder. It stays relative if `given` was."""
    path = Path(given or ".")
    if os.path.isdir(path):
        for name in _CANDIDATES:
            if os.path.isfile(path / name):
                return path / name
        raise NolaError(
            "NOLA3036",
            f"there is no main.pyn or main.py in {given or 'this folder'}, nor in its src/",
            hint="name a file, as in `nola run app.pyn`, or a package, as in `nola run -m app`. "
            "`nola create` starts a project",
        )
    if os.path.exists(path):
        return path
    near = [name for name in (f"{path}.pyn", f"{path}.py", f"{path}n") if os.path.isfile(name)]
    raise NolaError(
        "NOLA3036",
        f"there is no file or folder {given}",
        hint=f"did you mean {near[0]}?" if near else "name a .pyn or .py file, or a folder that holds a main.pyn",
    )


def find_module(name: str = "") -> Path:
    """A stand-in for the entry of `-m NAME`: imports and the config are looked for in the working directory."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise NolaError("NOLA3036", "-m takes the name of a module", hint="write it with dots, as in -m app.cli")
    return Path(name)


def run_module(name: str) -> None:
    """Like `python -m`, but it also finds a package in src/ that is not installed."""
    import runpy

    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd()
    top = name.partition(".")[0]
    if not find_spec(top) and os.path.isdir("src"):
        sys.path.append(os.path.abspath("src"))
    if not find_spec(top):
        raise NolaError("NOLA3036", f"there is no module {top}", hint="run this in the project's folder, or install it")
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]  # The public call undoes `__main__` as it returns.


def become_main(entry: Path, arguments: list[str]) -> dict[str, Any]:
    """Make this process look as it would under `python ENTRY ARGUMENTS`. Returns the new main module's globals."""
    sys.argv[:] = [str(entry), *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = str(entry.resolve().parent)
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    os.environ[ENTRY_VARIABLE] = os.path.abspath(entry)
    return vars(main)


def prepare(path: str, namespace: dict[str, Any]) -> CodeType:
    """Compile the entry, and give `namespace` a script's attributes."""
    nola = not path.lower().endswith(".py")  # A script with no suffix may be either, and Nola reads both.
    if nola:
        from nola_core.compiler.importer import PynLoader

        loader: SourceFileLoader = PynLoader("__main__", path)
    else:
        loader = SourceFileLoader("__main__", path)
    # With no spec, a spawned child would read the file as Python. With this one, it runs `child` instead.
    spec = ModuleSpec("nola_cli.running.child", loader, origin=path) if nola else None
    namespace.update(__file__=path, __loader__=loader, __spec__=spec, __package__="" if nola else None, __cached__=None)
    try:
        code = loader.get_code("__main__") if nola else loader.source_to_code(loader.get_data(path), path)
    except OSError as error:
        from nola_cli.files import file_error

        raise file_error("read", path, error) from None
    assert code is not None
    return code
