import os

import pytest

from nola_core import configure
from nola_providers import mock_provider
from tests.support.chat import Awaited, Blocking

WAYS = {
    "httpx-blocking": Blocking(),
    "httpx-awaited": Awaited(),
    "pyqwest-awaited": Awaited(),
}


@pytest.fixture(autouse=True)
def no_proxy_and_a_config(clean_slate, monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    configure(model=mock_provider([]), timeout=20)


@pytest.fixture(params=["httpx", "pyqwest"])
def library(request, monkeypatch):
    pytest.importorskip(request.param)
    monkeypatch.setenv("NOLA_HTTP", request.param)
    return request.param


@pytest.fixture(params=WAYS)
def sender(request, monkeypatch):
    """Each sender."""
    name = request.param.partition("-")[0]
    pytest.importorskip(name)
    monkeypatch.setenv("NOLA_HTTP", name)
    return WAYS[request.param]
