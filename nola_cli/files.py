"""Writing a user's files without ever leaving half of one."""

import contextlib
import os
import stat
from pathlib import Path

from nola_cli.output import short_path
from nola_core.errors import NolaError


def write_atomically(path: Path, content: bytes, *, sync: bool = True) -> None:
    """Replace or make `path` in one step, keeping its mode and any link to it. A fault is NOLA3036.

    `sync=False` does not wait for the disk, which suits a file that can be made again.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".nola-{os.urandom(6).hex()}.tmp")
    try:
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        with open(draft, "xb") as file:
            if mode is not None:
                draft.chmod(mode)
            file.write(content)
            if sync:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        if isinstance(error, OSError):
            raise file_error("write", path, error) from None
        raise


def file_error(verb: str, path: str | os.PathLike[str], error: OSError) -> NolaError:
    """NOLA3036, for a file that a command cannot "read", "write" or "use"."""
    room = ", and that the disk has room" if verb != "read" else ""
    return NolaError(
        "NOLA3036",
        f"cannot {verb} {short_path(path)}: {error.strerror or error}",
        hint=f"check the path and its permissions{room}",
    )
