"""Which files a build holds. Everything is compiled here, before anything is written."""

import os
from pathlib import Path
from typing import NamedTuple

from nola_cli.build.plain import plain_python, refuse_name_clashes
from nola_cli.build.private import private_files, report
from nola_cli.files import file_error
from nola_cli.output import note, short_path
from nola_cli.project import MANIFEST, walk
from nola_core.errors import NolaError


class Item(NamedTuple):
    """A file to write: `made` if it is given, else a copy of `origin`. It takes the mode of `origin`."""

    origin: Path
    made: bytes | None = None

    def read(self) -> bytes:
        try:
            return self.origin.read_bytes() if self.made is None else self.made
        except OSError as error:
            raise file_error("read", self.origin, error) from None


def contents(root: Path, out: Path) -> dict[str, Item]:
    """The build of the project in `root`, by relative path with forward slashes. Both folders are real paths."""
    if root.is_relative_to(out):
        hint = "name a folder for the build alone, such as --out dist"
        raise NolaError("NOLA3036", f"the build cannot go to {short_path(out)}, which holds the project", hint=hint)
    found = walk([root])
    inside = os.path.join(out, "")
    if not (out / MANIFEST).exists() and any(str(p).startswith(inside) and p.suffix in (".py", ".pyn") for p in found):
        hint = "name a new folder with --out"
        raise NolaError(
            "NOLA3036", f"{short_path(out)} holds source files of the project, and is not an earlier build", hint=hint
        )

    start = len(os.path.join(root, ""))
    names = {path: str(path)[start:].replace(os.sep, "/") for path in found if not str(path).startswith(inside)}
    left_out = {path: why for path, why in private_files(root, found).items() if not path.is_relative_to(out)}
    report(root, left_out)
    names = {path: name for path, name in names.items() if path not in left_out and name != MANIFEST}
    for path in [path for path in names if Path(os.path.realpath(path)) not in names]:
        note(f"left out {short_path(path)}: it links to a file that is not in the build")
        del names[path]

    sources = [path for path in names if path.suffix == ".pyn"]
    refuse_name_clashes(path for path in sources if path.with_suffix(".py") in names)
    made = plain_python(sources)
    return {name[:-1] if path in made else name: Item(path, made.get(path)) for path, name in names.items()}
