"""Showing why a program ended, in the user's own lines. NOLA_DEBUG=1 shows Python's whole traceback instead."""

import linecache
import os
import select
import sys
import sysconfig
import traceback

import nola_core
from nola_cli.output import note, print_diagnostic, print_error, short_path
from nola_core.diagnostic import Diagnostic
from nola_core.errors import NolaError, NolaSyntaxError, set_traceback, traceback_of

_HOME = os.path.dirname(os.path.dirname(nola_core.__file__))
_OURS = (
    *(os.path.join(_HOME, package, "") for package in ("nola_cli", "nola_core", "nola_providers", "nola_router")),
    "<frozen importlib",
    "<frozen runpy",
)
_LIBRARIES = ("<", *(os.path.join(sysconfig.get_path(name), "") for name in ("stdlib", "purelib", "platlib")))
_CALLERS_SHOWN = 5


def report(error: BaseException) -> None:
    if isinstance(error, BrokenPipeError) and _output_is_closed():
        raise error
    if sys.stdout and not sys.stdout.closed:
        sys.stdout.flush()
    if os.environ.get("NOLA_DEBUG") == "1":
        traceback.print_exception(error)
        return
    _hide_our_frames(error)
    if not isinstance(error, NolaError) or sys.excepthook is not sys.__excepthook__:
        sys.excepthook(type(error), error, error.__traceback__)
        if advice := _advice(error):
            note(f"help: {advice}")
    elif isinstance(error, NolaSyntaxError):
        print_error(error)
    else:
        _report_coded(error)


def _advice(error: BaseException) -> str:
    """A hint for those of Python's own errors that come from a misuse of Nola."""
    if isinstance(error, ImportError) and "no known parent package" in str(error):
        return "run a module of a package by its name, as in `nola run -m app.cli`"
    if isinstance(error, AttributeError) and error.name == "run":
        last = traceback.extract_tb(error.__traceback__)[-1]
        if last.filename.endswith(".pyn") and ".run" not in (last.line or ""):  # Then `ask` called it.
            return (
                "`ask` needs an intent. Words that are in a str go in a text: ask `${words}`. "
                "For the model to fill an argument, give its text a type: `the words`: str"
            )
    return ""


def _report_coded(error: NolaError) -> None:
    cause = error.__cause__
    while isinstance(cause, NolaError):
        cause = cause.__cause__
    if cause and _users_frames(cause):
        traceback.print_exception(cause)
        print(file=sys.stderr)

    frames = _users_frames(error)
    diagnostic = error.diagnostic
    if frames and not diagnostic.path:
        diagnostic = diagnostic._replace(path=frames[-1].filename, line=frames[-1].lineno or 0)
    print_diagnostic(_with_source(diagnostic))
    callers = [frame for frame in frames if (frame.filename, frame.lineno) != (diagnostic.path, diagnostic.line)]
    for frame in callers[::-1][:_CALLERS_SHOWN]:
        note(f"called from {short_path(frame.filename)}:{frame.lineno}")


def _with_source(diagnostic: Diagnostic) -> Diagnostic:
    # Only the program is quoted: a line of the config, of .env or of a ledger may hold what should stay out of a log.
    config = getattr(sys.modules.get("nola_config"), "__file__", None)
    if diagnostic.source_line or diagnostic.path == config or not diagnostic.path.endswith((".py", ".pyn")):
        return diagnostic
    return diagnostic._replace(source_line=linecache.getline(diagnostic.path, diagnostic.line))


def _users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_LIBRARIES)]


def _hide_our_frames(error: BaseException) -> None:
    """Remove Nola's frames from this error's traceback, and from those of its causes and members."""
    pending, seen = [error], set()
    while pending:
        error = pending.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        kept = [entry for entry in traceback_of(error) if not entry.tb_frame.f_code.co_filename.startswith(_OURS)]
        set_traceback(error, kept)
        pending += [linked for linked in (error.__cause__, error.__context__) if linked is not None]
        pending += error.exceptions if isinstance(error, BaseExceptionGroup) else ()


def _output_is_closed() -> bool:
    """Whether the broken pipe is standard output, as in `nola run | head`, and not one of the program's sockets."""
    if sys.platform == "win32":
        return False
    poll = select.poll()
    poll.register(1, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))
