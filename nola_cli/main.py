"""The entry point: how every command starts and ends. `nola run` passes through here, so it imports next to nothing."""

import io
import os
import sys

INTERRUPTED = 130
_GRACE_SECONDS = 0.5


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.errors == "strict":
            stream.reconfigure(errors="backslashreplace")
    try:
        status = dispatch(sys.argv[1:])
        if not sys.stdout.closed:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 1
    if status == INTERRUPTED:
        _stop_waiting_for_threads()
    sys.exit(status)


def dispatch(arguments: list[str]) -> int:
    """Run one command line and return its exit code."""
    from nola_core.errors import NolaError

    try:
        if arguments[:1] == ["run"]:
            from nola_cli.running.options import parse

            if options := parse(arguments[1:]):
                from nola_cli.running import run

                return run(options)
        from nola_cli.app import invoke

        return invoke(arguments)
    except NolaError as error:
        from nola_cli.output import print_error

        print_error(error)
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED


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
