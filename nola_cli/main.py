"""The entry point: how every command starts and ends."""

import io
import os
import sys

from nola_cli.app import invoke
from nola_cli.output import print_error
from nola_core.errors import NolaError

INTERRUPTED = 130
_GRACE_SECONDS = 0.5


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and (stream.errors == "strict" or stream.encoding == "ascii"):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = dispatch(sys.argv[1:])
        if sys.stdout and not sys.stdout.closed:
            sys.stdout.flush()
    except OSError as error:
        _report_system_error(error)
        status = 1
    if status == INTERRUPTED:
        _stop_waiting_for_threads()
    sys.exit(status)


def dispatch(arguments: list[str]) -> int:
    """Run one command line and return its exit code."""
    try:
        return invoke(arguments)
    except NolaError as error:
        print_error(error)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED


def _report_system_error(error: OSError) -> None:
    """Report a failure such as a full disk. A closed pipe, as in `nola check | head`, is normal."""
    from nola_cli.files import file_error

    if not isinstance(error, BrokenPipeError):
        print_error(file_error("use", str(error.filename or "a file or stream"), error))
    try:
        sys.stdout.flush()
    except OSError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _stop_waiting_for_threads() -> None:
    """Python waits for its threads as it exits, and one may be minutes from a reply. Give them a moment only."""
    import multiprocessing
    import threading

    def leave() -> None:
        for child in multiprocessing.active_children():
            child.kill()
        os._exit(INTERRUPTED)

    if any(not thread.daemon and thread is not threading.main_thread() for thread in threading.enumerate()):
        timer = threading.Timer(_GRACE_SECONDS, leave)
        timer.daemon = True
        timer.start()
