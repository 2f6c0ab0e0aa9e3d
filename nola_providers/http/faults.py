"""Reading what went wrong from a status, its headers and any vendor's error body.

An `HttpFault` may quote a key, so it never leaves this package: the endpoint redacts it, and raises a coded error.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from nola_core import jsontext
from nola_core.errors import ContextOverflow, LimitExceeded, NolaError, ProviderError, Refused

Header = Callable[[str], str | None]
"""Looks up a header of the response, by its name in lower case."""

MAX_REPLY = 64 * 2**20
"""Bytes in a reply, or in one event of a stream."""
MAX_STREAM = 8 * MAX_REPLY
"""Bytes in a whole stream, which wraps every few characters in an event."""

MAX_LINES_WITHOUT_EVENT = 1_000_000
"""Blank lines, comments and other noise in a row."""

# Endings of the error codes that mean a spent quota.
_QUOTA_SPENT = (
    "insufficient_quota",
    "balance_exhausted",
    "spend_limit_reached",
    "usage_limit_reached",
    "billing_hard_limit_reached",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "exceeded_current_quota_error",
)
# Parts of the error codes that mean a transient fault.
_TRANSIENT = (
    "overloaded",
    "server_error",
    "api_error",
    "rate_limit",
    "too_many_requests",
    "resource_exhausted",
    "throttling",
    "timeout",
    "unavailable",
    "internal",
    "modelnotready",
)
_TRANSIENT_ON_AWS = (
    "ThrottlingException",
    "ModelNotReadyException",
    "ModelStreamErrorException",
    "ServiceQuotaExceededException",
)
_FILTERED = ("content_filter", "content_policy_violation")
_OVERFLOW_CODES = ("context_length_exceeded", "exceed_context_size_error")
# Most hosts have no code for a full context window.
_OVERFLOW_WORDS = (
    "maximum context length",  # OpenAI's Chat Completions, OpenRouter, vLLM, DeepSeek, Mistral
    "exceeds the context window",  # OpenAI's Responses
    "prompt is too long",  # Anthropic
    "exceed context limit",  # Anthropic, counting `max_tokens`
    "input is too long",  # Bedrock
    "exceeds the maximum number of tokens allowed",  # Gemini
    "maximum prompt length",  # xAI
    "reduce the length of the messages",  # Groq
    "exceeds the available context size",  # llama.cpp
    "exceeds the context length",  # Ollama
    "than the context length",  # LM Studio
    "than the model's context length",  # SGLang
    "exceeded model token limit",  # Moonshot
)


class ErrorReport(NamedTuple):
    """An error as a host reported it, for a vendor that reads its own errors."""

    status: int
    codes: tuple[str, ...]
    """Every type, code and status name in it, in lower case."""
    message: str
    """With secrets redacted."""


class RejectedCall(ProviderError):
    """The host refused a tool call that the model wrote, as Groq does. The model can be told so, and try again."""

    complaint = ""
    generation = ""
    """What the model wrote."""


class HttpFault(Exception):
    """`what` is in our words and follows the server's name. `said` is in the words of the server or a library."""

    def __init__(
        self,
        what: str,
        said: str = "",
        *,
        status: int | None = None,
        retryable: bool = True,
        retry_after: float | None = None,
        hint: str = "",
    ) -> None:
        self.what, self.said, self.hint = what, said, hint
        self.status, self.retryable, self.retry_after = status, retryable, retry_after
        self.codes: tuple[str, ...] | None = None
        """Set if the host itself reported the fault."""
        self.generation = ""

    def as_error(self, who: str, redact: Callable[[str], str]) -> NolaError:
        said, codes = redact(self.said), self.codes or ()
        message = f"{who} {self.what}{said and ': '}{said}"
        if self._is_overflow():
            hint = "send less, keep less history, or name a model with a larger window in fallback([...])"
            return ContextOverflow(f"the request does not fit the model's context window; {message}", hint=hint)
        if any(code in _FILTERED for code in codes):
            return Refused(f"a content filter refused the request; {message}", hint="reword the ask or its values")
        if "tool_use_failed" in codes:
            rejected = RejectedCall(message, status=self.status)
            rejected.complaint, rejected.generation = said, redact(self.generation)
            return rejected
        return ProviderError(
            message, status=self.status, retryable=self.retryable, retry_after=self.retry_after, hint=self.hint
        )

    def _is_overflow(self) -> bool:
        if self.codes is None or self.status == 429:  # A limit on tokens a minute may use the same words.
            return False
        said = self.said[:10_000].lower()
        return any(code in _OVERFLOW_CODES for code in self.codes) or any(words in said for words in _OVERFLOW_WORDS)


