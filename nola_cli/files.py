"""A user's files, as commands read and write them. A fault is NOLA3036, and a write never leaves half a file."""

import contextlib
import functools
import os
import re
import stat
import time
import zlib
from pathlib import Path

from nola_cli.output import short_path
from nola_core.compiler.sources import MAX_SIZE
from nola_core.errors import NolaError

DRAFT = re.compile(r"\.nola-[0-9a-f]{8}-[0-9a-f]{12}\.tmp")
"""The name of a file that is being written: a checksum of the name that it will have, then a random part."""
_STARTED = time.time()


def source_bytes(path: str | os.PathLike[str]) -> bytes:
    """A source's content. Of one that is too large, only enough for `decode_source` to refuse it."""
    try:
        with open(path, "rb") as file:
            return file.read(min(os.fstat(file.fileno()).st_size, MAX_SIZE) + 1)
    except OSError as error:
        raise file_error("read", path, error) from None


def replace_source(path: Path, before: bytes, after: bytes) -> None:
    """Write a user's file in one step, unless it has changed since it was read as `before`."""
    if source_bytes(path) != before:
        raise NolaError("NOLA3036", f"{short_path(path)} was edited while Nola worked on it", hint="run this again")
    if not os.access(path, os.W_OK):
        raise file_error("write", path, PermissionError("it is read-only"))
    write_atomically(path, after)


def write_atomically(path: Path, content: bytes, *, sync: bool = True) -> None:
    """Replace or make `path` in one step, keeping its mode and any link to it.

    `sync=False` does not wait for the disk, which suits a file that can be made again.
    """
    target = Path(os.path.realpath(path))
    prefix = f".nola-{zlib.crc32(os.fsencode(target.name)):08x}-"
    draft = target.with_name(f"{prefix}{os.urandom(6).hex()}.tmp")
    with contextlib.suppress(OSError):  # A command that was killed here could not remove its own.
        for old in _drafts_in(target.parent):
            if old.name.startswith(prefix) and old.stat().st_mtime < _STARTED:
                old.unlink()
    try:
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        with open(draft, "xb") as file:
            if mode is not None:
                draft.chmod(mode)
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        _replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):
            raise file_error("write", path, error) from None
        raise


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses to replace a file that is open, as in a reader or a virus scanner, so wait for it to close."""
    deadline = time.monotonic() + (5 if os.name == "nt" else 0)
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(0.01)
    os.replace(draft, target)


@functools.cache
def _drafts_in(folder: Path) -> list[Path]:
    return [folder / name for name in os.listdir(folder) if DRAFT.fullmatch(name)]


def file_error(verb: str, path: str | os.PathLike[str], error: OSError) -> NolaError:
    """NOLA3036, for a file that a command cannot "read", "write" or "use"."""
    room = ", and that the disk has room" if verb != "read" else ""
    return NolaError(
        "NOLA3036",
        f"cannot {verb} {short_path(path)}: {error.strerror or error}",
        hint=f"check the path and its permissions{room}",
    )
