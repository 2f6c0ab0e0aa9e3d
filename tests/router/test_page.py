"""The playground of `nola route --serve`, in a real browser."""

import contextlib
import re
import shutil
import subprocess
from urllib.parse import urlsplit

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.cli import NOLA, environment, write_files
from tests.support.needs import needs

MARKUP = '<img src=x onerror="window.hit=1"><b>bold</b></script>'
TOOLS = '''
import pathlib, sqlite3, sys, time
from nola_router import with_companion

db = sqlite3.connect(":memory:")

def log(text):
    with open("calls.log", "a") as file:
        print(text, file=file)

def echo(text: str) -> str:
    """Repeat <i>some</i> text."""
    log("echo")
    return text

def report() -> dict:
    """Sales by year."""
    return {2026: 1, 2024: 12345678901234567891, "file": object(), "rows": db.execute("select 42").fetchall()}

def wait() -> str:
    """Wait for a file."""
    log("wait")
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    return "waited"

def hang() -> None:
    """Sleep for an hour."""
    time.sleep(3600)

def explode() -> None:
    """Raise an error."""
    raise ValueError("<u>boom</u>")

def leave() -> None:
    """Exit."""
    sys.exit(3)

def orders() -> list[int]:
    """List the orders."""
    return [77]

def cancel(order_id: int) -> None:
    """Cancel an order."""
    log("cancel")

tools = [echo, report, wait, hang, explode, leave, orders, with_companion(cancel, orders)]
'''
CONFIG = """
from nola_core import ProviderError, define_config
from nola_providers import mock_provider, tool_calls

def answer(request):
    query = request.transcript[0].data["task"][-1]["value"]
    name, _, rest = query.partition(" ")
    if name == "say":
        return rest
    if name == "orders" and len(request.transcript) > 1:
        raise ProviderError("<s>down</s>")
    if name == "cancel":
        return tool_calls((name, {"order_id": 5})) if len(request.transcript) == 1 else "Which order?"
    return tool_calls((name, {"text": rest} if rest else {}))

config = define_config(model=mock_provider(answer))
"""
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def serving(folder, *options):
    env = environment({"NOLA_EMBED": "0", "NOLA_NEEDLE": "0"})
    command = [*NOLA, "route", "--serve", *options]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, encoding="utf-8") as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("playground"), {"tools.py": TOOLS, "nola.config.py": CONFIG})


@pytest.fixture(scope="module")
def address(folder):
    with serving(folder, "--execute", "--tools", "tools.py") as address:
        yield address


@pytest.fixture
def ran(folder):
    log = folder / "calls.log"
    log.write_bytes(b"")
    return lambda: log.read_text(encoding="utf-8").split()


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    needs(chromium, "needs Chromium")
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*quiet, "--no-proxy-server"]).new_context()


@pytest.fixture
def page(browser, address):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Failed to load" in message.text or faults.append(message.text))
    page.goto(address)
    yield page
    page.close()
    assert faults == []


def submit(page, query, headline):
    page.get_by_label("Your request").fill(query)
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#headline")).to_have_text(headline)


def test_the_server_lets_in_only_the_token_holder_on_its_own_host(address):
    base, _, token = address.partition("?token=")
    assert urlsplit(base).hostname == "127.0.0.1"
    holder, query = {"Authorization": f"Bearer {token}"}, {"query": "echo this"}
    with httpx.Client(trust_env=False, timeout=60) as client:
        assert client.get(address).headers["x-content-type-options"] == "nosniff"
        for url in (base, f"{base}?token=", f"{base}?token=é", f"{base}about", address[:-1]):
            assert client.get(url).status_code == 401
        assert client.get(address, headers={"Host": "other.test"}).status_code == 400
        assert client.post(f"{base}query", json=query).status_code == 401
        assert client.post(f"{base}query", json=query, headers=holder | {"Origin": "http://x.test"}).status_code == 403
        assert client.post(f"{base}query", json=query, headers=holder).json()["calls"][0]["ran"]


def test_a_missing_token_can_be_pasted_in(page, address):
    page.goto(address.partition("?")[0])
    expect(page.locator("main")).to_contain_text("nola route --serve")
    page.get_by_label("Address or token").fill(address)
    page.keyboard.press("Enter")
    expect(page.locator("#tool-count")).to_have_text("8 tools")


def test_the_page_says_what_can_be_asked_and_what_scores_mean(page):
    expect(page.locator("#mode")).to_have_text("Live: calls really run")
    page.get_by_label("Filter the tools").fill("cancel")
    expect(page.locator("#tools li")).to_have_text(["cancel(order_id)Cancel an order."])
    submit(page, "echo this", "Ran echo")
    expect(page.locator("#ranking")).to_contain_text("It is not a probability")
    assert [bar.bounding_box()["width"] > 50 for bar in page.locator(".bar").all()[:2]] == [True, False]