def no_events() -> NolaError:
    return LimitExceeded(
        f"the server's stream went on for over {MAX_LINES_WITHOUT_EVENT:,} lines with no event",
        hint="check that `base_url` names a model server",
    )


def too_large(limit: int) -> NolaError:
    return LimitExceeded(
        f"the server's reply is over the limit of {limit // 2**20} MiB",
        hint="check that `base_url` names a model server, and cap the reply with .with_params(max_output_tokens=...)",
    )


def broken_connection(error: BaseException) -> HttpFault:
    said = str(error) or type(error).__name__
    if "certificate" in said.lower():
        hint = "if its certificate comes from your own authority, name that authority's PEM file in SSL_CERT_FILE"
        return HttpFault("could not be trusted", said, retryable=False, hint=hint)
    hint = "check that the server is running, and that `base_url` and any HTTPS_PROXY are right"
    return HttpFault("could not be reached, or broke off", said, hint=hint)


def read_object(status: int, header: Header, body: bytes) -> dict[str, Any]:
    """A whole reply as a JSON object, unless it is a fault."""
    text = body.decode("utf-8", "replace").removeprefix("\ufeff")
    try:
        data = jsontext.loads(text)
    except ValueError:
        data = None
    if isinstance(data, list) and data and isinstance(data[0], dict) and is_error(data[0]):
        data = data[0]  # Gemini's streaming path.
    if not 200 <= status < 300 or (isinstance(data, dict) and is_error(data)):
        raise reported(status, header, data if isinstance(data, dict) else {}, text)
    if not isinstance(data, dict):
        hint = "check that `base_url` names the API itself, such as http://localhost:11434/v1"
        raise HttpFault(f"answered {status} with something other than a JSON object", text, status=status, hint=hint)
    return data


def is_error(data: dict[str, Any]) -> bool:
    return bool(data.get("error")) or data.get("type") == "error" or data.get("object") == "error"


def reported(status: int, header: Header, data: dict[str, Any], text: str) -> HttpFault:
    """The fault that the server reports, by its status or inside a reply that began well."""
    if 300 <= status < 400:
        hint = "a redirect could carry your key elsewhere, so none is followed: set `base_url` to the new address"
        place = (header("location") or "").partition("?")[0]
        return HttpFault(f"answered {status}, a redirect", place, status=status, retryable=False, hint=hint)
    error = _error_in(data)
    metadata = next(_objects(error.get("metadata")), {})
    upstream, upstream_text = _upstream_error(metadata.get("raw"))
    details = list(_objects(error.get("details")))
    names = _codes([error, upstream, metadata, *details], header)
    if "flagged_input" in metadata:  # OpenRouter's moderation has no code of its own.
        names += ("content_filter",)
    what = f"answered {status}" if status >= 400 else f"answered {status} with an error"
    if status < 400:
        inner = (str(error.get(key)) for key in ("code", "status", "status_code"))
        status = next((int(code) for code in inner if re.fullmatch("[45][0-9][0-9]", code)), status)
    if aws_type := _aws_error_type(header):
        what += f" ({aws_type})"
    said = ": ".join(filter(None, [_message(error) or _message(data) or text, upstream_text]))
    fault = HttpFault(what, said, status=status, retry_after=_wait(header, details))
    fault.codes, fault.generation = names, str(error.get("failed_generation") or "")
    quotas = [str(each.get("quotaId")) for detail in details for each in _objects(detail.get("violations"))]
    if (
        status == 402
        or any(name.endswith(_QUOTA_SPENT) for name in names)
        or any("PerDay" in quota for quota in quotas)
    ):
        fault.retryable = False
        fault.hint = "the account's quota or credit is spent: raise it, or name a second model with fallback([...])"
    elif status < 400:
        fault.retryable = any(part in name for name in names for part in _TRANSIENT)
    else:
        by_status = status in (408, 409, 429) or status >= 500 or aws_type in _TRANSIENT_ON_AWS
        fault.retryable = {"true": True, "false": False}.get(header("x-should-retry") or "", by_status)
        fault.hint = _hint(status, fault.retry_after)
    return fault


