"""`nola run --watch`: run the program in a child process, and start it afresh when a source changes.

This process never loads the config or `.env`, so each start reads them anew.
"""

import contextlib
import os
import signal
import subprocess
import sys
from importlib.util import cache_from_source
from pathlib import Path

import watchfiles

from nola_cli.output import note, short_path
from nola_cli.processes import kill_group, run_command, signal_group
from nola_cli.running import project_folder
from nola_cli.running.entry import Program

_GRACE_SECONDS = 2
_IGNORED_FOLDERS = {"site-packages", "node_modules", "__pycache__"}


def watch(program: Program, model: str | None, dry_run: bool) -> int:
    command = run_command(program.entry, program.arguments, model, dry_run, program.is_module)
    folders = {project_folder(program.entry).resolve(), program.entry.resolve().parent}
    signals: list[int] = []
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _: signals.append(number))

    batches = watchfiles.watch(
        *folders,
        watch_filter=lambda _, path: _is_source(Path(path), folders),
        rust_timeout=100,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    child, started = None, False
    try:
        # The first batch, though empty, shows that the watcher is up: no edit made after the start is missed.
        for batch in batches:
            if signals:
                return 128 + signals[0]
            changed = sorted({path for _, path in batch})
            if changed or not started:
                _stop(child)
                child = None
                _forget_bytecode(changed)
                note(
                    f"nola: {short_path(changed[0])} changed; restarting" if started else "nola: watching; Ctrl-C stops"
                )
                child, started = subprocess.Popen(command, start_new_session=True), True
            elif child and child.poll() is not None:
                _stop(child)
                note(f"nola: ended with exit code {child.returncode}; waiting for a change")
                child = None
    finally:
        _stop(child)
    return 0


def _is_source(path: Path, folders: set[Path]) -> bool:
    if path.name != ".env" and (path.suffix not in (".py", ".pyn") or path.name.startswith(".")):
        return False
    return any(
        not any(part.startswith(".") or part in _IGNORED_FOLDERS for part in path.parent.relative_to(folder).parts)
        for folder in folders
        if path.is_relative_to(folder)
    )


def _forget_bytecode(paths: list[str]) -> None:
    """Python would miss an edit that keeps a file's size and falls within the same second as the last."""
    for path in paths:
        if path.endswith(".py"):
            with contextlib.suppress(OSError):
                os.unlink(cache_from_source(path))


def _stop(child: "subprocess.Popen[bytes] | None") -> None:
    """Interrupt the program, so that its `finally` blocks run, then kill all that is left of its group."""
    if child is None:
        return
    try:
        if sys.platform != "win32":
            signal_group(child, signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_GRACE_SECONDS)
    finally:
        kill_group(child)
