"""Keeps secrets out of the HTTP libraries' logs, which hold URLs, headers and lines that they could not read."""

import logging

from nola_core.redaction import scrub
from nola_providers.http.keys import secrets_in_use

_LOGGERS = (
    *(f"{library}.{part}" for library in ("httpcore", "httpcore2") for part in ("http11", "http2", "proxy", "socks")),
    *("pyqwest", "pyqwest.access", "httpx2", "mcp.client.streamable_http"),
)


def hide_keys_in_logs() -> None:
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_hide)


def _hide(record: logging.LogRecord) -> bool:
    if secrets := secrets_in_use.get():
        record.msg, record.args = scrub(record.getMessage(), secrets), ()
    return True
