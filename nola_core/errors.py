"""The error tree. Each code is explained in docs/errors.md.

NolaError             any coded error
├── NolaSyntaxError   1xxx and 2xxx on import; also a SyntaxError
├── Misuse            a wrong call into Nola, placed where the user made it
└── FixedCodeError    one class for each code that a program may want to catch, such as ProviderError or BudgetExceeded
Suspended             not an Exception: it unwinds a journalled run to the intent that has the journal
Retry                 not an error of ours: what a tool raises to answer the model with a complaint
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, ClassVar

from nola_core.diagnostic import Diagnostic

if TYPE_CHECKING:
    from nola_core.durable.log import WaitingCall
    from nola_core.observe.receipts import Receipt

_OURS = ("nola_core.", "nola_providers.", "nola_router.")
_NEVER_RETRY = "_nola_never_retry"
_NOT_THE_USER = frozenset({"nola_cli", "asyncio", "concurrent", "threading"})


class NolaError(Exception):
    """An error with a stable code, a place in the user's source and a next step."""

    receipt: Receipt | None = None
    worth_retrying: ClassVar[bool] = False
    """Whether an intent's `with_retry` makes another attempt after this."""

    def __init__(
        self, code: str, message: str, *, hint: str = "", detail: str = "", path: str = "", line: int = 0
    ) -> None:
        Exception.__init__(self, message)
        self.diagnostic = Diagnostic(code, message, path, line, detail=detail, hint=hint)

    @property
    def code(self) -> str:
        return self.diagnostic.code

    @property
    def message(self) -> str:
        return self.diagnostic.message

    @property
    def hint(self) -> str:
        return self.diagnostic.hint

    def __str__(self) -> str:
        return self.diagnostic.render()

    def __reduce__(self) -> tuple[Any, ...]:
        state = {**self.__dict__, "args": self.args}
        if self.receipt is not None:
            state["receipt"] = self.receipt.picklable()
        return Exception.__new__, (type(self), *self.args), state


class NolaSyntaxError(NolaError, SyntaxError):
    """A source that does not compile. `diagnostics` holds every finding, and `diagnostic` the first."""

    def __init__(self, first: Diagnostic, *more: Diagnostic) -> None:
        summary = f"{first.code}: {first.message}" + (f"\nhelp: {first.hint}" if first.hint else "")
        place = (
            first.path,
            first.line,
            first.column,
            first.source_line,
            first.end_line or None,
            first.end_column or None,
        )
        SyntaxError.__init__(self, summary, place)
        self.diagnostic = first
        self.diagnostics = (first, *more)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.diagnostics


class FixedCodeError(NolaError):
    """An error whose class decides its code."""

    CODE: ClassVar[str]

    def __init__(self, message: str, *, hint: str = "", detail: str = "") -> None:
        super().__init__(self.CODE, message, hint=hint, detail=detail)


class ReplayMiss(FixedCodeError):
    """The ledger has no recording of this request."""

    CODE = "NOLA3008"


class OutOfTurns(FixedCodeError):
    """The model was still calling tools on its last turn."""

    CODE = "NOLA3020"
    worth_retrying = True


class ToolFailed(FixedCodeError):
    """A tool raised. The original exception is the `__cause__`."""

    CODE = "NOLA3021"
    worth_retrying = True


class InvalidAnswer(FixedCodeError):
    """The answer still did not fit its type after the corrections that are allowed."""

    CODE = "NOLA3024"
    worth_retrying = True


class ModelTimeout(FixedCodeError):
    """The model did not answer in time."""

    CODE = "NOLA3027"
    worth_retrying = True


class Refused(FixedCodeError):
    """The model, or its host's content filter, refused to answer."""

    CODE = "NOLA3028"


class CutOff(FixedCodeError):
    """The reply ended before it was complete."""

    CODE = "NOLA3029"
    worth_retrying = True


class BudgetExceeded(FixedCodeError):
    """A budget is spent, or cannot cover the next request."""

    CODE = "NOLA3030"


class NotApproved(FixedCodeError):
    """A call was not approved, so it did not run."""

    CODE = "NOLA3031"


class LimitExceeded(FixedCodeError):
    """An input is past one of the limits in docs/limits.md."""

    CODE = "NOLA3032"


class McpError(FixedCodeError):
    """An MCP server did not start, or failed."""

    CODE = "NOLA3037"
    worth_retrying = True


class ContextOverflow(FixedCodeError):
    """The request does not fit the model's context window."""

    CODE = "NOLA3039"


