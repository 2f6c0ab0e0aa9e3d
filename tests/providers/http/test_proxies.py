"""Proxies and certificates. A request for `model.test` ends at a proxy on loopback, which looks up no name."""

import base64
import select
import socket
import ssl
from http.server import BaseHTTPRequestHandler

import pytest
import trustme

from nola_providers import openai
from nola_providers.http.address import parse, route_to
from tests.support.chat import Blocking, echo, question
from tests.support.server import Server, serve


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("127.0.0.1", "model.test").configure_cert(context)
    path = tmp_path_factory.mktemp("ca") / "ca.pem"
    ca.cert_pem.write_to_path(path)
    return str(path), context


def tunnel_to(server):
    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            self.server.requests.append(self)
            with socket.create_connection(server.server_address) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.connection, self.connection: far}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    return Server(None, handler_class=Tunnel)


def test_ssl_cert_file_is_trusted(sender, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority[0])
    words = "x" * 1_000_000
    with serve(echo, tls=authority[1]) as server:
        model = openai("m", base_url=server.url)
        assert words in sender.run(question(model, words))
        assert "hello" in sender.text(question(model))


def test_an_unknown_authority_is_refused(sender, authority):
    with serve(echo, tls=authority[1]) as server:
        error = sender.error(question(openai("m", base_url=server.url)))
    assert (error.code, error.retryable, server.requests) == ("NOLA3026", False, [])
    assert "SSL_CERT_FILE" in error.hint


def test_a_certificate_for_another_name_is_refused(sender, authority, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority[0])
    with serve(echo, tls=authority[1]) as server:
        error = sender.error(question(openai("m", base_url=f"https://localhost:{server.port}")))
    assert (error.retryable, server.requests) == (False, [])


@pytest.mark.parametrize("content", [None, "not a certificate"])
def test_a_useless_cert_file(sender, authority, monkeypatch, tmp_path, content):
    if content:
        (tmp_path / "ca.pem").write_text(content, encoding="ascii")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with serve(echo, tls=authority[1]) as server:
        error = sender.error(question(openai("m", base_url=server.url)))
    assert error.code == "NOLA3003"
    assert "ca.pem" in error.message


def test_https_goes_through_a_tunnel(sender, authority, monkeypatch):
    with serve(echo, tls=authority[1]) as server, tunnel_to(server) as proxy:
        monkeypatch.setenv("SSL_CERT_FILE", authority[0])
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:p%40ss@127.0.0.1:{proxy.port}")
        assert "hello" in sender.run(question(openai("m", base_url="https://model.test/v1", api_key="k-1")))
    [connect], [request] = proxy.requests, server.requests
    assert (connect.path, connect.headers["Authorization"]) == ("model.test:443", None)
    assert connect.headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"ann:p@ss").decode()
    assert (request.headers["Authorization"], request.headers["Proxy-Authorization"]) == ("Bearer k-1", None)


def test_http_goes_to_the_proxy(sender, monkeypatch):
    with serve(echo) as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        assert "hello" in sender.run(question(openai("m", base_url="http://model.test:81/v1")))
    assert proxy.requests[0].path == "http://model.test:81/v1/chat/completions"


def test_loopback_never_goes_to_a_proxy(sender, monkeypatch):
    with serve(echo) as proxy, serve(echo) as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        sender.run(question(openai("m", base_url=server.url)))
    assert (len(server.requests), proxy.requests) == (1, [])


@pytest.mark.parametrize(
    ("no_proxy", "direct"),
    [
        ("*", True),
        ("a.test, Model.test", True),
        (".model.test", True),
        ("api.model.test:443", True),
        ("odel.test", False),
        ("api.model.test:80", False),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, direct):
    # Only the route is looked at, since going direct would leave loopback.
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (route_to(parse("https://api.model.test")).proxy is None) == direct


def test_a_proxy_that_is_no_url(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "ftp://ann:s3cret@127.0.0.1")
    error = Blocking().error(question(openai("m", base_url="https://model.test")))
    assert "HTTPS_PROXY" in error.message
    assert "s3cret" not in str(error)
