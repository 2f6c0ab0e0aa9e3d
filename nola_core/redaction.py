"""The one rule for secrets, shared by prompts, tool results, schemas, ledgers, traces and error messages.

A secret is known in one of two ways.

- By its field: a name such as `password` or `api_key`. See `is_secret_field`.
- By its text: a key that a model was given, the value of an environment variable that is named like a key, or text
  in the form of a well-known vendor's key. An ordinary word is never a key, so prose is left alone. See `mask_keys`.

`send_secrets` is the config's list of fields and environment variables that are exempt.
"""

from __future__ import annotations

import functools
import json
import os
import re
import time
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from urllib.parse import quote

MASK = "**********"
"""What a model is sent in place of a secret. Pydantic writes a `SecretStr` the same way."""
HIDDEN = "[hidden]"
"""What a person reads in place of a secret in an error, a log or a trace."""
MARGIN = 4096
"""How far to read past a length limit, so that a key which straddles the limit is still recognised."""

_SHORTEST_KEY = 8
_LONGEST_NAME = 80
_KEYS_KEPT = 64
_SHORTEST_FRAGMENT = 12  # A run of this many characters from a secret is hidden, even without the rest.

# Names are compared in lower case and without separators, so `apiKey` and `API-Key` are both `apikey`.
_SECRET_FIELDS = (
    *("password", "passwordhash", "hashedpassword", "passwd", "secret", "clientsecret", "apisecret"),
    *("apikey", "privatekey", "secretkey", "secretaccesskey", "accesstoken", "refreshtoken", "authtoken", "apitoken"),
)
AUTH_SCHEME = r"(?i)^(bearer|basic|token) +"
_KEY_PREFIXES = ("sk-", "sk_live_", "gsk_", "ghp_", "github_pat_", "xoxb-", "xoxp-", "AIza")
_RANDOM_RUN = r"[A-Za-z0-9]{16}"

keys_in_use: ContextVar[tuple[str, ...]] = ContextVar("nola_keys_in_use", default=())
"""The keys of the last request that this thread or task sent. Set it with `use_keys`."""
_last_used: dict[str, float] = {}
_environment: tuple[object, dict[str, str]] = (None, {})


def register_keys(keys: Iterable[str]) -> None:
    """Mask these keys from now on, in the whole process. Only the most recently registered ones are kept."""
    now = time.monotonic()
    for key in keys:
        if key in _last_used or not _is_ordinary(key):
            _last_used[key] = now
            if '"' in key or "\\" in key:
                _last_used[json.dumps(key)[1:-1]] = now
    if len(_last_used) > _KEYS_KEPT:
        used = _last_used.copy()
        for key in sorted(used, key=used.__getitem__)[:-_KEYS_KEPT]:
            _last_used.pop(key, None)


def use_keys(keys: tuple[str, ...]) -> None:
    """Call this before each request. Its keys stay known to this thread or task, however many others are in use."""
    keys_in_use.set(keys)
    register_keys(keys)


def is_secret_field(name: str, value: object, send_secrets: Collection[str] = (), is_attribute: bool = False) -> bool:
    """Whether a field, a dict entry or a parameter holds a secret, judging by its name.

    A whole name such as `password` is enough, unless the value is None, a bool or empty. A longer name such as
    `db_password` counts only if its value also looks like a key, since `forgot_password` may well hold prose.
    An object's attribute, unlike a dict's key, is also secret if its name starts with an underscore.
    """
    if value is None or isinstance(value, bool) or (isinstance(value, str) and not value):
        return False
    folded = secret_name(name)
    if folded in _SECRET_FIELDS or (is_attribute and name.startswith("_")):
        return not is_exempt(name, send_secrets)
    if not folded or not isinstance(value, str) or is_exempt(name, send_secrets):
        return False
    if folded == "authorization":
        return re.match(AUTH_SCHEME, value) is not None
    return " " not in value and not _is_ordinary(value)


def is_exempt(name: str, send_secrets: Collection[str]) -> bool:
    """Whether `send_secrets` lists this field, in any spelling."""
    return bool(send_secrets) and _folded(name) in map(_folded, send_secrets)


def secret_name(name: str) -> str:
    """The name in the form that is compared, or "" if it is not that of a secret, whatever the value."""
    return _secret_name(name) if len(name) <= _LONGEST_NAME else ""


@functools.lru_cache(4096)
def _secret_name(name: str) -> str:
    name = _folded(name)
    return name if name.endswith(_SECRET_FIELDS) or name == "authorization" else ""


def mask_keys(text: str, send_secrets: Collection[str] = (), mask: str = MASK) -> str:
    """The text with `mask` in place of each key."""
    if len(text) < _SHORTEST_KEY:
        return text
    keys, exempt = _known_keys(send_secrets)
    text = _replace(text, keys, mask)
    for prefix in _KEY_PREFIXES:
        if prefix not in text:
            continue
        text = re.sub(
            rf"{prefix}(?:(?<!\w{prefix})|(?<=\\[nrt]{prefix}))[A-Za-z0-9_-]{{20,}}",  # Also after a `\n` in JSON.
            lambda found: mask if re.search(_RANDOM_RUN, found[0]) and found[0] not in exempt else found[0],
            text,
        )
    return text


def mask_model_keys(text: str) -> str:
    """Mask only the keys that models were given. It is for storage that must keep the user's own data whole."""
    return _replace(text, _model_keys(), MASK)


