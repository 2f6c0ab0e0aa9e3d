"""At DEBUG level the HTTP libraries log URLs, a response's headers and lines that they could not read."""

import logging

from nola_core.redaction import keys_in_use
from nola_providers.http.keys import scrub

_LOGGERS = ("httpcore.http11", "httpcore.http2", "httpcore.proxy", "httpcore.socks", "pyqwest", "pyqwest.access")


def hide_keys_in_logs() -> None:
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_hide)


def _hide(record: logging.LogRecord) -> bool:
    if keys := keys_in_use.get():
        record.msg, record.args = scrub(record.getMessage(), keys), ()
    return True
