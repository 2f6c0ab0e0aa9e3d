"""Reading what went wrong from a status, its headers and any vendor's error body.

A `Fault` may quote a key, so it never leaves this package: the endpoint scrubs it into a `ProviderError`.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import Any

from nola_core import jsontext
from nola_core.errors import LimitExceeded, NolaError

Header = Callable[[str], str | None]
"""Looks up a header of the response, by its name in lower case."""

MAX_REPLY = 64 * 2**20
"""Bytes in a reply, or in one event of a stream."""
MAX_STREAM = 8 * MAX_REPLY
"""Bytes in a whole stream, which wraps every few characters in an event."""

# The ends of the codes that mean a spent quota, and parts of those that mean a passing fault.
_SPENT = (
    "insufficient_quota",
    "balance_exhausted",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "spend_limit_reached",
)
_PASSING = ("overloaded", "server_error", "api_error", "rate_limit", "timeout", "unavailable", "internal")


class Fault(Exception):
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


def too_large(limit: int) -> NolaError:
    return LimitExceeded(
        f"the server's reply is over the limit of {limit // 2**20} MiB",
        hint="check that `base_url` names a model server, and cap the reply with .with_params(max_output_tokens=...)",
    )


def broken_connection(error: BaseException) -> Fault:
    said = str(error) or type(error).__name__
    if "certificate" in said.lower():
        hint = "if its certificate comes from your own authority, name that authority's PEM file in SSL_CERT_FILE"
        return Fault("could not be trusted", said, retryable=False, hint=hint)
    hint = "check that the server is running, and that `base_url` and any HTTPS_PROXY are right"
    return Fault("could not be reached, or broke off", said, hint=hint)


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
        raise Fault(f"answered {status} with something other than a JSON object", text, status=status, hint=hint)
    return data


def is_error(data: dict[str, Any]) -> bool:
    return bool(data.get("error")) or data.get("type") == "error" or data.get("object") == "error"


def reported(status: int, header: Header, data: dict[str, Any], text: str) -> Fault:
    """The fault that the server reports, by its status or inside a reply that began well."""
    if 300 <= status < 400:
        hint = "a redirect could carry your key elsewhere, so none is followed: set `base_url` to the new address"
        place = (header("location") or "").partition("?")[0]
        return Fault(f"answered {status}, a redirect", place, status=status, retryable=False, hint=hint)
    error = data["error"] if isinstance(data.get("error"), dict) else data
    details = list(_objects(error.get("details")))
    codes = [error.get("type"), error.get("code"), error.get("status"), *(each.get("error_code") for each in details)]
    names = [code.lower() for code in codes if isinstance(code, str)]
    what = f"answered {status}" if status >= 400 else f"answered {status} with an error"
    if status < 400 and isinstance(error.get("code"), int) and 400 <= error["code"] < 600:
        status = error["code"]
    fault = Fault(what, _message(error) or _message(data) or text, status=status, retry_after=_wait(header, details))
    quotas = [str(each.get("quotaId")) for detail in details for each in _objects(detail.get("violations"))]
    if status == 402 or any(name.endswith(_SPENT) for name in names) or any("PerDay" in quota for quota in quotas):
        fault.retryable = False
        fault.hint = "the account's quota or credit is spent: raise it, or name a second model with fallback([...])"
    elif status < 400:
        fault.retryable = any(part in name for name in names for part in _PASSING)
    else:
        by_status = status in (408, 409, 429) or status >= 500
        fault.retryable = {"true": True, "false": False}.get(header("x-should-retry") or "", by_status)
        fault.hint = _hint(status, fault.retry_after)
    return fault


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
    for key in ("message", "detail", "error"):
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
