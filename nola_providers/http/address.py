"""A parsed base URL, with the proxy and the certificates that its requests use."""

from __future__ import annotations

import ipaddress
import os
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from nola_providers.wrapping import misuse

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_URL_SAFE = "/:@!$&'()*+,;=?%"


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str = ""
    query: str = ""
    login: tuple[str, str] | None = None

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    @property
    def is_loopback(self) -> bool:
        try:
            number = ipaddress.ip_address(self.host)
        except ValueError:
            return self.host == "localhost"
        return number.is_loopback or number.is_unspecified

    def target(self, path: str) -> str:
        """What follows the origin in a request for `path`, which may have a query of its own."""
        path, _, query = path.partition("?")
        query = "&".join(filter(None, (self.query, query)))
        return quote(self.path + path + (query and f"?{query}"), safe=_URL_SAFE)

    def __repr__(self) -> str:
        return self.origin  # The rest may hold a password.


def parse(url: object, schemes: tuple[str, ...] = ("http", "https")) -> Address | None:
    try:
        parts = urlsplit(str(url).strip())
        host = parts.hostname or ""
        if not host.isascii():
            host = host.encode("idna").decode("ascii")
        if parts.scheme not in schemes or not all(0 < len(label) < 64 for label in host.removesuffix(".").split(".")):
            return None
        if not all(char.isalnum() or char in "-._:" for char in host):
            return None
        login = None if parts.username is None else (unquote(parts.username), unquote(parts.password or ""))
        port = parts.port or _PORTS[parts.scheme]
        return Address(parts.scheme, host, port, parts.path.rstrip("/"), parts.query, login)
    except ValueError:
        return None


class Route(NamedTuple):
    """All that decides whether two requests may share a connection."""

    server: Address
    proxy: Address | None
    ca_file: str
    ca_folder: str


def route_to(address: Address) -> Route:
    proxy = None if address.is_loopback else _proxy_for(address)
    ca_file = ca_folder = ""
    if address.scheme == "https" or (proxy and proxy.scheme == "https"):
        ca_file = os.environ.get("SSL_CERT_FILE", "")
        ca_folder = "" if ca_file else os.environ.get("SSL_CERT_DIR", "")
        if not ca_file and not ca_folder:
            import certifi

            ca_file = certifi.where()
    return Route(Address(address.scheme, address.host, address.port), proxy, ca_file, ca_folder)


def _proxy_for(address: Address) -> Address | None:
    names = (f"{address.scheme}_proxy", "all_proxy")
    if not any(os.environ.get(name) or os.environ.get(name.upper()) for name in names):
        return None  # Spares most programs a slow import.
    from urllib import request

    proxies = request.getproxies_environment()
    url = proxies.get(address.scheme) or proxies.get("all")
    if not url or request.proxy_bypass_environment(f"{address.host}:{address.port}", proxies):  # type: ignore[attr-defined]
        return None
    if proxy := parse(url if "://" in url else f"http://{url}", tuple(_PORTS)):
        return proxy
    raise misuse(
        f"{names[address.scheme not in proxies].upper()} is not the URL of a proxy",
        "set it to something like http://proxy.example:3128, or unset it",
    )
