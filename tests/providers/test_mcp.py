import asyncio
import base64
import logging
import os
import socket
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from nola_core import NolaError, ask, members, using
from nola_providers import mcp, mock_provider, record, replay, tool_calls

pytest.importorskip("mcp")

from tests.support import mcp_server

COMMAND = [sys.executable, mcp_server.__file__]
KEY = "planted-0123456789abcdefXYZ"


@pytest.fixture(scope="module")
def shop():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "sk-not-for-the-server")
        with mcp(COMMAND, env={"SHOP": "open", "SHOP_TOKEN": KEY}) as tools:
            patch.undo()
            yield tools


@pytest.fixture(scope="module")
def url():
    uvicorn = pytest.importorskip("uvicorn")
    app = mcp_server.workshop().streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", b"Bearer right-key") not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        thread.join()


def results(tools, *calls):
    model = mock_provider([tool_calls(*calls), "done"])
    with using(model=model):
        assert ask("go", tools).run() == "done"
    return model.requests[1].transcript[-len(calls) :]


def function(tools, name):
    return next(tool.execute for tool in tools if tool.name == name)


def is_running(process):
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return False
    return True


def test_a_server_is_a_group(shop):
    model = mock_provider([tool_calls(("shop.add", {"a": 2, "b": 3})), 5])
    with using(model=model):
        assert ask("add", [{"shop": shop}], returns=int).run() == 5
    add = model.requests[0].tools[0]
    assert (add.name, add.description, add.parameters["required"]) == ("shop.add", "Add two numbers.", ["a"])
    assert model.requests[1].transcript[-1].text == "5"
    assert results([*members(shop)], ("add", {"a": 1, "b": None}))[0].text == "11"


def test_complaints_go_back_to_the_model(shop):
    refused, invalid = results([shop], ("order", {"part": "chain"}), ("add", {"a": "two"}))
    assert (refused.outcome, invalid.outcome) == ("retry", "invalid")
    assert "no chain in stock" in refused.text


def test_a_misspelt_argument_stops_the_call(shop):
    assert results([shop], ("add", {"a": 1, "bee": 2}))[0].outcome == "invalid"


def test_an_image_comes_as_an_attachment(shop):
    (message,) = results([shop], ("photo", {}))
    assert [each.media_type for each in message.attachments] == ["image/png"]


@pytest.mark.parametrize(("label", "kinds"), [("image/jpg", ["image/png"]), ("application/pdf", ["image/png"])])
def test_an_image_is_known_by_its_bytes(shop, label, kinds):
    (message,) = results([shop], ("labelled", {"label": label, "data": base64.b64encode(mcp_server.PNG).decode()}))
    assert [each.media_type for each in message.attachments] == kinds


@pytest.mark.parametrize("data", ["PHN2Zy8+", "not base64 é", ""])
def test_an_image_that_is_none_does_not_end_the_ask(shop, data):
    (message,) = results([shop], ("labelled", {"label": "image/png", "data": data}))
    assert (message.text, list(message.attachments)) == ("[image/png content, which cannot be shown]", [])


def test_structured_content_is_shown_unless_the_text_repeats_it(shop):
    summary, listed = results([shop], ("repairs", {}), ("parts", {}))
    assert "1 repair" in summary.text and "bent rim" in summary.text
    assert listed.text == "chain\n7"


@pytest.mark.parametrize("code", [-32603, -32000, 422])
def test_a_tools_failure_as_a_json_rpc_error_goes_back_to_the_model(shop, code):
    (message,) = results([shop], ("fail", {"code": code}))
    assert (message.outcome, "no such part" in message.text) == ("retry", True)


def test_no_key_of_the_server_reaches_a_model_a_ledger_or_an_error(shop, tmp_path):
    calls = [("fail", {"code": -32603}), ("order", {"part": "$"}), ("variable", {"name": "SHOP_TOKEN"})]
    model = mock_provider([tool_calls(*calls), "done", tool_calls(("fail", {"code": -32600}))])
    with using(model=record(model, tmp_path / "ledger")) as receipts:
        ask("go", [shop]).run()
        with pytest.raises(NolaError) as caught:
            ask("again", [shop]).run()
    assert caught.value.__cause__.code == "NOLA3037"
    shown = [repr(model.requests), (tmp_path / "ledger").read_text("utf-8"), *traceback.format_exception(caught.value)]
    shown += [repr(call.error) for call in receipts[0].turns[0].calls]
    assert "planted" not in "".join(shown)


def test_the_server_gets_only_the_variables_given(shop):
    seen = results([shop], ("variable", {"name": "SHOP"}), ("variable", {"name": "OPENAI_API_KEY"}))
    assert [message.text for message in seen] == ["open", "unset"]


