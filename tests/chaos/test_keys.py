"""A made-up key, planted in every place that takes one, against a server that repeats it in every way."""

import asyncio
import base64
import html
import itertools
import json
import logging
import pickle
import traceback
from urllib.parse import quote

import httpx
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import nola_providers
from nola_core import Conversation, NolaError, ask, otel, using
from nola_core.config import discovery
from nola_core.observe import trace
from nola_providers import cached, constant, fallback, record, with_retry
from tests.chaos.size import FULL, SEED
from tests.support import fakes
from tests.support.cli import nola_process, write_files
from tests.support.server import Raw, Response, serve, sse

KEY = "Zq7Xk2Wm9Rt4Vb8N/c3Hs6Jd1Lf5Gp0Y+a2Ue7Ti4Oo9Kw3M&x8Bv5Cn1Dz6Fr2Q"
PIECES = [part[start : start + 12] for part in KEY.translate({47: 32, 43: 32, 38: 32}).split() for start in range(4)]
PIECES.append(base64.b64encode(f"me:{KEY}".encode()).decode()[8:28])
VENDORS = [fakes.FakeChat, fakes.FakeResponses, fakes.FakeMessages, fakes.FakeGemini, fakes.FakeTypesafe]
PLACES = ["environment", ".env", "api_key", "headers", "password", "query"]


def leaks(text):
    text = text.decode("latin-1") if isinstance(text, bytes) else text
    return [text[max(at - 150, 0) : at + 80] for piece in PIECES if (at := text.lower().find(piece.lower())) >= 0][:1]


def failing(message, status=400):
    return Response({"error": {"message": message}}, status)


def as_reply(say):
    """The server passes its complaint off as the model's reply, as some gateways do."""

    def echo(fake, received):
        return Response({"answers": KEY}) if fake is fakes.FakeTypesafe else fake(lambda _: say).handle(received)

    return echo


ESCAPED = KEY.replace("/", "\\/").replace("+", "\\u002B").replace("&", "\\u0026")
ECHOES = {
    "whole": failing(f"Incorrect key: {KEY}", 401),
    "all headers": lambda _, received: failing(f"{received.path} {dict(received.headers)}", 500),
    "escaped": Response(f'{{"seen": "{ESCAPED}"}}'.encode(), 429),
    "escaped twice": failing(json.dumps({"upstream": ESCAPED})),
    "in a page": Response(f"<p>{html.escape(KEY)}</p>".encode(), 502),
    "in a URL": Response(b"", 307, {"location": f"/login/{quote(KEY, safe='').lower()}"}),
    "cut by the server": failing(f"bad key {KEY[:40]}..."),
    "wrapped": failing(f"bad key {KEY[:30]}\n{KEY[30:]}"),
    **{f"across character {at}": failing("x" * (at - 40) + f" {KEY}") for at in (300, 600)},
    "after much space": failing(" " * 11_970 + KEY),
    "in a header": Response(b"{}", 403, {"x-seen": KEY}),
    "as the status line": Raw([f"{KEY}\r\n\r\n".encode()]),
    "as a bad header": Raw([f"HTTP/1.1 200 OK\r\n{KEY}\r\n\r\n".encode()]),
    "as a chunk's size": Raw([f"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{KEY}\r\n".encode()]),
    "in a wrong shape": Response({"pad": "x" * 250, "seen": KEY}),
    "in an error with 200": failing(KEY, 200),
    "in an event": sse({"type": "error", "error": {"message": KEY}}),
    "in a broken event": sse("{" + KEY),
    "dropped": Raw(),
    "as the reason to stop": as_reply(fakes.Say("x", stop=KEY)),
    "as a refusal": as_reply(fakes.Say(f"not with {KEY}", stop="refusal")),
    "as the answer": as_reply(fakes.Say(f"Your key {KEY} has expired")),
    "as a call": as_reply(fakes.Calls(("look", {"word": KEY}))),
}


def planted(fake, place, url, folder, monkeypatch, **options):
    if place in ("environment", ".env"):
        names = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY", "google": "GOOGLE_API_KEY"}
        options["api_key_env"] = name = names.get(fake.vendor, "GATEWAY")
        if place == ".env":
            discovery.load_env(write_files(folder, {".env": f"{name}={KEY}\n"}))
        else:
            monkeypatch.setenv(name, KEY)
    options |= {
        "api_key": {"api_key": KEY},
        "headers": {"headers": {"X-Gateway": f"Token {KEY}"}},
        "password": {"base_url": url.replace("//", f"//me:{quote(KEY, safe='')}@")},
        "query": {"base_url": f"{url}?code={quote(KEY, safe='')}"},
    }.get(place, {})
    if fake.vendor == "openai":
        options["api"] = fake.api
    return getattr(nola_providers, fake.vendor)(fake.name, **{"base_url": url, **options})


def look(word: str) -> str:
    return word


def outcome(intent, awaited, streamed):
    async def wait():
        if not streamed:
            return await intent
        async for _ in (stream := intent.stream()):
            pass
        return stream.result

    try:
        return asyncio.run(wait()) if awaited else intent.stream().result if streamed else intent.run()
    except NolaError as error:
        return error


def chain(error):
    while isinstance(error, BaseException):
        yield error
        error = error.__cause__ or error.__context__


WAYS = list(itertools.product(["httpx", "pyqwest", "transport"], [False, True], [False, True]))


