"""`.nola/`, where commands keep a project's caches and traces. Deleting it loses nothing of the user's."""

import os
from pathlib import Path

import nola_core

FOLDER = ".nola"
IGNORE_FILES = (".gitignore", ".ignore")
"""Outside a git repository, ruff and ty read only the second."""


def make_folder(folder: Path) -> None:
    """Make a `.nola` folder that only its owner can read, and that git and other tools ignore. Raises OSError."""
    folder.mkdir(mode=0o700, exist_ok=True)
    for name in IGNORE_FILES:
        if not os.path.lexists(folder / name):
            (folder / name).write_text("*\n", encoding="utf-8")


def code_stamp(command: Path, *programs: Path) -> str:
    """For a cache's key. It changes with the compiler, the tree, the code in a command's folder, and each program."""
    homes = command, Path(__file__).parent / "tree", Path(nola_core.__file__).parent / "compiler"
    files = sorted(str(file) for home in homes for file in home.rglob("*.py"))
    statuses = {name: os.stat(name) for name in (*files, *map(str, programs))}
    return ascii([(name, status.st_size, status.st_mtime_ns) for name, status in statuses.items()])
