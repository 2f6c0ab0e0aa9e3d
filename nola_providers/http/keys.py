"""Which key goes to which host, and which parts of a request are secret.

- A key that the user passes, or names with `api_key_env`, goes where the user points it. An empty one is an error.
- A vendor's key from the environment goes only to the vendor's own host, or to the one its `*_BASE_URL` names.
- A `.env` file may come with a cloned project, so a `*_BASE_URL` from one never gets a key from the real environment.
"""

from __future__ import annotations

import base64
import enum
import os
import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import NamedTuple
from urllib.parse import parse_qsl

from nola_core.config.discovery import from_dotenv
from nola_core.redaction import AUTH_SCHEME, keys_in_use, register_keys
from nola_providers.http.address import Address, parse
from nola_providers.wrapping import misuse

_NAMES_A_KEY = r"(?i)key|auth|token|secret|passw|cookie|^code$|^sig"

secrets_in_use: ContextVar[tuple[str, ...]] = ContextVar("nola_secrets_in_use", default=())
"""What no error or log may quote from the last request of this thread or task: its keys, and its other headers."""


class Unset(enum.Enum):
    UNSET = "unset"


UNSET = Unset.UNSET
"""No `api_key` was passed, which is not the same as None."""


class Host(NamedTuple):
    """A vendor's own server, and how it takes a key."""

    label: str
    base_url: str
    key_envs: tuple[str, ...]
    base_url_env: str
    auth_header: str
    auth_prefix: str = ""
    headers: Mapping[str, str] = {}
    bearer_tokens: bool = False
    """What an `api_key` function returns goes in `Authorization: Bearer`, whatever `auth_header` is."""
    needs_key: bool = True


def same_origin(address: Address, url: str) -> bool:
    other = parse(url)
    return other is not None and address[:3] == other[:3]


def find_key(host: Host, address: Address, passed: object, variable: str | None, url_passed: bool) -> str:
    """The key for this address, or "" if none may go there."""
    own = same_origin(address, host.base_url)
    from_variable = not own and same_origin(address, _read(host.base_url_env))
    untrusted = from_variable and from_dotenv(host.base_url_env)
    if passed is UNSET and variable is None:
        for name in host.key_envs if own or from_variable else ():
            if _read(name) and (not untrusted or from_dotenv(name)):
                return _checked(_read(name), name)
        return ""
    if passed is UNSET:
        key = _checked(_read(variable or ""), "the variable that `api_key_env` names")
    else:
        key = _checked(passed, "`api_key`")
    if untrusted and not url_passed:
        for name in (*host.key_envs, variable or ""):
            if _read(name) == key and not from_dotenv(name):
                raise misuse(
                    f"{host.base_url_env} comes from a .env file, so it is not sent the {name} of your environment",
                    f"if you trust {address.origin}, pass it as base_url=, or set both variables in the same place",
                )
    return key


def _read(name: str) -> str:
    return os.environ.get(name, "").strip() if name else ""


def _checked(key: object, source: str) -> str:
    if hasattr(key, "get_secret_value"):  # pydantic's SecretStr, as settings classes hold keys.
        key = key.get_secret_value()
    if not isinstance(key, str) or not (key := key.strip()):
        raise misuse(f"{source} holds no key", "give it a key; no other key is used in its place")
    if not (key.isascii() and key.isprintable()) or " " in key:
        raise misuse(f"the key in {source} has a space or a character that no key has", "copy the key again, alone")
    return key


def checked_headers(headers: Mapping[str, str], source: str) -> dict[str, str]:
    """The user's headers, stripped, under names in lower case."""
    checked = {}
    for name, value in headers.items():
        if not isinstance(name, str) or not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise misuse(f"{source} has a header name that HTTP does not allow", 'write headers={"X-Name": "value"}')
        if not isinstance(value, str) or not (value.strip().isascii() and value.strip().isprintable()):
            raise misuse(f"the header {name} cannot be sent", "give it a str of printable ASCII, on one line")
        checked[name.lower()] = value.strip()
    return checked


def secrets_in(address: Address | None) -> list[str]:
    if address is None:
        return []
    found = [value for _, value in parse_qsl(address.query)]
    return [*found, address.login[1] or address.login[0], basic(address.login)] if address.login else found


def keys_among(headers: Mapping[str, str], address: Address) -> tuple[str, ...]:
    """The values that authenticate a request, as opposed to a header that only names an app or a version."""
    found = [
        re.sub(AUTH_SCHEME, "", value)
        for name, value in (*headers.items(), *parse_qsl(address.query))
        if re.search(_NAMES_A_KEY, name) or re.match(AUTH_SCHEME, value)
    ]
    return (*found, address.login[1] or address.login[0]) if address.login else tuple(found)


def hide_too(keys: tuple[str, ...], secrets: tuple[str, ...]) -> None:
    """Add credentials that were made for the current request to those that are redacted."""
    keys_in_use.set((*keys_in_use.get(), *keys))
    secrets_in_use.set((*secrets_in_use.get(), *secrets))
    # A signature such as SigV4's has spaces and serves once. Kept for the whole process, it would crowd out the keys.
    register_keys(key for key in keys if " " not in key)


def basic(login: tuple[str, str]) -> str:
    return "Basic " + base64.b64encode(":".join(login).encode("utf-8")).decode("ascii")