def test_any_thread_and_any_loop(shop):
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: results([shop], ("add", {"a": n}))[0].text, range(8))
        assert list(sums) == [str(n + 10) for n in range(8)]

    async def main():
        with using(model=mock_provider([tool_calls(("add", {"a": 1})), "ok"])) as receipts:
            await ask("go", [shop])
        return receipts[0].turns[0].calls[0].result

    assert asyncio.run(main()) == asyncio.run(main()) == "11"


def test_record_and_replay(shop, tmp_path):
    ledger = tmp_path / "nola.replay.jsonl"
    intent = ask("add", [shop], returns=int)
    with using(model=record(mock_provider([tool_calls(("add", {"a": 2}), ("photo", {})), 12]), ledger)):
        intent.run()
    with using(model=replay(ledger)) as receipts:
        assert intent.run() == 12
    assert receipts[0].turns[0].calls[0].result == "12"


@pytest.mark.skipif(os.name == "nt", reason="signal 0 is not a probe on Windows")
def test_cancelling_the_block_ends_the_child_and_its_calls():
    seen = {}

    async def use():
        async with mcp(COMMAND) as tools:
            seen.update(tools=tools, process=int(function(tools, "process")()))
            seen["waiting"] = pool.submit(function(tools, "wait"))
            assert is_running(seen["process"])
            asyncio.current_task().cancel()
            await asyncio.sleep(60)

    with ThreadPoolExecutor(1) as pool, pytest.raises(asyncio.CancelledError):
        asyncio.run(use())
    assert not is_running(seen["process"])
    assert seen["waiting"].exception().code == "NOLA3037"
    with pytest.raises(NolaError, match="no longer connected"):
        function(seen["tools"], "add")(a=1)


def test_a_server_that_dies_stops_the_ask():
    with mcp(COMMAND) as tools, pytest.raises(NolaError) as caught:
        results([tools], ("crash", {}))
    assert (caught.value.code, caught.value.__cause__.code) == ("NOLA3021", "NOLA3037")


@pytest.mark.skipif(os.name == "nt", reason="signal 0 is not a probe on Windows")
def test_a_server_that_never_answers_is_ended(tmp_path):
    mute = "import os, sys; open('pid', 'w').write(str(os.getpid())); sys.stdin.read()"
    with pytest.raises(NolaError, match="NOLA3037"), mcp([sys.executable, "-c", mute], cwd=tmp_path, timeout=1.5):
        pass
    assert not is_running(int((tmp_path / "pid").read_text(encoding="utf-8")))


def test_a_failed_start_shows_what_the_server_said_but_no_key(capfd):
    script = "import os; raise SystemExit('no database for ' + os.environ['TOKEN'])"
    with pytest.raises(NolaError) as caught, mcp([sys.executable, "-c", script], env={"TOKEN": "s3cret-token"}):
        pass
    assert caught.value.code == "NOLA3037"
    assert "no database for [hidden]" in str(caught.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("target", ["", [], None, "unclosed 'quote", "no-such-program-here --flag"])
def test_bad_commands(target):
    with pytest.raises(NolaError, match="NOLA3037"), mcp(target):
        pass


@pytest.mark.parametrize("words", [["--api-key", KEY], [f"--token={KEY}"], [f"postgres://ann:{KEY}@db/shop"]])
def test_a_key_in_the_command_is_not_shown(words):
    with pytest.raises(NolaError) as caught, mcp([sys.executable, "-c", "import sys; sys.exit(sys.argv)", *words]):
        pass
    assert "[hidden]" in str(caught.value) and "planted" not in str(caught.value)


def test_http(url):
    with mcp(url, headers={"Authorization": "Bearer right-key"}) as tools:
        assert results([tools], ("add", {"a": 4}))[0].text == "14"


def test_a_call_that_takes_too_long(url):
    with mcp(url, headers={"Authorization": "Bearer right-key"}, timeout=1.5) as tools:
        started = time.monotonic()
        with pytest.raises(NolaError, match="failed in `wait`"):
            function(tools, "wait")()
        assert time.monotonic() - started < 30
        assert function(tools, "add")(a=1) == "11"


def test_a_refused_key_is_not_shown(url, caplog):
    caplog.set_level(logging.ERROR, "uvicorn.access")  # The server's own log.
    caplog.set_level(logging.DEBUG)
    with pytest.raises(NolaError) as caught, mcp(f"{url}?key=wrong-key", headers={"Authorization": "Bearer wrong-key"}):
        pass
    assert caught.value.code == "NOLA3037"
    assert "wrong-key" not in str(caught.value) + caplog.text
    assert caught.value.__cause__ is caught.value.__context__ is None


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(NolaError, match="NOLA3033"), mcp(COMMAND):
        pass
