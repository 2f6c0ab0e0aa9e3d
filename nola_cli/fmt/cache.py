"""Which files are known to be formatted. A cache that cannot be read or written counts as empty."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from nola_cli import state
from nola_cli.files import write_atomically
from nola_cli.fmt.ruff import find_ruff_bin
from nola_core.errors import NolaError


class FormattedFiles:
    def __init__(self, root: Path) -> None:
        self._path = root / state.FOLDER / "fmt.json"
        self._tools = state.code_stamp(Path(__file__).parent, Path(find_ruff_bin()))
        self._known: dict[str, str] = {}
        self._is_changed = False
        with contextlib.suppress(OSError, ValueError, TypeError):
            self._known = dict(json.loads(self._path.read_bytes()))

    def _key(self, content: bytes, style: str) -> str:
        return hashlib.sha256(f"{self._tools}\0{style}\0".encode() + content).hexdigest()[:32]

    def has(self, path: Path, content: bytes, style: str) -> bool:
        return self._known.get(str(path)) == self._key(content, style)

    def add(self, path: Path, content: bytes, style: str) -> None:
        self._known[str(path)], self._is_changed = self._key(content, style), True

    def save(self) -> None:
        folder = self._path.parent
        if not self._is_changed or folder.is_symlink() or self._path.is_symlink():
            return
        with contextlib.suppress(OSError, NolaError):
            state.make_folder(folder)
            kept = {path: key for path, key in self._known.items() if os.path.exists(str(path))}
            write_atomically(self._path, json.dumps(kept).encode(), sync=False)
