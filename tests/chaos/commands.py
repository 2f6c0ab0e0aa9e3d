"""A project to harm, and `nola` as a job that a shell started."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time

import psutil

from tests.support.cli import NOLA, environment, write_files

CONFIG = """\
from nola_core import define_config
from nola_providers import mock_provider, record, tool_calls


def script(request):
    return "word " * 2000 if len(request.transcript) > 1 else tool_calls(("look", {}))


config = define_config(record(mock_provider(script), "nola.replay.jsonl"))
"""
PROGRAM = """\
def look() -> str:
    return "seen"


for number in range(60):
    ask `a word for` number [look]
    print(number, flush=True)
"""


def project(folder, modules):
    """No module is formatted yet."""
    body = "".join(f"def f{n}( text:str )->int :\n  return ask `the count in` text :int\n" for n in range(12))
    files = {f"part{n % 5}/module{n}.pyn": f"x  =  {n}\n{body}" for n in range(modules)}
    return write_files(folder, {**files, "main.pyn": PROGRAM, "nola.config.py": CONFIG, "pyproject.toml": ""})


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    found = {path.relative_to(folder).as_posix(): path for path in paths}
    return {name: path.read_bytes() for name, path in found.items() if ".nola/" not in name and ".pyc" not in name}


class Job:
    """A command that leads its own process group. Whatever is left of it ends with the `with`."""

    def __init__(self, *args, cwd, env=None, before=None, terminal=None):
        def prepare():
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background job, as this may be, ignores it.
            if before:
                before()

        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.process = subprocess.Popen(
            [*NOLA, *args],
            cwd=cwd,
            env=environment(env),
            stdin=terminal or subprocess.PIPE,
            stdout=terminal or self._output,
            stderr=self._output,
            start_new_session=True,
            preexec_fn=prepare,
        )
        self._family = {psutil.Process(self.process.pid)}

    @property
    def output(self):
        return os.pread(self._output.fileno(), 1 << 20, 0).decode()

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition() and self.process.poll() is None:
            assert time.monotonic() < deadline, self.output
            time.sleep(0.001)

    def family(self):
        """It, and all that it was ever seen to start, as far as they still run."""
        alive = []
        for process in list(self._family):
            with contextlib.suppress(psutil.NoSuchProcess):
                self._family.update(process.children(recursive=True))
        for process in self._family:
            with contextlib.suppress(psutil.NoSuchProcess):
                alive += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
        return alive

    def send(self, number):
        self.family()
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        with self._output, self.process:
            pass
