"""Where a project starts, and which files are its own."""

import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nola_cli.files import DRAFT, file_error
from nola_core.errors import NolaError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

ROOT_MARKS = ("pyproject.toml", "ty.toml", ".git")
SKIPPED = frozenset(
    {".git", ".hg", ".svn", ".bzr", ".jj", ".nola", ".venv", ".tox", ".nox", "node_modules", "__pycache__"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis", ".ipynb_checkpoints"}
)
MANIFEST = ".nola-build.json"
FOREIGN_MARKS = frozenset({"pyvenv.cfg", "conda-meta", MANIFEST})
"""A folder that holds one of these is an environment or a build."""

# The .gitignore files in force, nearest first, each with the length of its folder's path.
Rules = tuple[tuple[int, "GitIgnoreSpec"], ...]


def root_of(path: str | os.PathLike[str], guesses: Iterable[Path] = ()) -> Path:
    """The nearest folder with a pyproject.toml, ty.toml or .git.

    Failing that, the nearest with a nola.config.py. Else the first that holds `path` of the working directory and
    `guesses`, else its own folder; or the folder above that, if it is a package.
    """
    start = Path(os.path.abspath(path))
    folders = [start, *start.parents] if start.is_dir() else [*start.parents]
    for marks in (ROOT_MARKS, ("nola.config.py",)):
        for folder in folders:
            if any(os.path.exists(folder / mark) for mark in marks):
                return folder
    likely = (guess for guess in (Path.cwd(), *guesses) if guess not in (guess.parent, Path.home()))
    root = next((guess for guess in likely if guess in folders), folders[0])
    while root != root.parent and any((root / name).exists() for name in ("__init__.py", "__init__.pyn")):
        root = root.parent
    return root


def walk(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Every file under `paths`, once each, as absolute paths in order of name.

    It leaves out what .gitignore files name, version control and cache folders, environments and builds. A path that
    is named outright is never left out. Links to folders are not followed. A missing path is NOLA3036, and so is
    a `.PYN` file, which no import would find and every command would pass over.
    """
    found: set[str] = set()
    for path in map(os.path.abspath, paths):
        if os.path.isdir(path):
            found.update(_files(path, _rules_above(Path(path)), named=True))
        elif os.path.exists(path):
            found.add(path)
        else:
            raise file_error("read", path, OSError(errno.ENOENT, "no such file or folder"))
    for path in found:
        if path[-4:].lower() == ".pyn" != path[-4:]:
            hint = f"rename it to {os.path.basename(path)[:-4]}.pyn"
            raise NolaError("NOLA3036", "Nola finds a source only by a suffix in lower case", path=path, hint=hint)
    return [Path(path) for path in sorted(found)]


def _files(folder: str, rules: Rules, named: bool = False) -> Iterator[str]:
    try:
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
    except OSError as error:
        raise file_error("read", folder, error) from None
    if not named and any(mark in entries for mark in FOREIGN_MARKS):
        return
    if ".gitignore" in entries:
        rules = _with_rules_of(folder, rules)
    for name, entry in entries.items():
        if name in SKIPPED or DRAFT.fullmatch(name):
            continue
        if entry.is_dir(follow_symlinks=False):
            if not _is_ignored(entry.path + os.sep, rules):
                yield from _files(entry.path, rules)
        elif (os.path.isfile(entry) if entry.is_symlink() else entry.is_file()) and not _is_ignored(entry.path, rules):
            yield entry.path


def _rules_above(folder: Path) -> Rules:
    """The rules from the top of the repository down, less those that would hide the whole of `folder`."""
    line = [folder, *folder.parents]
    top = next((above for above in line if os.path.exists(above / ".git")), None) or root_of(folder)
    rules: Rules = ()
    for index in range(line.index(top), 0, -1):
        rules = _with_rules_of(str(line[index]), rules)
        if _is_ignored(str(line[index - 1]) + os.sep, rules):
            rules = ()
    return rules


def _with_rules_of(folder: str, rules: Rules) -> Rules:
    path = Path(folder, ".gitignore")
    if not path.is_file():
        return rules
    return ((len(os.path.join(folder, "")), read_ignore_file(path)), *rules)


def read_ignore_file(path: Path) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        lines = path.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    except OSError as error:
        raise file_error("read", path, error) from None
    patterns: list[Any] = []
    for line in lines:
        try:
            patterns += GitIgnoreSpec.from_lines([line]).patterns
        except ValueError:  # git passes over a pattern that it cannot read, too
            continue
    return GitIgnoreSpec(patterns)


def _is_ignored(path: str, rules: Rules) -> bool:
    for length, spec in rules:
        verdict = spec.check_file(path[length:]).include
        if verdict is not None:
            return verdict
    return False