class ProviderError(FixedCodeError):
    """A fault of the vendor or of the network.

    `retryable` says whether the same request may succeed later, and `retry_after` how soon.
    """

    CODE = "NOLA3026"
    worth_retrying = True

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        hint: str = "",
        detail: str = "",
    ) -> None:
        hint = hint or "try again later, or name a second model with fallback([...])"
        super().__init__(message, hint=hint, detail=detail)
        self.status = status
        self.retryable = retryable
        self.retry_after = retry_after

    @property
    def refused_key(self) -> bool:
        return self.status in (401, 403)


class Misuse(NolaError):
    """A call into Nola that is wrong in itself. Its place is the line that made the call."""

    def __init__(self, code: str, message: str, *, hint: str) -> None:
        super().__init__(code, message, hint=hint)
        at_caller(self)


class Paused(FixedCodeError):
    """A journalled run waits for a decision on each of `calls`. Run the intent again once they are made."""

    CODE = "NOLA3052"
    key: str
    calls: list[WaitingCall]


class RunChanged(FixedCodeError):
    """The program no longer takes the steps that its journal holds."""

    CODE = "NOLA3053"


class RunBusy(FixedCodeError):
    """Another thread or process is running this key."""

    CODE = "NOLA3054"


class JournalError(FixedCodeError):
    """A journal's store is full, gone or damaged, or does not hold what was asked for."""

    CODE = "NOLA3055"


class NotPending(JournalError):
    """The store is sound, but it has no such run or call, or the call no longer waits for this decision."""

    CODE = "NOLA3056"


class Suspended(BaseException):
    """Unwinds a journalled run that cannot go on, past every `except Exception`. The journalled intent says why."""


class Retry(Exception):
    """Raise this in a tool to send its message to the model, and let the loop go on."""


def missing_extra(extra: str, feature: str) -> NolaError:
    source = "." if find_spec("nola_cli") else "./runtime"  # nola-lang, or nola-runtime
    return NolaError(
        "NOLA3033",
        f"{feature} needs the `{extra}` extra, which is not installed",
        hint=f'install Nola again from its source with that extra, as in: pip install "{source}[{extra}]"',
    )


def nola_errors(error: BaseException | None) -> Iterator[NolaError]:
    """The error itself if it is a NolaError, then each NolaError that a ToolFailed wraps."""
    while isinstance(error, NolaError):
        yield error
        error = error.__cause__ if isinstance(error, ToolFailed) else None


def never_retry(error: BaseException) -> None:
    """Mark an exception of the user's as one that `with_retry` must let through."""
    vars(error)[_NEVER_RETRY] = True


def worth_retrying(error: BaseException) -> bool:
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__) is not None and not any(cause is seen for seen in causes):
        causes.append(cause)
    if not isinstance(error, Exception) or any(_NEVER_RETRY in vars(cause) for cause in causes):
        return False
    grouped = [inner for cause in causes if isinstance(cause, BaseExceptionGroup) for inner in cause.exceptions]
    return all(inner.worth_retrying for inner in nola_errors(error)) and all(map(worth_retrying, grouped))


def user_place(frame: FrameType | None) -> tuple[str, int]:
    """The path and line of the user's code that called Nola, from this frame outward. Empty if there is none."""
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.partition(".")[0] in _NOT_THE_USER:
            break
        if not module.startswith(_OURS) and module != "contextlib":
            return frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back
    return "", 0


def placed(error: NolaError, path: str, line: int) -> NolaError:
    """Give an error this place, unless it has one."""
    if not error.diagnostic.path:
        error.diagnostic = error.diagnostic._replace(path=path, line=line)
    return error


def at_caller(error: NolaError) -> NolaError:
    """Give an error that has no place yet that of the user's code which called Nola."""
    return placed(error, *user_place(sys._getframe(1)))


def hide_our_frames(error: BaseException) -> None:
    """Leave only the user's frames in a traceback and its causes, unless the error is a fault in Nola itself."""
    seen = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        entries = traceback_of(link)
        if link is not error or isinstance(link, NolaError) or not (entries and _is_ours(entries[-1])):
            set_traceback(link, [entry for entry in entries if not _is_ours(entry)])
        link = link.__cause__


def traceback_of(error: BaseException) -> list[TracebackType]:
    """Its entries, outermost first."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def set_traceback(error: BaseException, entries: list[TracebackType]) -> None:
    chain = None
    for entry in reversed(entries):
        chain = TracebackType(chain, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    BaseException.with_traceback(error, chain)  # An exception that is a frozen dataclass refuses an assignment.


def _is_ours(entry: TracebackType) -> bool:
    return str(entry.tb_frame.f_globals.get("__name__")).startswith(_OURS)
