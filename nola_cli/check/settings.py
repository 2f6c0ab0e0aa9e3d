"""The user's ty settings and Python environment, and the same again with their paths moved to the mirror."""

import contextlib
import json
import os
import sys
import tomllib
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

from nola_cli.files import file_error
from nola_cli.output import short_path
from nola_cli.project import root_of
from nola_core.errors import NolaError

Table = dict[str, Any]
READ_HERE = ("TY_CONFIG_FILE", "PYTHONPATH")
"""Variables that ty must not see, since they name the real files. They are folded into the mirror's settings."""


def project_root(path: str, guesses: Iterable[Path] = ()) -> Path:
    """As in ty, a member of a workspace belongs to the folder above that holds the ty settings."""
    nearest = root_of(path, guesses)
    for folder in (nearest, *nearest.parents):
        with contextlib.suppress(NolaError):  # `Settings` reports it, if it is the project's own file.
            if _ty_table(folder) is not None:
                return folder
        if (folder / ".git").exists():
            break
    return nearest


class Settings:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._project = _table(read_toml(root / "pyproject.toml"), "project")
        named = os.environ.get("TY_CONFIG_FILE")
        self.file = Path(named or root / ("ty.toml" if (root / "ty.toml").is_file() else "pyproject.toml")).absolute()
        self._ty = read_toml(self.file) if named else _ty_table(root) or {}
        environment = _table(self._ty, "environment")
        self._roots = self._folders(environment.get("root"))
        self._extras = self._folders(environment.get("extra-paths"))
        variable = [Path(os.path.abspath(entry)) for entry in os.getenv("PYTHONPATH", "").split(os.pathsep) if entry]
        self._extras += [folder for folder in variable if folder.is_dir()]
        self._extras += [folder for folder in self._editable() if folder not in (root, root / "src")]
        self.python = self._python(environment.get("python"))
        name = str(self._project.get("name", ""))
        usual = [
            root / "src",
            root / "python",
            *([root / name] if name and (root / name / name).is_dir() else []),
            root,
        ]
        self.search_paths = [str(f) for f in (*self._extras, *(self._roots or usual)) if f.is_relative_to(root)]
        self.required_folders = [Path(folder) for folder in self.search_paths if os.path.isdir(folder)]

    def files_for(self, mirror: Path) -> dict[str, str]:
        """The mirror's ty.toml and pyproject.toml."""

        def moved(folders: list[Path]) -> list[str]:
            return [str(mirror / f.relative_to(self.root) if f in self.required_folders else f) for f in folders]

        ty = deepcopy(self._ty)
        environment = ty["environment"] = _table(ty, "environment")
        environment["python"] = self.python
        for key, folders in (("root", self._roots), ("extra-paths", self._extras)):
            if folders:
                environment[key] = moved(folders)
        if isinstance(environment.get("typeshed"), str):
            environment["typeshed"] = str(self._absolute(environment["typeshed"]))
        # The mirror holds only what was chosen, and lies in a folder that git ignores.
        source = ty["src"] = {**_table(ty, "src"), "respect-ignore-files": False}
        overrides = ty.get("overrides")
        for table in (source, *(overrides if isinstance(overrides, list) else ())):
            for key in ("include", "exclude"):
                if isinstance(table, dict) and isinstance(table.get(key), list):
                    table[key] = [glob[:-1] if str(glob).endswith(".pyn") else glob for glob in table[key]]
        project = {key: self._project[key] for key in ("name", "requires-python") if key in self._project}
        return {"ty.toml": _toml(ty), "pyproject.toml": _toml({"project": project} if project else {})}

    def _python(self, configured: object) -> str:
        if configured is not None:
            return str(self._absolute(str(configured)))
        for folder in (os.environ.get("VIRTUAL_ENV"), self.root / ".venv"):
            if folder and Path(folder, "pyvenv.cfg").exists():
                return os.path.abspath(folder)
        return sys.prefix

    def _editable(self) -> list[Path]:
        """The project's folders that an editable install put on the path. ty would find no `.pyn` in the real ones."""
        from glob import glob
        from sysconfig import get_path

        files = [Path(get_path("purelib"), name) for name in glob("*.pth", root_dir=get_path("purelib"))]
        lines = {line for file in files for line in file.read_text(encoding="utf-8", errors="replace").splitlines()}
        return sorted(Path(line) for line in lines if Path(line).is_relative_to(self.root) and os.path.isdir(line))

    def _folders(self, entries: object) -> list[Path]:
        return [self._absolute(str(entry)) for entry in entries] if isinstance(entries, list) else []

    def _absolute(self, path: str) -> Path:
        return Path(os.path.abspath(self.root / os.path.expanduser(path)))


def _ty_table(folder: Path) -> Table | None:
    if (folder / "ty.toml").is_file():
        return read_toml(folder / "ty.toml")
    tools = _table(read_toml(folder / "pyproject.toml"), "tool")
    return _table(tools, "ty") if "ty" in tools else None


def _table(parent: Table, key: str) -> Table:
    found = parent.get(key)
    return found if isinstance(found, dict) else {}


def read_toml(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise file_error("read", path, error) from None
    except ValueError as error:
        message = f"{short_path(path)} is not valid TOML: {error}"
        raise NolaError("NOLA3036", message, hint="correct that file, as it says how to check the project") from None


def _toml(table: Table) -> str:
    return "".join(f"{_value(key)} = {_value(item)}\n" for key, item in table.items())


def _value(item: object) -> str:
    if isinstance(item, dict):
        return "{" + ", ".join(f"{_value(key)} = {_value(inner)}" for key, inner in item.items()) + "}"
    if isinstance(item, list):
        return "[" + ", ".join(map(_value, item)) + "]"
    return json.dumps(item, ensure_ascii=False, default=str)
