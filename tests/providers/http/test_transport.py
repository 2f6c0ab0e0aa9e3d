"""`transport=`: sync or async, from blocking or awaited code."""

import asyncio
import gzip
import json
import subprocess
import sys
import threading
import time

import httpx
import pytest

from nola_core import NolaError
from nola_providers import constant, openai, with_retry
from tests.support.chat import Awaited, echo, either_way, piece, question, said
from tests.support.server import Response, eventually, serve

pytestmark = either_way


def through(transport, url="http://model.test"):
    return with_retry(openai("m", base_url=url, transport=transport, api_key="k-12345678"), constant(attempts=1))


def drip():
    while True:
        yield piece("a")
        time.sleep(0.02)


@pytest.fixture(params=[httpx.HTTPTransport, httpx.AsyncHTTPTransport])
def real(request):
    return request.param(verify=False, limits=httpx.Limits(max_keepalive_connections=0))


def test_answers_and_streams(way, real):
    with serve(echo) as server:
        assert "hello" in way.run(question(through(real, server.url)))
        assert "hello" in way.text(question(through(real, server.url)))


def test_the_deadline_gives_up_the_connection(way, real):
    async def main():  # The loop lives on, since the transport closes its connection there.
        with pytest.raises(NolaError, match="NOLA3027"):
            await intent if isinstance(way, Awaited) else intent.run()
        assert await asyncio.to_thread(eventually, lambda: not server.connections)

    with serve(lambda _: Response(drip())) as server:
        intent = question(through(real, server.url)).with_timeout(0.3)
        asyncio.run(main())


def test_leaving_a_stream_gives_up_the_connection(way, real):
    with serve(lambda _: Response(drip())) as server:
        assert len(way.events(question(through(real, server.url)), stop_after=1)) == 1
        assert eventually(lambda: not server.connections)


def test_a_transport_that_ignores_its_timeout(way):
    released = threading.Event()

    class Stuck(httpx.BaseTransport):
        def handle_request(self, request):
            released.wait(20)
            return httpx.Response(200, json=said("late"))

    assert way.error(question(through(Stuck())).with_timeout(0.05)).code == "NOLA3027"
    released.set()


def test_a_mock_transport_with_an_async_handler(way):
    async def handler(request):
        await asyncio.sleep(0)
        body = gzip.compress(json.dumps(said("hi")).encode())
        return httpx.Response(200, content=body, headers={"Content-Encoding": "gzip"})

    assert way.run(question(through(httpx.MockTransport(handler)))) == "hi"


def test_its_faults_are_scrubbed_and_its_bugs_pass_through(way):
    def refuse(request):
        raise httpx.ConnectError(f"no way for {request.headers['Authorization']}", request=request)

    error = way.error(question(through(httpx.MockTransport(refuse))))
    assert (error.code, error.retryable, error.__context__) == ("NOLA3026", True, None)
    assert error.message.endswith("no way for Bearer [hidden]")
    with pytest.raises(ZeroDivisionError):
        way.run(question(through(httpx.MockTransport(lambda _: 1 / 0))))


def test_with_no_threads_and_no_ssl(way):
    source = f"""
import sys
sys.modules["ssl"] = None
import asyncio, threading, httpx
from nola_core import ask, configure
from nola_core.concurrency import threads
threads.HAS_THREADS = False
threading.Thread.start = None
from nola_core import NolaError
from nola_providers import openai
transport = httpx.MockTransport(lambda request: httpx.Response(200, json={said("hi")}))
configure(model=openai("m", api="chat", transport=transport))
async def main(): return await ask("hello")
print({"asyncio.run(main())" if isinstance(way, Awaited) else "ask('hello').run()"})
"""
    assert subprocess.check_output([sys.executable, "-c", source], encoding="utf-8") == "hi\n"


@pytest.mark.parametrize("kind", ["HTTPTransport", "AsyncHTTPTransport"])
def test_a_transport_and_an_auth_of_httpx2(way, kind):
    httpx2 = pytest.importorskip("httpx2")
    transport = getattr(httpx2, kind)(verify=False, limits=httpx2.Limits(max_keepalive_connections=0))
    with serve(echo) as server:
        model = openai("m", base_url=server.url, transport=transport, auth=httpx2.BasicAuth("ann", "pw"))
        assert "hello" in way.text(question(model))
    assert server.requests[0].headers["Authorization"] == "Basic YW5uOnB3"
    assert "could not be reached" in way.error(question(through(transport, server.url))).message
