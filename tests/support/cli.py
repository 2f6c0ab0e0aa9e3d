"""Call the `nola` command: in this process, which is quick, or in its own, which `run` and `record` need."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from nola_cli.main import dispatch

NOLA = [sys.executable, "-m", "nola_cli"]
_SETTINGS = ("_API_KEY", "_BASE_URL")


class Result(NamedTuple):
    code: int
    out: str
    err: str


def nola(*args, cwd=".", env=None, input=""):
    """Run a command in this process. Not for one that runs the user's program."""
    stdin, stdout, stderr = (
        io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="", write_through=True)
        for data in (input.encode() if isinstance(input, str) else input, b"", b"")
    )
    with (
        contextlib.chdir(cwd),
        mock.patch.dict(os.environ, env or {}),
        mock.patch.multiple(sys, stdin=stdin, stdout=stdout, stderr=stderr),
    ):
        code = dispatch([str(arg) for arg in args])
    return Result(code, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode())


def nola_process(*args, **options):
    """Run a command in a new process, offline and with none of this machine's keys."""
    return process(*NOLA, *args, **options)


def process(*command, cwd=".", env=None, input="", timeout=120):
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=environment(env),
        input=input,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )
    return Result(done.returncode, done.stdout, done.stderr)


def environment(extra=None):
    kept = {k: v for k, v in os.environ.items() if not k.startswith("NOLA_") and not k.endswith(_SETTINGS)}
    return {**kept, "NOLA_OFFLINE": "1", "PYTHONUTF8": "1", **(extra or {})}


def write_files(folder, files):
    """Write `{relative path: text or bytes}` under `folder`, exactly as given, and return the folder."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder)


def config(model, more=""):
    """The text of a three-line `nola.config.py`, with `model` and `more` as Python source."""
    names = ", ".join(name for name in ("mock_provider", "tool_calls", "record") if name in model) or "openai"
    imports = f"from nola_core import define_config\nfrom nola_providers import {names}"
    return f"{imports}\nconfig = define_config({model}, {more})\n"


def chat(_):
    """A handler for `serve` that answers "live" as a Chat Completions server would."""
    return {"model": "served", "choices": [{"finish_reason": "stop", "message": {"content": "live"}}]}
