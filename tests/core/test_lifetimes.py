"""How long context and settings last, and where they cannot hold."""

import asyncio
import contextlib
import contextvars
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import fastapi
import httpx
import pytest
import trio
from pydantic import AfterValidator

from nola_core import Context, Conversation, ask, gather, infer, using
from nola_providers import mock_provider
from tests.support.asking import raises, scripted
from tests.support.cli import write_files


def python(folder, script):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True, timeout=60)
    return done.stdout.strip() or done.stderr


def says(text):
    return mock_provider(lambda request: text)


def test_context_and_the_conversation_end_with_their_function_and_settings_go_on():
    model, chat, tasks = says("ok"), Conversation(), []
    chat.add(user="ANN-HISTORY", assistant="Noted.")

    @infer
    async def handle(chart: Context[str]):
        async def later():
            await asyncio.sleep(0)
            await ask("a title for", {"note": "Bob's"})

        tasks.append(asyncio.create_task(later()))

    async def main():
        await handle("ANN-CHART").with_model(model).with_conversation(chat)
        await tasks[0]

    asyncio.run(main())
    assert "ANN" not in repr(model.requests[0].transcript) and len(chat.messages) == 2


def test_a_stream_that_a_function_returns_has_its_context():
    @infer
    def reply(message: Context[str]):
        return ask("a reply").stream()

    model = scripted(["ok"])
    assert reply("hello").run().result == "ok" and "hello" in model.requests[0].prompt


def yields_inside():
    with using(model=says("tenant")):
        for _ in range(2):
            with contextlib.suppress(KeyError):
                yield ask("x").run()


def yields_inside_a_stack():
    with contextlib.ExitStack() as stack:
        stack.enter_context(using(model=says("tenant")))
        yield 1


@contextlib.contextmanager
def as_tenant():
    with using(model=says("tenant")):
        yield


def yields_inside_a_manager():
    with as_tenant():
        yield 1


@pytest.mark.parametrize("generator", [yields_inside, yields_inside_a_stack, yields_inside_a_manager])
def test_a_block_that_a_generator_would_leave_open_is_refused(generator):
    scripted(["house"])
    with raises("NOLA3035") as caught:
        next(generator())
    assert "with_model" in caught.value.hint and ask("x").run() == "house"


def test_a_generator_may_have_a_block_between_its_yields():
    def answers():
        with contextlib.suppress(KeyError):
            yield ask("x").run()
            with as_tenant():
                answer = ask("x").run()
            yield answer

    async def awaited(yields_inside):
        with using(model=says("tenant")):
            answer = await ask("x")
        yield answer
        if yields_inside:
            with using(model=says("tenant")):
                yield answer

    async def read(generator):
        return [answer async for answer in generator]

    scripted(["house"])
    assert list(answers()) == ["house", "tenant"] and asyncio.run(read(awaited(False))) == ["tenant"]
    with raises("NOLA3035"):
        asyncio.run(read(awaited(True)))


@pytest.fixture
def tenant_fixture():
    with using(model=says("tenant")):
        yield


def test_a_fixture_and_a_decorator_hold(tenant_fixture):
    decorated = using(model=says("inner"))(lambda: ask("x").run())
    assert [decorated(), decorated(), ask("x").run()] == ["inner", "inner", "tenant"]


def test_under_fastapi_an_async_dependency_holds_and_a_sync_one_is_refused():
    app, house = fastapi.FastAPI(), says("house")

    def sync():
        with using(model=says("tenant")):
            yield

    async def awaited():
        with using(model=says("tenant")):
            yield

    async def endpoint():
        return await ask("x")

    for dependency in (sync, awaited):
        app.get(f"/{dependency.__name__}", dependencies=[fastapi.Depends(dependency)])(endpoint)

    async def get(path):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
            return (await client.get(path)).json()

    with using(model=house, all_threads=True):
        assert asyncio.run(get("/awaited")) == "tenant"
        with raises("NOLA3035"):
            asyncio.run(get("/sync"))
    assert not house.requests


def test_a_block_that_has_ended_is_no_longer_in_force():
    def main():
        first, second, moved = (using(model=says(name)) for name in ("first", "second", "moved"))
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert ask("x").run() == "second"
        second.__exit__(None, None, None), moved.__enter__()
        with raises("NOLA3035"):
            contextvars.copy_context().run(moved.__exit__, None, None, None)
        return ask("x").run()

    scripted(["house"])
    assert contextvars.copy_context().run(main) == "house"


