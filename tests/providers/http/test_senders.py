"""What both libraries must do alike: deadlines, broken connections, pools and cancellation."""

import asyncio
import gc
import itertools
import os
import socket
import subprocess
import sys
import threading
import time

import pytest

from nola_core import ModelTimeout, gather
from nola_providers import constant, fallback, openai, with_retry
from tests.support.chat import END, Blocking, echo, piece, question, said
from tests.support.server import Raw, Response, eventually, serve


def once(url):
    return with_retry(openai("m", base_url=url), constant(attempts=1))


def drip(first, forever):
    yield first
    while True:
        time.sleep(0.02)
        yield forever


def test_a_request_goes_out_whole(sender):
    words = "né 🙂 " * 100_000
    with serve(echo) as server:
        model = openai("m", base_url=f"{server.url}/v1/?api-version=7", api_key="k-1", headers={"X-Team": "blue"})
        assert words in sender.run(question(model, words + "."))
    [request] = server.requests
    assert request.path == "/v1/chat/completions?api-version=7"
    assert request.headers["Host"] == f"127.0.0.1:{server.port}"
    assert (request.headers["Authorization"], request.headers["X-Team"]) == ("Bearer k-1", "blue")
    assert request.headers["Accept-Encoding"] == "identity"


def test_text_sent_a_byte_at_a_time(sender):
    body = piece("né ") + piece("🙂") + END
    with serve(lambda _: Response([bytes([byte]) for byte in body])) as server:
        assert sender.text(question(once(server.url))) == "né 🙂"


@pytest.mark.parametrize(
    ("reply", "streamed"),
    [
        (lambda: Raw(drip(b"", b"")), False),
        (lambda: Raw(drip(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"a")), False),
        (lambda: Response(drip(b"{", b" ")), False),
        (lambda: Response(drip(piece("a"), b": wait\n")), True),
    ],
    ids=["silence", "head", "body", "stream"],
)
def test_the_deadline_holds_against_a_drip(sender, reply, streamed):
    with serve(lambda _: reply()) as server:
        start = time.monotonic()
        error = sender.error(question(openai("m", base_url=server.url)).with_timeout(0.15), streamed)
        assert error.code == "NOLA3027"
        assert time.monotonic() - start < 5
        assert len(server.requests) <= 1


def test_the_clock_stops_while_the_reader_holds_a_stream():
    resumed = threading.Event()

    def reply():
        yield piece("a")
        resumed.wait(20)
        yield piece("b") + END

    with serve(lambda _: Response(reply())) as server:
        stream = question(fallback([openai("m", base_url=server.url)])).with_timeout(1.5).stream()
        assert next(stream).value == "a"
        time.sleep(1.6)
        resumed.set()
        assert stream.result == "ab"


def test_a_short_timeout_after_a_long_one_on_the_same_connection(library):
    async def main():
        await question(model, "quick")
        with pytest.raises(ModelTimeout):
            await asyncio.wait_for(question(model).with_timeout(0.1), 10)

    with serve(lambda request: echo(request) if b"quick" in request.body else Raw(drip(b"", b""))) as server:
        model = once(server.url)
        asyncio.run(main())