def _error_in(data: dict[str, Any]) -> dict[str, Any]:
    return data["error"] if isinstance(data.get("error"), dict) else data


def _upstream_error(raw: object) -> tuple[dict[str, Any], str]:
    """OpenRouter says only "Provider returned error", and puts that provider's own error in `metadata.raw`."""
    text = raw if isinstance(raw, str) else ""
    try:
        error = _error_in(next(_objects(jsontext.loads(text) if text else raw), {}))
    except ValueError:
        error = {}
    return error, _message(error) or text


def _aws_error_type(header: Header) -> str:
    """Bedrock names its error in a header, as in "ThrottlingException:http://internal.amazon.com/..."."""
    found = re.match(r"(?:[\w.]+#)?([A-Za-z]{1,60}Exception)\b", header("x-amzn-errortype") or "")
    return found[1] if found else ""


def _codes(parts: list[dict[str, Any]], header: Header) -> tuple[str, ...]:
    codes = [part.get(key) for part in parts for key in ("type", "code", "status", "error_code", "error_type")]
    return tuple(code.lower() for code in (*codes, _aws_error_type(header)) if code and isinstance(code, str))


def _hint(status: int, retry_after: float | None) -> str:
    if status == 429:
        wait = f"wait {retry_after:.0f} s as the server asks, or " if retry_after and retry_after >= 1 else ""
        return f"{wait}slow down with rate_limit(model, requests_per_minute=...)"
    if status == 404:
        return "check the model's name, and that `base_url` is whole (many end in /v1)"
    if status in (400, 413, 422):
        return (
            "the server refused the request itself: change what its message names in the ask, its params or the model"
        )
    return ""


def _objects(value: object) -> Iterator[dict[str, Any]]:
    return (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict))


def _message(error: dict[str, Any]) -> str:
    for key in ("message", "Message", "detail", "error"):
        if isinstance(error.get(key), str) and error[key]:
            return str(error[key])
    problems = [(each.get("loc"), each.get("msg")) for each in _objects(error.get("detail")) if "msg" in each]
    return "; ".join(
        f"{'.'.join(map(str, loc))}: {msg}" if isinstance(loc, list) else str(msg) for loc, msg in problems
    )


def _wait(header: Header, details: list[dict[str, Any]]) -> float | None:
    if (milliseconds := _number(header("retry-after-ms"))) is not None:
        return milliseconds / 1000
    after = header("retry-after")
    waits = [_number(after), _until(after), *(_number(str(each.get("retryDelay")).rstrip("s")) for each in details)]
    return next((wait for wait in waits if wait is not None), None)


def _number(text: str | None) -> float | None:
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if 0 <= number < float("inf") else None


def _until(date: str | None) -> float | None:
    if not date:
        return None
    from email.utils import mktime_tz, parsedate_tz

    try:
        parts = parsedate_tz(date)
        return max(mktime_tz(parts) - time.time(), 0.0) if parts else None
    except (ValueError, OverflowError):
        return None
