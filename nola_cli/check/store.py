"""`.nola/check/`: the mirror and the cached facts, held by one run at a time. Losing it costs only time."""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from nola_cli import state
from nola_cli.check.module import Facts
from nola_cli.files import write_atomically
from nola_core.errors import NolaError


class FactStore:
    def __init__(self, folder: Path, is_kept: bool) -> None:
        self.folder, self._is_kept, self._file = folder, is_kept, folder / "facts.json"
        self._version = ascii((sys.version, str(folder), state.code_stamp(Path(__file__).parent))).encode("ascii")
        self._saved: dict[str, Facts] = {}
        with contextlib.suppress(OSError):
            checksum, _, body = self._file.read_bytes().partition(b"\n")
            if checksum == self._checksum(body):
                self._saved = json.loads(body)
        self.facts = dict(self._saved)

    def save(self, facts: dict[str, Facts]) -> None:
        if self._is_kept and any(self._saved.get(path) is not found for path, found in facts.items()):
            kept = {path: found for path, found in facts.items() if os.path.exists(path)}
            body = json.dumps(kept, separators=(",", ":")).encode("ascii")
            with contextlib.suppress(NolaError):
                write_atomically(self._file, self._checksum(body) + b"\n" + body, sync=False)

    def _checksum(self, body: bytes) -> bytes:
        """It differs if the cache is damaged, or was written by another Nola or Python, or in another folder."""
        return hashlib.sha256(self._version + body).hexdigest().encode("ascii")


@contextlib.contextmanager
def open_store(root: Path) -> Iterator[FactStore]:
    """Lock the project's store. In a project that cannot be written to, use a temporary folder instead."""
    folder = root.resolve() / state.FOLDER / "check"
    with contextlib.ExitStack() as stack:
        try:
            _prepare(folder)
            stack.enter_context(FileLock(folder / "lock"))
        except OSError:
            store = FactStore(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nola-"))).resolve(), False)
        else:
            store = FactStore(folder, True)
        yield store


def _prepare(folder: Path) -> None:
    ignore = folder.parent / ".gitignore"
    # Whatever else is in the mirror gets deleted, so it must not be a link to somewhere that matters.
    if any(os.path.realpath(path) != str(path) for path in (folder / "mirror", folder / "facts.json", ignore)):
        raise OSError("a link")
    state.make_folder(folder.parent)
    (folder / "mirror").mkdir(parents=True, exist_ok=True)
    if not os.access(folder / "mirror", os.W_OK):
        raise PermissionError(folder)
