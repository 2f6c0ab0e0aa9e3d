"""Finding and loading `nola.config.py`, and the `.env` beside it."""

from __future__ import annotations

import contextvars
import os
import stat
import sys
import types
from pathlib import Path

from nola_core.errors import Misuse, NolaError, hide_our_frames, traceback_of, user_place

CONFIG_FILE = "nola.config.py"
_FROM_DOTENV = "NOLA_DOTENV"  # Names what `.env` set, so that child processes know it too.

_folders: list[Path] = []
_loading: contextvars.ContextVar[Path | None] = contextvars.ContextVar("nola_config_file", default=None)


def search_from(*folders: str | os.PathLike[str]) -> None:
    """Look for the config upward from these folders, and not from the entry script's."""
    _folders[:] = [Path(folder).absolute() for folder in folders]


def find_config(*folders: str | os.PathLike[str]) -> Path | None:
    if named := os.environ.get("NOLA_CONFIG"):
        return Path(named).absolute()
    for start in [Path(os.path.abspath(folder)) for folder in folders] or _folders or _default_folders():
        for folder in (start, *start.parents):
            if _is_trusted(folder / CONFIG_FILE):
                return folder / CONFIG_FILE
            if os.path.exists(folder / "pyproject.toml") or os.path.exists(folder / ".git"):
                break
    return None


def find_config_near(source: str) -> Path | None:
    """The config in or above a source file's folder, unless a command or pytest has said where to look."""
    return None if _folders or not os.path.isfile(source) else find_config(os.path.dirname(os.path.realpath(source)))


def _default_folders() -> list[Path]:
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if not script or script == "<stdin>" or ("PYTEST_CURRENT_TEST" in os.environ and "pytest" in sys.modules):
        return [Path.cwd()]
    folders = [Path(os.path.realpath(script)).parent]
    # A server such as uvicorn is installed in the environment, which may lie inside some other project.
    if folders[0].is_relative_to(os.path.realpath(sys.prefix)) and os.path.isfile(
        asking := user_place(sys._getframe())[0]
    ):
        folders.insert(0, Path(os.path.realpath(asking)).parent)
    return folders


def _is_trusted(path: Path) -> bool:
    """Whether the file exists, and could not have been planted by another user."""
    if not os.path.isfile(path):
        return False
    if sys.platform == "win32" or not path.parent.stat().st_mode & stat.S_IWOTH:
        return True
    return {path.lstat().st_uid, path.stat().st_uid} == {os.geteuid()}


def load_env(folder: str | os.PathLike[str]) -> None:
    """Set what the folder's `.env` names and the environment lacks. Values are taken as written."""
    path = Path(folder, ".env")
    if not _is_trusted(path):
        return
    from dotenv.parser import parse_stream

    hint = "save it as UTF-8, with one NAME=value on each line"
    try:
        with path.open(encoding="utf-8-sig") as file:
            lines = list(parse_stream(file))
    except (OSError, UnicodeDecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise NolaError("NOLA3003", f"cannot read .env: {reason}", path=str(path), hint=hint) from None
    for line in lines:
        text = line.original.string
        if line.error or "\0" in text or "=" in (line.key or ""):
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            if text.lstrip().startswith(("<<<<<<<", "=======", ">>>>>>>")):
                hint = "resolve the git conflict, and delete its markers"
            raise NolaError("NOLA3003", "this line is not NAME=value", path=str(path), line=number, hint=hint)
    new = {line.key: line.value for line in lines if line.key and line.value is not None and line.key not in os.environ}
    try:
        os.environ.update(new)
    except UnicodeEncodeError as error:
        message = f"this file holds a character that the locale's encoding, {error.encoding}, lacks"
        raise NolaError("NOLA3003", message, path=str(path), hint="set PYTHONUTF8=1, or use a UTF-8 locale") from None
    os.environ[_FROM_DOTENV] = " ".join([*os.environ.get(_FROM_DOTENV, "").split(), *new])


def from_dotenv(name: str) -> bool:
    return name.upper() in os.environ.get(_FROM_DOTENV, "").upper().split()


def relative_to_config(path: str | os.PathLike[str]) -> Path:
    """Make a path absolute: against the config file that is being loaded, or else the working directory."""
    config = _loading.get()
    return Path(os.path.abspath(config.parent / path if config else path))


def run_config_file(path: str | os.PathLike[str]) -> object:
    """Run a config file, and return what it set `config` to."""
    path = Path(os.path.abspath(path))
    if _loading.get() == path:
        raise _invalid(path, "the config makes an ask while it loads", "move that ask out of the config")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise _invalid(path, f"cannot read the config: {error.strerror}", "correct or unset NOLA_CONFIG") from None
    load_env(path.parent)
    module = sys.modules["nola_config"] = types.ModuleType("nola_config")
    module.__file__ = str(path)
    token = _loading.set(path)
    sys.path.append(str(path.parent))  # A config may import its neighbours, wherever the entry script is.
    try:
        exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise _failure(path, source, error) from None
    finally:
        sys.path.remove(str(path.parent))
        _loading.reset(token)
    return vars(module).get("config")


def _failure(path: Path, source: bytes, error: Exception) -> NolaError:
    """Name the config's line, but do not quote it: it may hold a key."""
    line = error.lineno or 0 if isinstance(error, SyntaxError) and error.filename == str(path) else 0
    for entry in traceback_of(error):
        if entry.tb_frame.f_code.co_filename == str(path):
            line = entry.tb_lineno
    if isinstance(error, NolaError):
        if isinstance(error, Misuse) or not error.diagnostic.path:  # A module that it imports may hold a key too.
            error.diagnostic = error.diagnostic._replace(path=str(path), line=line)
        hide_our_frames(error)
        return error
    hint = "correct that line of the config"
    if any(each.startswith(b"<<<<<<< ") for each in source.splitlines()):
        hint = "resolve the git conflict, and delete its markers"
    elif b"\0" in source or (isinstance(error, SyntaxError) and "codec can't decode byte" in error.msg):
        hint = "save the file as UTF-8"
    reason = error.msg if isinstance(error, SyntaxError) else error
    return _invalid(path, f"the config failed to load: {type(error).__name__}: {reason}", hint, line)


def _invalid(path: Path, message: str, hint: str, line: int = 0) -> NolaError:
    return NolaError("NOLA3003", message, hint=hint, path=str(path), line=line)
