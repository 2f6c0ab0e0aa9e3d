"""The files that no build ships: secrets, databases, cached answers and what git ignores."""

import codecs
import os
import re
import subprocess
import tomllib
from collections.abc import Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from nola_cli.files import DRAFT, file_error
from nola_cli.output import note
from nola_cli.project import FOREIGN_MARKS, SKIPPED, read_ignore_file
from nola_core.errors import NolaError
from nola_providers.ledger.reading import read

SECRET, DATABASE, CACHE, IGNORED = "secrets", "databases", "cached answers", "ignored by git"

# In the syntax of .gitignore, and matched against paths in lower case.
_SECRET_NAMES = """
    .env* *.env *.env.* .flaskenv .netrc _netrc .pgpass .my.cnf .pypirc .npmrc .git-credentials .htpasswd .boto .s3cfg
    .aws/ .azure/ .ssh/ .gnupg/ .kube/ .secrets* kubeconfig id_rsa* id_dsa* id_ecdsa* id_ed25519*
    *.key *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx *.tfvars *.tfstate *.tfstate.* *.secret *.token
    secrets/ secrets.* credentials credentials.* client_secret*.json token.json api_key api_key.* **/.docker/config.json
    !*.pub !*.md !*.html !*.js !*.css !*.svg
"""
_DATABASE_NAMES = "*.db *.db3 *.sqlite *.sqlite3 *.duckdb *.duckdb.wal *.rdb *.mdb *.db-* *.sqlite-* *.sqlite3-*"
_NAMES = {SECRET: _SECRET_NAMES, DATABASE: _DATABASE_NAMES}
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\[rn])+[\w+/-]{8}")
_BESIDE_A_DATABASE = re.compile(r"(.+)-(?:wal|shm|journal|locks)")
_SQLITE_HEADER = b"SQLite format 3\0"
_BYTES_READ = 64_000
_NAMES_SHOWN = 12


def private_files(root: Path, found: list[Path]) -> dict[Path, str]:
    """Why each private file or folder under `root` is left out. `found` is what `walk` gave for `root`."""
    by_name = {reason: GitIgnoreSpec.from_lines(names.split()) for reason, names in _NAMES.items()}
    included, (top, excluded) = _included(root), _git_excludes(root)
    reasons = dict.fromkeys(_passed_over(root, found), IGNORED)
    for path in found:
        name = path.relative_to(root).as_posix()
        if included.match_file(name):
            continue
        if excluded.match_file(path.relative_to(top)):
            reasons[path] = IGNORED
        elif path.suffix not in (".py", ".pyn"):
            named = (reason for reason, spec in by_name.items() if spec.match_file(name.lower()))
            if reason := next(named, None) or _reason_in_content(path):
                reasons[path] = reason
    return reasons


def report(root: Path, left_out: dict[Path, str]) -> None:
    for reason in (SECRET, DATABASE, CACHE, IGNORED):
        if paths := sorted(path for path in left_out if left_out[path] == reason):
            names = [path.relative_to(root).as_posix() + "/" * path.is_dir() for path in paths[:_NAMES_SHOWN]]
            more = f", and {len(paths) - len(names):,} more" if len(paths) > len(names) else ""
            note(f"left out ({reason}): {', '.join(names)}{more}")
    if {SECRET, DATABASE, CACHE} & {reason for path, reason in left_out.items() if not path.name.startswith(".env")}:
        note('help: to ship a private file, name it in pyproject.toml: [tool.nola.build] include = ["FILE"]')


def _reason_in_content(path: Path) -> str | None:
    start = _start_of(path)
    if _is_database(path, start):
        return DATABASE
    if _PRIVATE_KEY.search(start):
        return SECRET
    return CACHE if _is_cache(path, start) else None


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_BYTES_READ)
    except OSError as error:
        raise file_error("read", path, error) from None


def _is_database(path: Path, start: bytes) -> bool:
    """Whether this is a SQLite file, or one that belongs to it. The newest rows may be only in its `-wal` file."""
    if start.startswith(_SQLITE_HEADER):
        return True
    beside = _BESIDE_A_DATABASE.fullmatch(path.name)
    database = path.parent / beside[1] if beside else None
    return database is not None and database.is_file() and _start_of(database).startswith(_SQLITE_HEADER)


def _is_cache(path: Path, start: bytes) -> bool:
    """Whether this is a ledger that `cached` has written to, and so holds the prompts of real work."""
    if not start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b'{"v":'):
        return False
    return any(recording.by_cached for recording, _ in read(path, on_error=lambda error: None))


def _passed_over(root: Path, found: list[Path]) -> Iterator[Path]:
    """What `walk` left out because of a .gitignore. Caches, environments and earlier builds are not worth naming."""
    folders = {root} | {folder for path in found for folder in path.parents if folder.is_relative_to(root)}
    kept = folders.union(found)
    for folder in folders:
        for path in folder.iterdir():
            if path in kept or path.name in SKIPPED or DRAFT.fullmatch(path.name):
                continue
            if path.is_file() or (path.is_dir() and not path.is_symlink() and _holds_own_files(path)):
                yield path


def _holds_own_files(folder: Path) -> bool:
    if any((folder / mark).exists() for mark in FOREIGN_MARKS):
        return False
    return any(
        files for parent, _, files in os.walk(folder) if SKIPPED.isdisjoint(Path(parent).relative_to(folder).parts)
    )


def _included(root: Path) -> GitIgnoreSpec:
    path = root / "pyproject.toml"
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path.is_file() else {}
        patterns = settings.get("tool", {}).get("nola", {}).get("build", {}).get("include", [])
        if not isinstance(patterns, list) or not all(isinstance(pattern, str) for pattern in patterns):
            raise ValueError("`include` is not a list of strings")
        return GitIgnoreSpec.from_lines(patterns)
    except (OSError, ValueError, AttributeError) as error:
        hint = 'correct the file. The setting is written [tool.nola.build] include = ["data/catalog.db"]'
        raise NolaError("NOLA3036", f"cannot read the build's settings: {error}", path=str(path), hint=hint) from None


def _git_excludes(root: Path) -> tuple[Path, GitIgnoreSpec]:
    """The repository's top folder, and what git ignores there besides the .gitignore files."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return root, GitIgnoreSpec([])
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git", "ignore")
    personal = _git(top, "config", "--path", "core.excludesFile") or usual
    local = _git(top, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude"
    spec = GitIgnoreSpec([])
    for path in filter(Path.is_file, [top / personal, top / local]):
        spec += read_ignore_file(path)
    # A project in a folder that is ignored as a whole is still built.
    return top, GitIgnoreSpec([]) if root != top and spec.match_file(f"{root.relative_to(top)}/") else spec


def _git(folder: Path, *arguments: str) -> str:
    """What git prints, or "" if it fails or is not installed."""
    try:
        return os.fsdecode(subprocess.run(["git", *arguments], cwd=folder, capture_output=True).stdout).strip()
    except OSError:
        return ""