def test_with_no_model_the_page_says_how_to_add_one(page, tmp_path):
    with serving(write_files(tmp_path, {"pyproject.toml": ""})) as address:
        page.goto(address)
        expect(page.locator("#no-model")).to_contain_text("--model ollama:NAME")
        page.locator("#examples button").first.click()
        page.keyboard.press("Enter")
        expect(page.locator("#headline")).to_have_text("No call was made")
        expect(page.locator("#ranking li")).to_have_count(5)


def test_text_stays_text(page):
    submit(page, f"echo {MARKUP}", "Ran echo")
    expect(page.locator("#asked")).to_contain_text(MARKUP)
    expect(page.locator("#calls pre").last).to_have_text(MARKUP)
    expect(page.locator("#ranking")).to_contain_text("Repeat <i>some</i> text.")
    assert page.locator("img, b, i").count() == 0
    submit(page, f"say {MARKUP}", "No call was made")
    assert (page.locator("img, b, i").count(), page.evaluate("window.hit")) == (0, None)


def test_a_second_click_or_a_held_enter_runs_nothing_more(page, ran):
    submit(page, "echo once", "Ran echo")
    page.get_by_role("button", name="Send").dblclick()
    page.get_by_label("Your request").fill("echo twice")
    page.keyboard.down("Enter")
    expect(page.locator("#calls")).to_contain_text("twice")
    page.get_by_role("button", name="Edit").click()
    for _ in range(3):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    submit(page, "report", "Ran report")  # Queries run in order, so any repeat has run by now.
    assert ran() == ["echo", "echo"]


def test_a_reloaded_page_shows_what_became_of_the_request(page, ran, folder):
    submit(page, "wait", "Running wait…")
    page.reload()
    expect(page.locator("#headline")).to_have_text("Running wait…")
    (folder / "go").touch()
    expect(page.locator("#calls")).to_contain_text("waited")
    page.reload()
    expect(page.locator("#headline")).to_have_text("Ran wait")
    assert ran() == ["wait"]
    page.route("**/runs/*", lambda route: route.fulfill(status=404))  # As after a restart.
    with page.expect_response("**/runs/*"):
        page.reload()
    expect(page.locator("#steps")).to_be_visible()


def test_a_request_that_the_server_never_got_is_not_sent_again(page, ran):
    page.route("**/query", lambda route: route.abort(), times=1)
    submit(page, "echo lost", "It is not known whether a call ran")
    assert ran() == []


def test_a_models_words_do_not_pass_for_a_call(page, ran):
    submit(page, "say I cancelled your order.", "No call was made")
    expect(page.locator("#message")).to_have_text("The model saidI cancelled your order.")
    expect(page.locator("#calls")).to_have_count(0)
    submit(page, "cancel my order", "No call was made")
    expect(page.locator("#rejected")).to_contain_text("order_id: 5 is not in the request")
    assert ran() == []


def test_a_failure_is_shown_with_the_calls_that_ran(page):
    submit(page, "orders", "The request failed. 1 call had already run")
    expect(page.locator("#calls")).to_contain_text("77")
    expect(page.locator("#failure")).to_contain_text("<s>down</s>")
    expect(page.locator("#failure")).not_to_contain_text(".py")
    for name, error in (("leave", "SystemExit: 3"), ("explode", "ValueError: <u>boom</u>")):
        submit(page, name, f"{name} ran and failed")
        expect(page.locator("#calls pre")).to_have_text(error)


def test_a_result_is_shown_as_the_tool_gave_it(page):
    submit(page, "report", "Ran report")
    shown = re.sub(r"\s", "", page.locator("#calls pre").inner_text())
    assert shown == '{"2026":1,"2024":12345678901234567891,"file":"(object:avaluewithnoJSONform)","rows":[[42]]}'


def test_a_hung_tool_can_be_stopped(page):
    submit(page, "hang", "Running hang…")
    expect(page.locator("#elapsed")).to_have_text(re.compile(r"[1-9]\d* s"))
    page.get_by_role("button", name="Stop", exact=True).click()
    expect(page.locator("#headline")).to_have_text("Stopped while hang was running")
    submit(page, "echo again", "Ran echo")


def test_a_hung_tool_of_a_closed_page_can_be_stopped(page, browser, address):
    with browser.new_page() as other:
        other.goto(address)
        submit(other, "hang", "Running hang…")
    submit(page, "echo next", "Waiting for an earlier request…")
    page.get_by_role("button", name="Stop the earlier one").click()
    expect(page.locator("#headline")).to_have_text("Ran echo")


def test_a_long_request_leaves_the_outcome_on_a_phones_first_screen(page):
    page.set_viewport_size({"width": 360, "height": 640})
    submit(page, "echo " + "long words " * 800, "Ran echo")
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_label("Your request").fill("x" * 10_001)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("the limit is 10,000")
