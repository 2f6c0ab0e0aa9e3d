import asyncio

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from nola_core import ProviderError
from nola_providers import mock_provider, tool_calls
from nola_router import Router
from nola_router.playground import app

QUERY = {"query": "cancel repair 311"}


def send(playground, method, path, **options):
    async def request():
        mounted = Starlette(routes=[Mount("/admin/router", playground)])
        async with httpx.AsyncClient(transport=httpx.ASGITransport(mounted), base_url="http://app.test") as client:
            return await client.request(method, f"/admin/router{path}", **options)

    return asyncio.run(request())


@pytest.fixture
def router(shop):
    return shop.router(fallback_model=mock_provider(lambda _: tool_calls(("cancel_repair", {"repair_id": "311"}))))


def test_mounting_needs_authorize(router):
    with pytest.raises(TypeError):
        app(router)
    with pytest.raises(TypeError):
        app(router, authorize=None)


def test_a_mounted_playground_runs_a_query(router):
    async def authorize(request):
        return request.cookies.get("user") == "admin"

    headers = {"Cookie": "user=admin", "Origin": "http://app.test"}
    playground = app(router, authorize=authorize)
    assert "default-src 'none'" in send(playground, "GET", "/", headers=headers).headers["content-security-policy"]
    assert (
        send(playground, "POST", "/query", json=QUERY, headers=headers).json()["calls"][0]["result"] == "cancelled 311"
    )


@pytest.mark.parametrize("verdict", [False, None, "yes"])
def test_only_true_authorizes(shop, router, verdict):
    playground = app(router, authorize=lambda request: verdict)
    for method, path in (
        ("GET", "/"),
        ("GET", "/about"),
        ("POST", "/query"),
        ("GET", "/runs/a"),
        ("POST", "/runs/a/stop"),
    ):
        assert send(playground, method, path, json=QUERY).status_code == 401
    assert shop.ran == []


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"json": QUERY, "headers": {"Origin": "http://other.test"}}, 403),
        ({"json": QUERY, "headers": {"Origin": "http://app.test:8080"}}, 403),
        ({"json": QUERY, "headers": {"Origin": "null"}}, 403),
        ({"json": QUERY, "headers": {"Sec-Fetch-Site": "same-site"}}, 403),
        ({"content": '{"query": "cancel"}', "headers": {"Content-Type": "text/plain"}}, 415),
        ({"content": b"\xff{", "headers": {"Content-Type": "application/json"}}, 400),
        ({"json": {"query": 5}}, 400),
        ({"json": {**QUERY, "id": "a/b"}}, 400),
        ({"json": {"query": "x" * 10_001}}, 413),
        ({"json": {"query": "x" * 300_000}}, 413),
    ],
)
def test_bad_requests_run_nothing(shop, router, options, status):
    assert send(app(router, authorize=lambda request: True), "POST", "/query", **options).status_code == status
    assert shop.ran == []


def test_a_provider_fault_is_shown(shop):
    playground = app(shop.router(fallback_model=mock_provider([ProviderError("down")])), authorize=lambda _: True)
    response = send(playground, "POST", "/query", json=QUERY)
    assert response.json()["failure"].items() >= {"code": "NOLA3026", "message": "down"}.items()


def test_queries_run_one_at_a_time():
    events = []

    async def slow() -> None:
        events.append("start")
        await asyncio.sleep(0.02)
        events.append("end")

    router = Router([slow], fallback_model=mock_provider(lambda request: tool_calls(("slow", {}))))

    async def three():
        async with client_of(router) as client:
            await asyncio.gather(*(client.post("/query", json={"query": "slow"}) for _ in range(3)))

    asyncio.run(three())
    assert events == ["start", "end"] * 3


def client_of(router):
    transport = httpx.ASGITransport(app(router, authorize=lambda request: True))
    return httpx.AsyncClient(transport=transport, base_url="http://app.test")


def test_one_id_runs_once(shop, router):
    async def submit():
        async with client_of(router) as client:
            twins = await asyncio.gather(*(client.post("/query", json=QUERY | {"id": "a"}) for _ in range(3)))
            assert (await client.post("/query", json={"query": "other", "id": "a"})).status_code == 409
            assert (await client.get("/runs/b")).status_code == 404
            return [*twins, await client.get("/runs/a")]

    assert [answer.json()["calls"][0]["result"] for answer in asyncio.run(submit())] == ["cancelled 311"] * 4
    assert len(shop.ran) == 1


def test_stopping_a_running_query_and_a_waiting_one():
    started = []

    async def hang() -> None:
        started.append(True)
        await asyncio.Event().wait()

    async def submit_and_stop():
        router = Router([hang], fallback_model=mock_provider(lambda request: tool_calls(("hang", {}))))
        async with client_of(router) as client, asyncio.timeout(60):
            posts = []
            for name in "ab":
                posts.append(asyncio.create_task(client.post("/query", json={"query": "hang", "id": name})))
                while not started or (await client.get(f"/runs/{name}")).status_code == 404:
                    await asyncio.sleep(0.01)
            for name in "ba":
                await client.post(f"/runs/{name}/stop", json={})
            return [(await post).json() for post in posts]

    running, waiting = asyncio.run(submit_and_stop())
    assert (running["state"], running["calls"][0]["status"]) == ("stopped", "stopped")
    assert (waiting["state"], waiting["calls"], started) == ("stopped", [], [True])


def test_a_tool_that_exits_leaves_the_application_running():
    def leave() -> None:
        raise SystemExit(3)

    router = Router([leave], fallback_model=mock_provider([tool_calls(("leave", {}))]))
    answer = send(app(router, authorize=lambda request: True), "POST", "/query", json={"query": "leave"}).json()
    assert (answer["calls"][0]["error"], answer["failure"]) == ("SystemExit: 3", None)
