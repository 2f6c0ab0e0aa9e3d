import asyncio
import re
import shutil
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from nola_core import ProviderError
from nola_providers import mock_provider, tool_calls
from nola_router import Router
from nola_router.playground import app
from tests.support.cli import NOLA, environment, write_files
from tests.support.needs import needs

QUERY = {"query": "cancel repair 311"}
MARKUP = '<img src=x onerror="window.hit=1"><b>bold</b></script>'
PROJECT = {
    "tools.py": '''
import time

def echo(text: str) -> dict:
    """Repeat <i>some</i> text."""
    time.sleep(0.2)
    return {"text": text, "id": 12345678901234567891}

def explode() -> None:
    """Explode."""
    raise ValueError("<u>boom</u>")
''',
    "nola.config.py": """
from nola_core import define_config
from nola_providers import mock_provider, tool_calls

def answer(request):
    query = request.transcript[0].data["task"][-1]["value"]
    return tool_calls(("explode", {}) if query == "explode" else ("echo", {"text": query}))

config = define_config(model=mock_provider(answer))
""",
}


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
    for method, path in (("GET", "/"), ("GET", "/about"), ("POST", "/query")):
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
    assert (response.status_code, "NOLA3026: down" in response.text) == (502, True)


def test_queries_run_one_at_a_time():
    events = []

    async def slow() -> None:
        events.append("start")
        await asyncio.sleep(0.02)
        events.append("end")

    router = Router([slow], fallback_model=mock_provider(lambda request: tool_calls(("slow", {}))))

    async def three():
        transport = httpx.ASGITransport(app(router, authorize=lambda request: True))
        async with httpx.AsyncClient(transport=transport, base_url="http://app.test") as client:
            await asyncio.gather(*(client.post("/query", json={"query": "slow"}) for _ in range(3)))

    asyncio.run(three())
    assert events == ["start", "end"] * 3


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with subprocess.Popen(
        [*NOLA, "route", "--serve", "--execute", "--tools", "tools.py"],
        cwd=write_files(tmp_path_factory.mktemp("playground"), PROJECT),
        env=environment({"NOLA_EMBED": "0", "NOLA_NEEDLE": "0"}),
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def test_the_server_lets_in_only_the_token_holder_on_its_own_host(address):
    base, _, token = address.partition("?token=")
    assert urlsplit(base).hostname == "127.0.0.1"
    holder = {"Authorization": f"Bearer {token}"}
    with httpx.Client(trust_env=False, timeout=60) as client:
        assert client.get(address).status_code == 200
        for url in (base, f"{base}?token=", f"{base}?token=é", f"{base}about", address[:-1]):
            assert client.get(url).status_code == 401
        assert client.get(address, headers={"Host": "other.test"}).status_code == 400
        assert client.post(f"{base}query", json=QUERY).status_code == 401
        assert (
            client.post(f"{base}query", json=QUERY, headers=holder | {"Origin": "http://other.test"}).status_code == 403
        )
        assert client.post(f"{base}query", json=QUERY, headers=holder).json()["calls"][0]["ran"]


def test_the_page_in_chromium(address):
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    needs(chromium, "needs Chromium")
    from playwright.sync_api import expect, sync_playwright

    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*quiet, "--no-proxy-server"])
        page, faults = browser.new_page(), []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(address)
        page.get_by_label("Your request").fill(f"repeat {MARKUP}")
        assert page.evaluate("document.forms[0].requestSubmit(), document.getElementById('run').disabled")
        expect(page.locator("#filled-by")).to_have_text("filled by fallback", timeout=60_000)
        expect(page.locator("#asked")).to_contain_text(MARKUP)
        expect(page.locator("#calls pre").last).to_contain_text("<b>bold</b></script>")
        expect(page.locator("#calls pre").last).to_contain_text("12345678901234567891")
        expect(page.locator("#ranking")).to_contain_text("Repeat <i>some</i> text.")
        expect(page.locator("#timings li").last).to_contain_text(re.compile(r"Total[\d.]+ m?s"))
        assert [bar.bounding_box()["width"] > 100 for bar in page.locator(".bar").all()] == [True, False]
        assert page.locator("img, b, i").count() == 0
        page.get_by_label("Your request").fill("explode")
        page.keyboard.press("Enter")
        expect(page.locator("#calls .failed")).to_contain_text("ValueError: <u>boom</u>", timeout=60_000)
        assert (page.evaluate("window.hit"), faults) == (None, [])
        browser.close()