def test_a_task_keeps_the_settings_of_the_block_that_started_it():
    async def main():
        with using(model=says("tenant")):
            task = asyncio.ensure_future(ask("x"))
        return await task

    assert asyncio.run(main()) == "tenant"


def test_a_block_adds_its_observers():
    outer, inner = [], []
    scripted(["x"], observers=[outer.append])
    with using(observers=[inner.append, outer.append]):
        ask("x").run()
    assert outer == inner != []


def test_await_under_trio_says_what_to_do():
    async def main():
        with raises("NOLA3035"):
            await ask("x")
        return await trio.to_thread.run_sync(ask("x").run)

    scripted(["ok"])
    assert trio.run(main) == "ok"


@pytest.mark.skipif(sys.platform == "win32", reason="the event loop there never yields to gevent")
def test_gevent_beside_a_running_loop_is_a_coded_error(tmp_path):
    source = """
        from gevent import monkey; monkey.patch_all()
        import asyncio, gevent
        from nola_core import NolaError, call
        async def now(): return "noon"
        gevent.spawn(lambda: asyncio.run(asyncio.sleep(60))); gevent.sleep(0.01)
        try:
            call(now).run()
        except NolaError as error:
            print(error.code)
    """
    assert python(write_files(tmp_path, {"main.py": textwrap.dedent(source)}), "main.py") == "NOLA3035"


def test_the_config_is_also_found_from_the_module_that_asks(tmp_path):
    config = (
        "import nola_core, nola_providers\nconfig = nola_core.define_config(nola_providers.mock_provider(['found']))"
    )
    files = {
        "server/serve.py": "import sys; sys.path.insert(0, 'shop'); import app",
        "shop/app.py": "import nola_core; print(nola_core.ask('x').run())",
        "shop/nola.config.py": config,
    }
    assert python(write_files(tmp_path, files), "server/serve.py") == "found"


def test_as_a_decorator_a_block_holds_for_async_code_or_is_refused():
    async def body():
        return await ask("x")

    scripted(["house"])
    tenant = using(model=says("tenant"))
    assert asyncio.run(tenant(body)()) == "tenant"
    for function in (yields_inside, infer(body)):
        with raises("NOLA3035"):
            tenant(function)()
    with tenant, raises("NOLA3035"), tenant:
        pass


def test_a_block_inside_a_class_is_its_callers():
    class Tenant(contextlib.ExitStack):
        def __enter__(self):
            self.enter_context(using(model=says("tenant")))

    def rows():
        with Tenant():
            yield

    with raises("NOLA3035"):
        next(rows())


def test_a_validators_ask_has_the_asks_settings_and_stays_out_of_its_chat_and_stream():
    judged = Annotated[int, AfterValidator(lambda n: ask("judge").run() and n)]
    tenant, chat = mock_provider([1, "fair"]), Conversation()
    body = infer(ask("x", returns=judged).with_model(tenant).run)().with_conversation(chat)
    assert [event.value for event in body.stream() if event.kind == "text"] == ["1"]
    assert (len(tenant.requests), len(chat.messages)) == (2, 2)


def test_a_gather_that_outlives_its_function_sends_no_more_of_its_context():
    model, tasks = says("ok"), []

    @infer
    async def handle(chart: Context[str]):
        tasks.append(asyncio.ensure_future(gather([ask("x")] * 3, limit=1)))
        await asyncio.sleep(0)

    async def main():
        await handle("ANN").with_model(model)
        await tasks[0]

    asyncio.run(main())
    assert "ANN" not in model.requests[-1].prompt


def test_settings_reach_a_thread_pool_and_a_returned_generator():
    @infer
    def body():
        with ThreadPoolExecutor() as pool:
            first = pool.submit(ask("x").run).result()
        return (first + ask("x").run() for _ in range(1))

    scripted(["house"] * 2)
    assert list(body().with_model(says("T")).run()) == ["TT"]


def test_an_intent_that_a_handler_forgot_to_run_is_not_sent_as_json():
    with pytest.raises(ValueError):
        fastapi.encoders.jsonable_encoder({"reply": ask("x", {"password": "hunter2"}).with_model(says("x"))})