def test_the_deadline_holds_when_the_server_reads_nothing(sender):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        model = once(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert sender.error(question(model, "x" * 12_000_000).with_timeout(0.2)).code == "NOLA3027"


@pytest.mark.parametrize(
    "pieces",
    [[], [b"not http\r\n\r\n"], [b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"a":']],
    ids=["nothing", "junk", "cut"],
)
def test_a_broken_connection_is_tried_again(sender, pieces):
    replies = iter([Raw(pieces), said("fine")])
    with serve(lambda _: next(replies)) as server:
        assert sender.run(question(with_retry(openai("m", base_url=server.url), constant(delay=0)))) == "fine"


def test_a_server_that_is_down(sender):
    with serve(echo) as server:
        pass
    error = sender.error(question(once(server.url)))
    assert (error.code, error.retryable, error.status) == ("NOLA3026", True, None)
    assert f"127.0.0.1:{server.port} could not be reached" in error.message
    assert error.__cause__ is error.__context__ is None


def test_a_redirect_is_not_followed(sender):
    with serve(echo) as elsewhere, serve(lambda _: Response(b"", 307, {"Location": elsewhere.url})) as server:
        error = sender.error(question(openai("m", base_url=server.url, api_key="k-1")))
    assert (error.status, len(server.requests), elsewhere.requests) == (307, 1, [])
    assert elsewhere.url in error.message


def test_a_reply_announced_as_too_large_is_refused_unread(sender):
    with serve(lambda _: Raw([b"HTTP/1.1 200 OK\r\nContent-Length: 67108865\r\n\r\n"])) as server:
        error = sender.error(question(openai("m", base_url=server.url)))
    assert (error.code, len(server.requests)) == ("NOLA3032", 1)
    assert "64 MiB" in error.message


@pytest.mark.parametrize("streamed", [False, True])
def test_an_endless_reply_is_refused(streamed):
    with serve(lambda _: Response(itertools.repeat(b"x" * 2**20))) as server:
        assert Blocking().error(question(once(server.url)), streamed).code == "NOLA3032"


def test_models_share_a_connection(library):
    async def main():
        for tenant in range(5):
            await question(openai("m", base_url=server.url, api_key=f"k-{tenant}"))
            await asyncio.sleep(0.01)  # pyqwest takes a connection back on another thread.

    with serve(echo) as server:
        asyncio.run(main())
        for tenant in range(5):
            question(openai("m", base_url=server.url, api_key=f"k-{tenant}")).run()
    assert len({request.port for request in server.requests}) <= 4
    assert [request.headers["Authorization"] for request in server.requests] == [f"Bearer k-{n}" for n in range(5)] * 2


def test_a_connection_that_the_server_closed_costs_no_attempt(library):
    async def asking():
        return await question(once(server.url))

    with serve(echo) as server, asyncio.Runner() as runner:
        for _ in range(2):
            assert "hello" in runner.run(asking())
            assert "hello" in question(once(server.url)).run()
            server.hang_up()
            assert eventually(lambda: not server.connections)
            time.sleep(0.05)


def test_many_at_once_get_their_own_answers(sender):
    everyone = threading.Barrier(150, timeout=15)

    def handler(request):
        everyone.wait()
        return echo(request)

    with serve(handler) as server:
        model = once(server.url)
        answers = sender.run(gather([question(model, f"<{n}>") for n in range(150)], limit=150))
    assert all(f"<{n}>" in answer for n, answer in enumerate(answers))


def test_many_event_loops_leave_no_connection_behind(library):
    async def main():
        return await question(model)

    with serve(echo) as server:
        model = once(server.url)
        for _ in range(30):
            asyncio.run(main())
        assert eventually(lambda: len(server.connections) <= (0 if library == "httpx" else 5))


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_loops_that_are_closed_by_hand_are_forgotten(library):
    async def main():
        return await question(model)

    with serve(echo) as server:
        model = once(server.url)
        for _ in range(20):
            loop = asyncio.new_event_loop()
            loop.run_until_complete(main())
            loop.close()
        asyncio.run(main())
        gc.collect()
        assert eventually(lambda: len(server.connections) <= 5)


def test_leaving_a_stream_gives_up_its_connection(sender):
    with serve(lambda _: Response(drip(piece("a"), piece("b")))) as server:
        assert len(sender.events(question(once(server.url)), stop_after=2)) == 2
        assert eventually(lambda: not server.connections)


def test_cancelling_gives_up_the_connection(library):
    async def main():
        task = asyncio.ensure_future(question(once(server.url)))
        while not server.requests:
            await asyncio.sleep(0.005)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(eventually, lambda: not server.connections)

    with serve(lambda _: Raw(drip(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"a"))) as server:
        asyncio.run(main())


def test_an_ask_after_300_streams_read_out_or_left(library, caplog):
    async def main():
        for number in range(300):
            async for _event in question(model).stream():
                if number % 2:
                    break
        return await question(model, "last").with_timeout(5)

    def handler(request):
        return Response([piece("a"), piece("b"), END]) if request.json.get("stream") else said("done")

    with serve(handler) as server:
        model = once(server.url)
        assert asyncio.run(main()) == "done"
        assert eventually(lambda: len(server.connections) <= 10)
    assert not caplog.records


PRELUDE = """
import asyncio, os, signal, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
from nola_core import ask, configure
from nola_providers import openai
warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
configure(model=openai("m", base_url=sys.argv[1]), timeout=15)
async def asking(words): return await ask(words)
"""


def program(source, url):
    command = [sys.executable, "-W", "default", "-c", PRELUDE + source, url]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_loops_threads_and_a_fork_with_nothing_printed(library):
    source = """
def every_way(name):
    for _ in range(2):
        assert name in asyncio.run(asking(name))
    assert name in ask(name).run()
    with ThreadPoolExecutor(1) as pool:
        assert name in pool.submit(ask(name).run).result()
every_way("<before>")
assert "httpx" not in sys.modules and ("pyqwest" in sys.modules) == (os.environ["NOLA_HTTP"] == "pyqwest")
child = os.fork()
every_way("<parent>" if child else "<child>")
if child:
    assert os.waitpid(child, 0)[1] == 0
    every_way("<after>")
"""
    with serve(echo) as server:
        program(source, server.url)
    by_child = {request.port for request in server.requests if b"<child>" in request.body}
    assert by_child
    assert by_child.isdisjoint(request.port for request in server.requests if b"<child>" not in request.body)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals and rlimits")
def test_more_tasks_than_open_files_and_then_ctrl_c(library):
    source = """
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
async def main(): return await asyncio.gather(*(ask("hi") for _ in range(200)))
print(len(asyncio.run(main())))
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    ask("<hang>").with_timeout(600).run()
except KeyboardInterrupt:
    print("stopped")
"""
    slow = b"HTTP/1.1 200 OK\r\nX-Slow: "
    with serve(lambda request: Raw(drip(slow, b"a")) if b"<hang>" in request.body else echo(request)) as server:
        assert program(source, server.url).split() == ["200", "stopped"]
