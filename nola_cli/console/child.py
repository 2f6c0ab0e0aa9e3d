"""The watched program, with its output and input passing through us.

On a terminal it gets a pseudo-terminal, so that it behaves as it would alone, and what the user types comes back as
its output. Piped, it gets a pipe. It leads a process group, which is how Ctrl-C stops all that it started. Windows
has neither: there the program uses our streams directly.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator

from nola_core.errors import NolaError
from nola_core.observe import trace

_BATCH = 1 << 18  # More than a pipe or a terminal holds.


class Child:
    """The plain form, which shares our streams."""

    def __init__(self, command: list[str], stack: contextlib.ExitStack, env: dict[str, str]) -> None:
        with _starting(command):
            self.process = subprocess.Popen(command, env={**env, "PYTHONUNBUFFERED": "1"})

    def wait(self, seconds: float) -> None:
        """Until there may be something to read."""
        time.sleep(seconds)

    def read(self) -> bytes:
        """At least all that it wrote before this call."""
        return b""


@contextlib.contextmanager
def _starting(command: list[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NolaError(
            "NOLA3036",
            f"cannot start `{command[0]}`: {error.strerror}",
            hint="name a program after `--`, as in `nola console -- python app.py`; to run a file, leave `--` out",
        ) from None


if sys.platform == "win32":
    start = Child
else:
    import fcntl
    import termios

    class Relayed(Child):
        def __init__(self, command: list[str], stack: contextlib.ExitStack, env: dict[str, str]) -> None:
            terminal = os.isatty(1)
            self._keyboard = terminal and _in_foreground()
            self._typed, self._open = b"", True
            self._ours, theirs = os.openpty() if terminal else os.pipe()
            stack.callback(os.close, self._ours)
            os.set_blocking(self._ours, False)
            env = {**env, trace.OUTPUT_VARIABLE: trace.identity(theirs)}
            if terminal:
                self._resize()
                stack.callback(signal.signal, signal.SIGWINCH, signal.signal(signal.SIGWINCH, self._resize))
            else:
                env["PYTHONUNBUFFERED"] = "1"
            if self._keyboard:
                _take_keyboard(stack, theirs)
            try:
                with _starting(command):
                    self.process = subprocess.Popen(
                        command,
                        env=env,
                        stdin=theirs if self._keyboard else None,
                        stdout=theirs,
                        stderr=theirs if trace.identity(2) == trace.identity(1) else None,
                        start_new_session=True,
                        preexec_fn=(lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)) if self._keyboard else None,
                    )
            finally:
                os.close(theirs)

        def _resize(self, *_: object) -> None:
            termios.tcsetwinsize(self._ours, termios.tcgetwinsize(1))

        def wait(self, seconds: float) -> None:
            if not self._open:  # Its output has closed, so it is most likely ending.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(seconds)
                return
            sources = [self._ours, *([0] if self._keyboard and not self._typed else [])]
            readable, _, _ = select.select(sources, [self._ours] if self._typed else [], [], seconds)
            with contextlib.suppress(OSError):
                if 0 in readable:
                    self._typed = os.read(0, 1024)
                    self._keyboard = bool(self._typed)
                if self._typed:
                    self._typed = self._typed[os.write(self._ours, self._typed) :]

        def read(self) -> bytes:
            data = bytearray()
            while self._open and len(data) < _BATCH:
                try:
                    chunk = os.read(self._ours, _BATCH)
                except BlockingIOError:
                    break
                except OSError:  # How Linux says that a terminal has no writer left.
                    chunk = b""
                self._open = bool(chunk)
                data += chunk
            return bytes(data)

    def _in_foreground() -> bool:
        try:
            return os.tcgetpgrp(0) == os.getpgrp()
        except OSError:
            return False

    def _take_keyboard(stack: contextlib.ExitStack, theirs: int) -> None:
        """Leave echo and line editing to the program's terminal. Ctrl-C still comes to us."""
        saved, raw = termios.tcgetattr(0), termios.tcgetattr(0)
        termios.tcsetattr(theirs, termios.TCSANOW, saved)
        raw[0] &= ~(termios.ICRNL | termios.INLCR | termios.IGNCR | termios.IXON)
        raw[1] &= ~termios.OPOST
        raw[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN)
        raw[6][termios.VMIN], raw[6][termios.VTIME] = 1, 0
        raw[6][termios.VSUSP] = os.fpathconf(0, "PC_VDISABLE")  # The program could not be suspended with us.

        def restore() -> None:
            with contextlib.suppress(termios.error):  # The window may have been closed.
                termios.tcsetattr(0, termios.TCSADRAIN, saved)

        stack.callback(restore)
        termios.tcsetattr(0, termios.TCSANOW, raw)

    start: type[Child] = Relayed
