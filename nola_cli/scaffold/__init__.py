"""`nola create`: work out every file first, then write them all or none. Nothing that exists is ever changed."""

import contextlib
import json
import os
import re
from pathlib import Path

from nola_cli.files import file_error
from nola_cli.output import short_path
from nola_cli.scaffold.origin import own_requirement
from nola_cli.vendors import CLOUD_CREDENTIALS, SUGGESTED
from nola_core.errors import NolaError

STARTERS = {
    "tool-use": "answer questions from a folder of notes; the model chooses the tools",
    "function-calling": "keep an expense book; the model fills in a call's arguments",
    "feature-extraction": "turn invoices in free text into typed records",
    "python-interop": "sort a support inbox from plain Python that imports a .pyn",
    "evaluation": "score a triage on a table of cases, and see what worked examples add",
}
FIRST_COMMANDS = {"evaluation": "nola eval triage.pyn:triage cases.csv --expect team"}
"""What to try first in a starter, if not `nola run`."""
EXAMPLE = "nola_example.pyn"
CONFIG = "nola.config.py"
LEDGER = "nola.replay.jsonl"

_HERE = Path(__file__).parent
_LEFTOVERS = {"__pycache__", "build", "dist", "expenses.csv"}
"""Files that appear in a starter's folder when it is run in a checkout. Like hidden files, they are not copied."""

Files = dict[str, str]


def new_project(name: str, starter: str, provider: tuple[str, str] | None) -> Files:
    files = _starter(starter)
    files[CONFIG] = _config(files[CONFIG], provider)
    files["pyproject.toml"] = _pyproject(files["pyproject.toml"], name, starter, provider[0] if provider else "")
    files["AGENTS.md"] = _read(_HERE / "files" / "agents.md")
    files[".github/workflows/ci.yml"] = _read(_HERE / "files" / "workflow.yml")
    return files


def addition(folder: Path, provider: tuple[str, str] | None) -> Files:
    """A config and one example with its ledger, for a project that has its own other files."""
    starter = _starter("python-interop")
    files = {CONFIG: _config(starter[CONFIG], provider), EXAMPLE: starter["triage.pyn"], LEDGER: starter[LEDGER]}
    if not os.path.lexists(folder / "AGENTS.md"):
        files["AGENTS.md"] = _read(_HERE / "files" / "agents.md")
    return files


def write(folder: Path, files: Files, hint: str) -> None:
    """Write new files. If one is in the way, refuse with `hint`."""
    if taken := sorted(name for name in files if os.path.lexists(folder / name)):
        names = ", ".join(taken[:3]) + (f" and {len(taken) - 3} more" if taken[3:] else "")
        where = short_path(folder) if folder.parts else "this folder"
        raise NolaError("NOLA3036", f"{where} already has {names}, so nothing was written", hint=hint)
    with contextlib.ExitStack() as undo:
        for name, text in files.items():
            path = folder / name
            try:
                for parent in reversed([parent for parent in path.parents if not parent.is_dir()]):
                    parent.mkdir()
                    undo.callback(parent.rmdir)
                with path.open("xb") as file:
                    undo.callback(path.unlink)
                    file.write(text.encode("utf-8"))
            except OSError as error:
                raise file_error("write", error.filename or path, error) from None
        undo.pop_all()


def _starter(name: str) -> Files:
    shipped = _HERE / "templates"
    root = (shipped if shipped.is_dir() else _HERE.parent.parent / "templates") / name
    files = {}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(filter(_belongs, subfolders))
        for path in (Path(folder, name) for name in sorted(filter(_belongs, names))):
            files[path.relative_to(root).as_posix()] = _read(path)
    return files


def _belongs(name: str) -> bool:
    return name == ".gitignore" or not (name.startswith(".") or name.endswith(".egg-info") or name in _LEFTOVERS)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _config(text: str, provider: tuple[str, str] | None) -> str:
    if provider is None:
        return text
    vendor, name = provider
    call = f"{vendor}({_quoted(name)})"
    text = text.replace(f'providers.openai("{SUGGESTED["openai"]}")', f"providers.{call}")
    return text.replace("\nLIVE = False\n", "\nLIVE = True\n")


def _pyproject(text: str, name: str, starter: str, vendor: str) -> str:
    project = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    text = text.replace(f'name = "{starter}"', f'name = "{starter if project in ("", "nola-lang") else project}"')
    requirement = own_requirement()
    if requirement is None:
        lines = "# Add Nola here by its source, as NAME @ URL. Its installer did not record one.\ndependencies = []"
    else:
        if vendor in CLOUD_CREDENTIALS:
            requirement = requirement.replace(" @ ", f"[{vendor}] @ ", 1)
        lines = f"dependencies = [{_quoted(requirement)}]"
        if "file://" in requirement:
            lines = f"# Nola was installed from this machine. For CI, name a URL that it can reach.\n{lines}"
    return text.replace("dependencies = []", lines, 1)


def _quoted(text: str) -> str:
    """A string literal, in Python and TOML alike."""
    return json.dumps(text, ensure_ascii=False)
