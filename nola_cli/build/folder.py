"""Writing a build to a folder.

- A file there is *ours* only while its hash is in the folder's manifest. No other file is replaced or deleted.
- Every refusal comes before the first write.
- The manifest takes the new hashes before the files change, and drops the old ones after. So wherever a build is cut
  short, each file is whole and known, and the next build finishes the job.
- No link under the folder is followed.
"""

import contextlib
import hashlib
import json
import os
import stat
from pathlib import Path

from nola_cli.build.contents import Item
from nola_cli.files import file_error, write_atomically
from nola_cli.output import note, short_path
from nola_cli.project import MANIFEST
from nola_core.errors import NolaError

Hashes = dict[str, list[str]]


def write(out: Path, items: dict[str, Item], *, drop_stale: bool = True) -> None:
    """Bring `out`, a real path, up to date with `items`."""
    try:
        _write(out, items, drop_stale)
    except OSError as error:
        raise file_error("write", error.filename or out, error) from None


def _write(out: Path, items: dict[str, Item], drop_stale: bool) -> None:
    known = _read_manifest(out)
    stale = [name for name in known if name not in items and drop_stale]
    stale = [name for name in stale if _is_direct(out, name) and _hash_of(out / name) in known[name]]
    ours = {name: hashes for name, hashes in known.items() if name not in items and not drop_stale}
    pending = []
    for name, item in items.items():
        if not _is_direct(out, name):
            message = f"{short_path(out / name)} is a link, or stands behind one, and a build follows none"
            raise NolaError("NOLA3036", message, hint="remove the link, or name another folder with --out")
        old, new, written = _hash_of(out / name), hashlib.sha256(item.read()).hexdigest(), known.get(name, [])
        if old == "" and _is_emptied_by(out / name, [out / each for each in stale]):
            old = None
        if old == new and not written:
            continue
        if old is None or old in written or old == new:
            pending += [name] if old != new else []
        elif new in written and not name.endswith(".py"):
            note(f"kept {short_path(out / name)}: it has changed since it was built, and its source has not")
        else:
            why = "has changed since it was built" if written else "was not written by nola build"
            hint = "move or delete it, or name another folder with --out"
            raise NolaError("NOLA3036", f"{short_path(out / name)} {why}, and would be replaced", hint=hint)
        ours[name] = [new]

    out.mkdir(parents=True, exist_ok=True)
    if pending:
        _write_manifest(out, {name: sorted({*known.get(name, []), *ours.get(name, [])}) for name in known | ours})
    for name in stale:
        _delete(out, name)
    for name in pending:
        _put(out / name, items[name])
    for name in ours.keys() & items.keys() - set(pending):
        (out / name).chmod(_mode_of(items[name]))
    if pending or ours != known:
        _write_manifest(out, ours)


def _put(path: Path, item: Item) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    mask = os.umask(0o077)  # so that others cannot read the copy of a private file while it is written
    try:
        write_atomically(path, item.read(), sync=False)
    finally:
        os.umask(mask)
    path.chmod(_mode_of(item))


def _mode_of(item: Item) -> int:
    return item.origin.stat().st_mode & 0o777 | stat.S_IWUSR


def _is_direct(out: Path, name: str) -> bool:
    """Whether the name leads into `out` with no link and no `..` on the way."""
    path = str(out / name)
    return os.path.normcase(os.path.realpath(path)) == os.path.normcase(path) and path.startswith(os.path.join(out, ""))


def _hash_of(path: Path) -> str | None:
    """None if nothing is there, and "" if it is not a file."""
    if not path.is_file():
        return "" if os.path.lexists(path) else None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_emptied_by(folder: Path, files: list[Path]) -> bool:
    """Whether deleting these files would leave the folder empty."""
    return {folder, *folder.rglob("*")} <= {path for file in files for path in (file, *file.parents)}


def _delete(out: Path, name: str) -> None:
    (out / name).unlink()
    with contextlib.suppress(OSError):
        for folder in Path(name).parents[:-1]:
            (out / folder).rmdir()


def _read_manifest(out: Path) -> Hashes:
    hint = f"delete {short_path(out)}, if it holds only a build, or name another folder with --out"
    refusal = NolaError("NOLA3036", f"{short_path(out / MANIFEST)} is not a list of built files", hint=hint)
    if not _is_direct(out, MANIFEST):
        raise refusal
    try:
        files = json.loads((out / MANIFEST).read_bytes())["files"]
        return {name: [each for each in hashes if each] for name, hashes in files.items() if "\0" not in name}
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise refusal from None


def _write_manifest(out: Path, files: Hashes) -> None:
    write_atomically(out / MANIFEST, json.dumps({"files": dict(sorted(files.items()))}).encode() + b"\n")
