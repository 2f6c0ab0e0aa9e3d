"""Starting and stopping the user's program in a child process, for `nola run --watch` and `nola console`.

Except on Windows the child leads a process group, so that whatever it started is stopped with it.
"""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path


def run_command(
    entry: Path, arguments: list[str], model: str | None, dry_run: bool = False, module: bool = False
) -> list[str]:
    """The command line of a `nola run` under this same Python."""
    flags = [*(["--dry-run"] if dry_run else []), *([f"--model={model}"] if model else []), *(["-m"] if module else [])]
    return [sys.executable, "-m", "nola_cli", "run", *flags, "--", str(entry), *arguments]


def signal_group(child: subprocess.Popen[bytes], number: int) -> None:
    """Windows has no groups, and sends Ctrl-C to every process of the console by itself."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)


def kill_group(child: subprocess.Popen[bytes]) -> None:
    """End the program and all that it started, and wait for it."""
    if sys.platform != "win32":
        signal_group(child, signal.SIGKILL)
    elif child.poll() is None:
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(child.pid)], capture_output=True, check=False)
    child.wait()
