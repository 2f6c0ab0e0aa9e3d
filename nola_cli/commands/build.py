import os
from pathlib import Path
from typing import Annotated

import typer

from nola_cli.build import folder
from nola_cli.build.contents import Item, contents
from nola_cli.output import count, note, short_path
from nola_cli.project import root_of
from nola_cli.running.entry import find_entry
from nola_core.diagnostic import printable
from nola_core.errors import NolaError


def command(
    project: Annotated[
        str | None,
        typer.Argument(
            metavar="[DIR]", show_default=False, help="The project's folder (by default, the one you are in)."
        ),
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where to write.  [default: dist, in the project]")
    ] = None,
    exe: Annotated[bool, typer.Option("--exe", help="Make one executable that needs no Python.")] = False,
    entry: Annotated[
        str | None, typer.Option(metavar="FILE", help="With --exe: the file to run, if it is not main.pyn or main.py.")
    ] = None,
) -> None:
    """Write the project as plain Python that needs no import hook, or as one executable."""
    if entry and not exe:
        raise typer.BadParameter("--entry goes with --exe")
    root = Path(os.path.realpath(project or root_of(".")))
    if not os.path.isdir(root):
        raise NolaError("NOLA3036", f"there is no folder {project}", hint="name the folder that holds the project")
    target = Path(os.path.realpath(out or root / "dist"))
    if not out and target != root / "dist":
        hint = "remove the link, or name the folder itself with --out"
        raise NolaError("NOLA3036", f"{short_path(root / 'dist')} is a link, and a build follows none", hint=hint)
    items = contents(root, target)
    if not any(name.endswith(".py") for name in items):
        hint = "name the folder that holds the project, or start one with `nola create`"
        raise NolaError("NOLA3036", f"there is no .pyn or .py file to build in {short_path(root)}", hint=hint)
    if exe:
        return _executable(root, target, items, entry)
    folder.write(target, items)
    compiled = sum(item.made is not None for item in items.values())
    copied = count(len(items) - compiled, "other file")
    print(printable(f"Built {short_path(target)}: {count(compiled, '.pyn file')} as plain Python, and {copied}."))


def _executable(root: Path, target: Path, items: dict[str, Item], entry: str | None) -> None:
    from nola_cli.build import executable

    executable.require_pyinstaller()
    start = find_entry(entry or short_path(root)).resolve()
    name = next((name for name, item in items.items() if item.origin == start and name.endswith(".py")), None)
    if not name:
        hint = "name a .pyn or .py file of the project that .gitignore does not leave out"
        raise NolaError("NOLA3036", f"{short_path(start)} is not in this build", hint=hint)
    note("Running PyInstaller, which takes a while...")
    path = executable.write(target, root.name if start.stem == "main" else start.stem, items, name)
    print(printable(f"Built {short_path(path)}: one executable of {path.stat().st_size / 1e6:.0f} MB."))
