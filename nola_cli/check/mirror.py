"""The project as ty can read it: a folder where each `.pyn` is a lowered `.py`, beside copies of the `.py` files.

ty resolves imports only among files on disk, so nothing less lets a `.py` and a `.pyn` import each other.
"""

import os
from pathlib import Path
from typing import Literal

from nola_cli.check.settings import Settings
from nola_cli.check.workspace import Workspace
from nola_cli.files import file_error

Change = Literal["created", "changed", "deleted"]
SHADOWED = "__pyn"
"""Ends the name of a `.pyn` that has a `.py` beside it. An import finds the `.py`, but both are checked."""


class Mirror:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self.mirrored: dict[str, str] = {}  # a real file's path, and its path here
        self.originals: dict[str, str] = {}
        self._written: dict[str, bytes] | None = None

    def update(self, workspace: Workspace) -> dict[str, Change]:
        """Make the folder hold the workspace's files and no others, and say what that changed."""
        self.settings = workspace.settings
        self.mirrored = {path: self._mirrored_path(path, workspace) for path in workspace.facts}
        self.originals = {copy: path for path, copy in self.mirrored.items()}
        texts = {str(self.folder / name): text for name, text in self.settings.files_for(self.folder).items()}
        texts |= {self.mirrored[path]: facts["text"] for path, facts in workspace.facts.items()}
        wanted = {path: text.encode("utf-8", "replace") for path, text in texts.items()}
        try:
            changes = self._write(wanted, self._survey(wanted) if self._written is None else self._written)
        except OSError as error:
            self._written = None
            raise file_error("write", error.filename or self.folder, error) from None
        self._written = wanted
        return changes

    def selection(self, named: list[str], sources: list[str]) -> list[str]:
        """The paths of the command line, as far as they are in this project, relative to the mirror."""
        root, own = self.settings.root, set(sources)
        if any(root.is_relative_to(path) for path in named):
            folders = [str(self.folder)]
        else:
            inside = [self._moved(path) for path in named if Path(path).is_relative_to(root)]
            folders = [path for path in inside if os.path.isdir(path)]
        files = [self.mirrored[path] for path in named if path in own]
        return [os.path.relpath(path, self.folder) for path in (*folders, *files)]

    def _mirrored_path(self, path: str, workspace: Workspace) -> str:
        if not path.endswith(".pyn"):
            return self._moved(path)
        stem = path.removesuffix(".pyn")
        return self._moved(f"{stem}{SHADOWED if workspace.exists(stem + '.py') else ''}.py")

    def _moved(self, path: str) -> str:
        return os.path.join(self.folder, path[len(str(self.settings.root)) :].lstrip(os.sep)).rstrip(os.sep)

    def _survey(self, wanted: dict[str, bytes]) -> dict[str, bytes]:
        """Read the wanted files that an earlier run left, and delete the rest: even an empty folder can be imported."""
        found = {}
        for folder, folders, files in os.walk(self.folder, topdown=False):
            for name in (*files, *folders):
                path = os.path.join(folder, name)
                if os.path.islink(path) or (name not in folders and path not in wanted):
                    os.unlink(path)
                elif name not in folders:
                    with open(path, "rb") as file:
                        found[path] = file.read()
                elif not os.listdir(path):
                    os.rmdir(path)
        return found

    def _write(self, wanted: dict[str, bytes], present: dict[str, bytes]) -> dict[str, Change]:
        changes: dict[str, Change] = {}
        lasting = {str(self.folder), *(self._moved(str(folder)) for folder in self.settings.required_folders)}

        def make(folder: str) -> None:
            if not os.path.isdir(folder):
                make(os.path.dirname(folder))
                os.mkdir(folder)
                changes[folder] = "created"

        for path in present.keys() - wanted.keys():
            os.unlink(path)
            changes[path] = "deleted"
            while (path := os.path.dirname(path)) not in lasting and not os.listdir(path):
                os.rmdir(path)
                changes[path] = "deleted"
        for folder in lasting:
            make(folder)
        for path, content in wanted.items():
            if present.get(path) != content:
                make(os.path.dirname(path))
                with open(path, "wb") as file:
                    file.write(content)
                changes[path] = "changed" if path in present else "created"
        return changes