def holds_mask(text: str) -> bool:
    """Whether the text holds `MASK` itself, and not just a longer row of asterisks."""
    return MASK in text and re.search(r"(?<!\*)\*{10}(?!\*)", text) is not None


def redact(text: str, limit: int, send_secrets: Collection[str] = ()) -> str:
    """The text for a trace or a span: with keys hidden, and cut at `limit` characters."""
    head = mask_keys(text[: limit + MARGIN], send_secrets, HIDDEN)
    return head if max(len(text), len(head)) <= limit else head[:limit] + "…"


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def safe_length(text: str) -> int:
    """How much of a stream's text so far can be redacted now. The rest may be the start of a key."""
    end = len(text)
    if word := re.match(r"[\w-]+", text[: -MARGIN - 1 : -1]):
        last = word[0][::-1]
        if any(prefix in last or prefix.startswith(last.rpartition("-")[2] or last) for prefix in _KEY_PREFIXES):
            end -= len(last)
    keys = _known_keys(())[0]
    for key in keys:
        start = max(len(text) - len(key) + 1, 0)
        while 0 <= (start := text.find(key[0], start)) < end:
            if key.startswith(text[start:]):
                end = start
            start += 1
    for key in keys:  # Never cut through a key that is already whole.
        if 0 <= (start := text.find(key, max(end - len(key) + 1, 0))) < end:
            end = start
    return end


def scrub(text: str, secrets: Iterable[str]) -> str:
    """Hide the given secrets in what a server or a library said, however it quoted them.

    A short secret is hidden only where it stands alone. A server may escape or cut a secret in any way, so a word that
    holds a long run of its characters is hidden too. That is too eager for prompts, which get `mask_keys`.
    """
    forms: set[str] = set()
    for secret in secrets:
        for part in (secret, re.sub(AUTH_SCHEME, "", secret)):
            escaped = json.dumps(part)[1:-1]
            forms |= {part, escaped, escaped.replace("/", "\\/"), quote(part), quote(part, safe="")}
    for form in sorted(filter(text.__contains__, forms - {""}), key=len, reverse=True):
        if len(form) >= _SHORTEST_KEY:
            text = text.replace(form, HIDDEN)
        else:
            text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", HIDDEN, text)
    runs = {
        form[at : at + _SHORTEST_FRAGMENT].lower() for form in forms for at in range(len(form) - _SHORTEST_FRAGMENT + 1)
    }
    if runs := set(filter(text.lower().__contains__, runs)):
        text = re.sub(
            r"""[^\s"'<>]+""", lambda word: HIDDEN if any(map(word[0].lower().__contains__, runs)) else word[0], text
        )
    return text


def _replace(text: str, keys: list[str], mask: str) -> str:
    if keys and (found := [key for key in keys if key in text]):
        for key in sorted(found, key=len, reverse=True):  # One key may be the start of another.
            text = text.replace(key, mask)
    return text


def _model_keys() -> list[str]:
    keys = list(_last_used)
    for key in keys_in_use.get():
        if key not in _last_used and not _is_ordinary(key):
            keys.append(key)
    return keys


def _known_keys(send_secrets: Collection[str]) -> tuple[list[str], Collection[str]]:
    """The keys to mask, and the values of the environment variables that `send_secrets` exempts."""
    variables = _keys_in_environment()
    keys = [*variables, *_model_keys()]
    if not send_secrets:
        return keys, ()
    exempt = {key for key, name in variables.items() if name in send_secrets}
    return [key for key in keys if key not in exempt], exempt


def _keys_in_environment() -> dict[str, str]:
    """The name of the variable that holds each key. A key is also listed as JSON would escape it."""
    global _environment
    current = getattr(os.environ, "_data", os.environ)  # Comparing the raw dict takes a microsecond; decoding it, 50.
    if _environment[0] != current:
        snapshot, found = dict(current), {}
        for name, value in os.environ.copy().items():
            if key := key_in_variable(name, value):
                found[key] = found[json.dumps(key, ensure_ascii=False)[1:-1]] = name
        _environment = snapshot, found
    return _environment[1]


def key_in_variable(name: str, value: str) -> str:
    """The key that an environment variable with this name and value holds, or "" if it holds none."""
    name, value = _folded(name), value.strip()
    if "://" in value and (login := re.match(r"[\w+.-]+://[^/:@]*:([^/@]+)@", value)):
        value = login[1]  # The password in a URL such as DATABASE_URL.
    elif name.endswith("key") and not name.endswith(_SECRET_FIELDS):
        # SORT_KEY, S3_KEY and ISSUE_KEY name no secret, so here the value must look generated.
        if not (re.search(rf"{_RANDOM_RUN}|-[0-9a-f]{{12}}", value) and re.search(r"\d", value)):
            return ""
    elif not name.endswith((*_SECRET_FIELDS, "token")):
        return ""
    return "" if _is_ordinary(value) else value


def _is_ordinary(value: str) -> bool:
    """Whether this could well occur in text that has nothing to do with a key, as `postgres` or `not-needed` could."""
    if len(value) < _SHORTEST_KEY or len(set(value)) < 4 or re.fullmatch(r"\d{,15}|[~.]*(/[a-z0-9_.-]+)+", value):
        return True
    words = re.split(r"[-_ .]", value)
    return len(value) < 20 and all(
        len(word) < 16 and word.isalpha() and (word.islower() or word.isupper() or word.istitle()) for word in words
    )


def _folded(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "").replace(" ", "")
