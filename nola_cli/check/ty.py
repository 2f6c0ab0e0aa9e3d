"""Run ty over the mirror. Unless it gives a whole answer, the check fails."""

import json
import os
import subprocess
from collections import defaultdict
from typing import Literal, NamedTuple

from nola_cli.check.mirror import Mirror
from nola_cli.check.settings import READ_HERE
from nola_core.errors import NolaError

SETTINGS = "<settings>"
_FATAL = ("panic", "io")


class Complaint(NamedTuple):
    """One of ty's findings, at a place in the mirror. Lines and columns count characters from 1."""

    rule: str
    message: str
    severity: Literal["error", "warning"]
    start: tuple[int, int]
    end: tuple[int, int]


def ty_command(*arguments: str) -> list[str]:
    from ty import find_ty_bin

    try:
        return [find_ty_bin(), *arguments]
    except FileNotFoundError:
        raise ty_failed("its program is not installed") from None


def ty_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in READ_HERE}


def ty_failed(why: str, detail: str = "") -> NolaError:
    hint = "correct what it names in your ty settings or Python environment, or install ty again"
    return NolaError("NOLA3036", f"types were not checked, because ty failed: {why}", detail=detail, hint=hint)


def run_ty(mirror: Mirror, paths: list[str]) -> dict[str, list[Complaint]]:
    """ty's findings, by the path of the user's file. Its warnings about the settings are under SETTINGS."""
    # The environment is in the mirror's settings too, but ty reads none of those for a script with inline metadata.
    options = ["--output-format=gitlab", "--no-progress", "--color=never", f"--python={mirror.settings.python}"]
    command = ty_command("check", *options, "--", *paths)
    # In GitLab's own CI, the paths of this format would be relative to that variable.
    environment = {**ty_environment(), "CI_PROJECT_DIR": str(mirror.folder)}
    try:
        done = subprocess.run(
            command, cwd=mirror.folder, env=environment, capture_output=True, encoding="utf-8", errors="replace"
        )
    except OSError as error:
        raise ty_failed(str(error)) from None
    said = done.stderr.strip().replace(str(mirror.folder), str(mirror.settings.root))
    try:
        entries = json.loads(done.stdout)
    except ValueError:
        entries = None
    if not isinstance(entries, list) or done.returncode not in ((0, 1) if entries else (0,)):
        fatal = [entry["description"] for entry in entries or () if entry["check_name"] in _FATAL]
        raise ty_failed(f"it ended with code {done.returncode}", "\n".join([said, *fatal]).strip())

    complaints = defaultdict(list)
    for entry in entries:
        rule, place = entry["check_name"], entry["location"]
        message = entry["description"].removeprefix(f"{rule}: ")
        severity: Literal["error", "warning"] = "warning" if entry["severity"] in ("info", "minor") else "error"
        name = os.fsdecode(place["path"].encode("utf-8"))  # As Python spells it, in any locale.
        path = mirror.originals.get(os.path.normpath(mirror.folder / name))
        if path is None:
            if severity == "error":
                raise ty_failed(message)
            complaints[SETTINGS].append(Complaint(rule, message, severity, (0, 0), (0, 0)))
            continue
        start, end = (
            (place["positions"][side]["line"], place["positions"][side]["column"]) for side in ("begin", "end")
        )
        complaints[path].append(Complaint(rule, message, severity, start, end))
    return complaints
