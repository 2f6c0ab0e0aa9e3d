"""Feeding the view: from a program as it runs, or from a trace that is over."""

import contextlib
import os
import re
import shutil
import signal
import time
from collections.abc import Iterable

from nola_cli.console import child
from nola_cli.console.store import Record, Trace
from nola_cli.processes import kill_group, signal_group
from nola_core.errors import NolaError
from nola_core.observe.trace import FOLDER_VARIABLE, MARK, UNMARKED

_TICK = 0.08
_GRACE_SECONDS = 0.7
"""For the program's `finally` blocks, after Ctrl-C. A second Ctrl-C ends it."""
_MARKS = re.compile(re.escape(MARK) + rb"([\w-]{1,40});(\d{1,15})\a")
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]


def show_last(verbose: bool) -> None:
    trace = Trace.last()
    show_records(trace.take(trace.lengths()), verbose)


def show_records(records: Iterable[Record], verbose: bool) -> None:
    """Print a run that is over, from its records in order. `nola_core.observe.trace` says what a record holds.

    A last record of the kind `run_end` gives the exit code, as `status`. Without one, the run is shown as cut short.
    """
    from nola_cli.console.screen import Screen
    from nola_cli.console.view import View

    view = View(Screen(), verbose)
    for record in records:
        view.record({"process": "", **record})
        view.screen.flush()
    view.finish()


def watch(command: list[str], verbose: bool) -> int:
    """Run the command to its end, and return its exit code as a shell would."""
    trace = Trace.new()
    trace.note("run_start")
    stops: list[int] = []

    def stop(number: int, _: object) -> None:
        stops.append(number)
        if len(stops) > 1:  # This also gets us out of a write that no one reads.
            raise SystemExit(128 + number)

    with contextlib.ExitStack() as stack:
        for number in _STOPS:
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                stack.callback(signal.signal, number, signal.signal(number, stop))
        try:
            program = child.start(command, stack, {**os.environ, FOLDER_VARIABLE: str(trace.folder)})
        except NolaError:
            shutil.rmtree(trace.folder, ignore_errors=True)  # It was no run, so `--last` shows the one before.
            raise
        try:
            return _Watcher(program, trace, verbose).run(stops)
        except BaseException:
            kill_group(program.process)
            raise


class _Watcher:
    def __init__(self, program: child.Child, trace: Trace, verbose: bool) -> None:
        # Loaded only now, while the program is starting.
        from nola_cli.console.screen import Screen
        from nola_cli.console.view import View

        self.program, self.trace = program, trace
        self.view = View(Screen(), verbose)
        self._unread = b""

    def run(self, stops: list[int]) -> int:
        try:
            return self._follow(stops)
        except BaseException:
            self.view.screen.abandon()
            raise

    def _follow(self, stops: list[int]) -> int:
        program, view = self.program, self.view
        next_tick, deadline = 0.0, float("inf")
        while program.process.poll() is None and time.monotonic() < deadline:
            if stops and deadline == float("inf"):
                signal_group(program.process, stops[0])
                deadline = time.monotonic() + _GRACE_SECONDS
            due = time.monotonic() >= next_tick
            now = time.time()
            busy = self._catch_up()
            if due:
                next_tick = time.monotonic() + _TICK
                view.tick(now)
            view.draw(now)
            if not busy:  # Waking for each small write would take time from the program.
                time.sleep(0.004)
            program.wait(max(next_tick - time.monotonic(), 0))
        if stops:
            kill_group(program.process)
        status = 128 + stops[0] if stops else program.process.returncode
        status = 128 - status if status < 0 else status
        self.trace.note("run_end", status=status)
        self._catch_up(last=True)
        view.finish()
        return status

    def _catch_up(self, last: bool = False) -> bool:
        """Show output and events in the order in which they happened. Returns whether there was much output."""
        # Lengths come first: whatever was printed before those events is then in the output that is read next.
        lengths = self.trace.lengths()
        fresh = self.program.read()
        *pieces, rest = _MARKS.split(self._unread + fresh)
        # With no marks to go by, an event is most likely older than output, which never waits long to be read.
        marked = {name: length for name, length in lengths.items() if name.endswith(UNMARKED)}
        for output, name, length in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            if output:
                self._show(marked, output)
                marked = {}
            marked[name.decode()] = max(int(length), marked.get(name.decode(), 0))
        cut = rest.rfind(b"\x1b", -80) if fresh and not last else -1
        if cut < 0 or not MARK.startswith(rest[cut : cut + len(MARK)]):  # No mark is split between two reads.
            cut = len(rest)
        self._show(marked, rest[:cut])
        self._unread = rest[cut:]
        self._show(lengths, b"")
        return len(fresh) > 1000

    def _show(self, lengths: dict[str, int], output: bytes) -> None:
        for record in self.trace.take(lengths):
            self.view.record(record)
        if output:
            self.view.output(output)