@pytest.mark.parametrize(
    ("fake", "place"),
    list(itertools.product(VENDORS, PLACES) if FULL else zip([*VENDORS, fakes.FakeChat], PLACES, strict=True)),
)
def test_the_library_never_shows_a_key(fake, place, tmp_path, monkeypatch, caplog):
    pytest.importorskip("pyqwest")
    caplog.set_level(logging.DEBUG)
    spans, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(spans))
    (written := tmp_path / "written").mkdir()
    observers = [otel.observer(content=True, tracer_provider=provider), trace.Tracer(str(written))]
    found, sent, echo = {}, 0, None
    with serve(lambda received: echo(fake, received) if callable(echo) else echo) as server:
        for turn, (name, echo) in enumerate(ECHOES.items(), SEED + PLACES.index(place)):  # noqa: B007
            for sender, awaited, streamed in WAYS if FULL else [WAYS[turn * 5 % len(WAYS)]]:
                monkeypatch.setenv("NOLA_HTTP", sender)
                own = httpx.HTTPTransport(verify=False, limits=httpx.Limits(max_keepalive_connections=0))
                options = {"transport": own} if sender == "transport" else {}
                vendor = planted(fake, place, server.url, tmp_path, monkeypatch, **options)
                model = record(fallback([with_retry(vendor, constant(1))]), written / "recorded.jsonl")
                model, chat = cached(model, written / f"{sent}.jsonl"), Conversation()
                intent = ask("yes?", returns=bool) if fake is fakes.FakeTypesafe else ask("a word", [look])
                with using(model=model, observers=observers, max_turns=2) as receipts:
                    end = outcome(intent.with_conversation(chat), awaited, streamed)
                sent += 1
                shown = {
                    "error": "".join(
                        f"{each!r} {vars(each)} {traceback.format_exception(each)}" for each in chain(end)
                    ),
                    "repr": f"{end!r} {model!r} {vendor!r} {receipts!r} {receipts[0]} {chat!r}",
                    "pickle": pickle.dumps([end, receipts[0], chat]),
                    "log": caplog.text,
                    "span": "".join(span.to_json() for span in spans.get_finished_spans()),
                }
                for path in written.iterdir():
                    shown["ledger" if "-" not in path.name else "trace", path.name] = path.read_bytes()
                    path.write_bytes(b"") if "-" in path.name else path.unlink()
                if place in ("environment", ".env") and sender != "transport":
                    shown["pickled model"] = pickle.dumps(model)
                found |= {(name, sender, where): leaks(text) for where, text in shown.items() if leaks(text)}
                caplog.clear()
                spans.clear()
        assert len(server.requests) >= sent
        assert all(leaks(f"{each.path} {dict(each.headers)}") for each in server.requests)
    print(f"\n{sent} asks")
    assert not found, "\n".join(f"{where}: {text}" for where, text in found.items())


PROGRAM = "def look(word: str) -> str:\n    return word\n\n\nprint(ask `a word` [look])\n"
CONFIG = """\
from nola_core import define_config
from nola_providers import constant, openai, record, with_retry
config = define_config(record(with_retry(openai("m", {options}), constant(1)), "nola.replay.jsonl"))
"""
COMMANDS = [
    ["record"],
    ["console", "-v"],
    ["console", "--last", "-v"],
    ["route", "refund", "--json"],
    ["build"],
    ["check"],
    ["run"],
    ["run", "--dry-run"],
    ["ledger", "show", "-v"],
]


@pytest.mark.parametrize("echo", ["all headers", "as the answer", "escaped"] if FULL else ["as the answer"])
@pytest.mark.parametrize("place", PLACES[:5] if FULL else [".env"])
def test_no_command_shows_or_writes_a_key(place, echo, tmp_path):
    echo = ECHOES[echo]
    with serve(lambda received: echo(fakes.FakeLocal, received) if callable(echo) else echo) as server:
        url = server.url.replace("//", f"//me:{quote(KEY, safe='')}@") if place == "password" else server.url
        options = {"api_key": f"api_key={KEY!r}", "headers": f"headers={{'X-Key': {KEY!r}}}", "password": ""}
        options = f"base_url={url!r}, " + options.get(place, "api_key_env='GATEWAY'")
        files = {"main.pyn": PROGRAM, "nola.config.py": CONFIG.format(options=options), "pyproject.toml": ""}
        write_files(tmp_path, files | ({".env": f"GATEWAY={KEY}"} if place == ".env" else {}))
        env = {"GATEWAY": KEY} if place == "environment" else {}
        for command in COMMANDS if FULL else COMMANDS[:6]:
            result = nola_process(*command, cwd=tmp_path, env=env)
            assert not leaks(result.out + result.err), command
        assert len(server.requests) >= 3
    assert (tmp_path / "dist" / "main.py").exists() and not (tmp_path / "dist" / ".nola").exists()
    for path in tmp_path.rglob("*"):
        # The user put it in these, and the cache of `nola check` is a private copy of the sources.
        is_source = path == tmp_path / ".env" or path.name == "nola.config.py"
        if path.is_file() and not is_source and not path.is_relative_to(tmp_path / ".nola" / "check"):
            assert not leaks(path.read_bytes()), path


@pytest.mark.parametrize(("key", "task"), [(KEY, f"repeat {KEY}"), ("sk-no-key-required", "name a placeholder")])
def test_a_reply_may_hold_a_key_that_the_model_could_know(key, task, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    with using(model=fakes.FakeLocal([key]).model(api_key=key), send_secrets=["SHOP_API_KEY"]):
        assert ask(task).run() == key
