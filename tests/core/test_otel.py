import asyncio
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

import nola_core
from nola_core import LATER, File, NolaError, ProviderError, Reply, Retry, Usage, ask, call, gather, infer, slot, using
from nola_core.models.prices import Price
from nola_providers import fallback, mock_provider, openai, raw_text, tool_calls
from nola_providers.journals.runs import journal
from tests.support.server import serve

ASK = "caller/invoke_agent"


class Telemetry:
    def __init__(self):
        self.exporter, self.reader, self.provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("app").start_as_current_span
        self.meters = MeterProvider([self.reader])

    def observer(self, **options):
        return nola_core.otel.observer(tracer_provider=self.provider, meter_provider=self.meters, **options)

    def using(self, script, **options):
        return using(model=mock_provider(script), observers=[self.observer(**options)])

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def paths(self):
        by_id = {span.context.span_id: span for span in self.spans}

        def path(span):
            return f"{path(by_id[span.parent.span_id])}/{span.name}" if span.parent else span.name

        return sorted(map(path, self.spans))

    def metrics(self):
        data = self.reader.get_metrics_data()
        found = data.resource_metrics[0].scope_metrics[0].metrics if data else []
        return {metric.name: metric.data.data_points for metric in found}


@pytest.fixture
def otel(caplog):
    yield Telemetry()
    assert not caplog.get_records("call")  # Neither the observer nor the SDK had anything to complain of.
    assert trace.get_current_span() is trace.INVALID_SPAN


def two_lookups(request):
    return tool_calls(("look", {"n": 1}), ("look", {"n": 2})) if len(request.transcript) == 1 else "done"


async def awaited(intent):
    return await intent


async def streamed(intent):
    return [event async for event in intent.stream()]


WAYS = {
    "blocking": lambda intent: intent.run(),
    "awaited": lambda intent: asyncio.run(awaited(intent)),
    "stream": lambda intent: intent.stream().result,
    "async stream": lambda intent: asyncio.run(streamed(intent)),
    "parallel tools": lambda intent: intent.with_parallel_tools().run(),
    "awaited parallel tools": lambda intent: asyncio.run(awaited(intent.with_parallel_tools())),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", ["sync", "async"])
def test_spans_nest_under_the_caller_and_a_tools_own_under_the_tools(otel, way, kind):
    def look_sync(n: int) -> int:
        with otel.span(f"query {n}"):
            return n

    async def look_async(n: int) -> int:
        await asyncio.sleep(0)
        return look_sync(n)

    tool = look_sync if kind == "sync" else look_async
    with otel.using(two_lookups), otel.span("caller") as caller:
        WAYS[way](ask("look it up", [{"look": tool}]))
        assert trace.get_current_span() is caller
    tool_path = f"{ASK}/execute_tool look"
    expected = ["caller", ASK, *[f"{ASK}/chat scripted", tool_path] * 2, f"{tool_path}/query 1", f"{tool_path}/query 2"]
    assert otel.paths() == sorted(expected)


@pytest.mark.parametrize("way", ["blocking", "awaited", "stream", "async stream"])
def test_concurrent_invocations_keep_their_own_spans(otel, way):
    def look(n: int) -> str:
        time.sleep(0.001)
        return ask("inner").run()

    @infer
    def job(n):
        with otel.span(f"step {n}"):
            return ask("outer", [look]).run()

    script = lambda request: "inner answer" if "inner" in request.prompt else two_lookups(request)  # noqa: E731
    with otel.using(script), otel.span("caller"):
        batch = gather([job(n) for n in range(8)])
        list(batch.stream()) if way == "stream" else WAYS[way](batch)
    for n in range(8):
        inner = f"caller/invoke_workflow job/step {n}/invoke_agent/execute_tool look/invoke_agent/chat scripted"
        assert otel.paths().count(inner) == 2


def test_a_stream_lends_no_span_to_its_consumer_and_ends_its_own_when_left(otel):
    with otel.using(["one two three"]), otel.span("caller") as caller:
        for _ in ask("count").stream():
            assert trace.get_current_span() is caller
            break
    assert otel.paths() == ["caller", ASK, f"{ASK}/chat scripted"]
    for span in otel.spans[:2]:
        assert span.attributes["nola.cancelled"] and span.status.is_ok


def test_a_request_has_the_conventions_attributes_and_metrics(otel):
    usage = {"prompt_tokens": 12, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 4}}
    body = {"model": "tiny-1", "choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}], "usage": usage}
    with (
        serve(lambda request: body) as server,
        using(model=openai("tiny", base_url=server.url), observers=[otel.observer()]),
    ):
        ask("a greeting").with_params(temperature=0.5, max_output_tokens=9).run()
    [chat], [agent] = otel.named("chat tiny"), otel.named("invoke_agent")
    assert chat.kind is trace.SpanKind.CLIENT and agent.attributes["code.file.path"] == __file__
    assert dict(chat.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "tiny",
        "gen_ai.request.temperature": 0.5,
        "gen_ai.request.max_tokens": 9,
        "gen_ai.output.type": "text",
        "gen_ai.response.model": "tiny-1",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.usage.output_tokens": 3,
        "gen_ai.usage.cache_creation.input_tokens": 0,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "nola.replayed": False,
    }
    tokens = otel.metrics()[gen_ai_metrics.GEN_AI_CLIENT_TOKEN_USAGE]
    assert {point.attributes["gen_ai.token.type"]: point.sum for point in tokens} == {"input": 12, "output": 3}
    assert otel.metrics()[gen_ai_metrics.GEN_AI_CLIENT_OPERATION_DURATION][0].count == 1


def test_a_replayed_reply_counts_in_no_metric(otel):
    with otel.using([Reply("Hi.", usage=Usage(5, 5), replayed=True)]):
        ask("a greeting").run()
    assert otel.named("chat scripted")[0].attributes["nola.replayed"] and not otel.metrics()


def run_with_private_text(otel, **options):
    def look(name: str) -> str:
        if name == "private retry":
            raise Retry("private complaint")
        if name == "private crash":
            raise ValueError("private message")
        return "private result"

    @infer
    def job():
        return ask("private words", {"text": "private value"}, [look], returns=int).with_retry(1).run()

    names = ["private argument", "private retry", 5]
    script = [
        ProviderError("private fault"),
        tool_calls(*[("look", {"name": name}) for name in names], ("private_name", {})),
        raw_text("private reply"),
        tool_calls(("look", {"name": "private crash"})),
        {"name": "private slot"},
    ]
    with otel.using(script, **options):
        with pytest.raises(NolaError, match="NOLA3021"):
            job().run()
        call(look, slot("private text", str)).run()
    return "".join(span.to_json() for span in otel.spans) + repr(otel.metrics())


def test_by_default_no_content_leaves_even_in_an_error(otel):
    assert "private" not in run_with_private_text(otel).replace(__file__, "")
    assert [(span.name, span.attributes["error.type"]) for span in otel.spans if not span.status.is_ok] == [
        ("chat scripted", "_OTHER"),
        ("execute_tool look", "invalid_call"),
        ("execute_tool unknown", "invalid_call"),
        ("execute_tool look", "ValueError"),
        ("invoke_agent", "NOLA3021"),
        ("invoke_workflow job", "NOLA3021"),
    ]
    assert [event.name for event in otel.named("invoke_agent")[0].events] == ["nola.invalid_answer"]


def test_content_is_there_when_asked_for_and_every_name_is_in_the_conventions(otel):
    exported = run_with_private_text(otel, content=True)
    for word in ("words", "value", "argument", "result", "complaint", "message", "reply", "slot"):
        assert f"private {word}" in exported
    messages = json.loads(otel.named("chat scripted")[2].attributes["gen_ai.input.messages"])
    assert [message["role"] for message in messages] == ["user", "assistant", *["tool"] * 4]
    assert json.loads(otel.named("execute_tool look")[0].attributes["gen_ai.tool.call.arguments"]) == {
        "name": "private argument"
    }
    known = [value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")]
    for span in otel.spans:
        assert {key for key in span.attributes if key.startswith("gen_ai.")} <= set(known)
        assert span.attributes["gen_ai.operation.name"] in {
            op.value for op in gen_ai_attributes.GenAiOperationNameValues
        }


def test_content_holds_no_key(otel, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "made-up-key-8812")
    monkeypatch.setenv("SHOP_REGION", "north")

    def connect(host: str, api_key: str) -> str:
        return key

    with otel.using([{"host": key}], content=True):
        call(connect, slot(f"the host for {key}", str), api_key="passed-by-hand").run()
    exported = "".join(span.to_json() for span in otel.spans)
    assert "[hidden]" in exported and key not in exported and "passed-by-hand" not in exported


def test_an_ask_on_an_executor_gets_one_span_with_its_time_and_tokens(otel):
    def slowly(request):
        time.sleep(0.02)
        return Reply("fine", usage=Usage(7, 2))

    with otel.using(slowly), otel.span("caller"), ThreadPoolExecutor(1) as executor:
        gather([ask("a"), ask("b")], executor=executor).run()
    assert otel.paths() == ["caller", ASK, ASK]
    for span in otel.named("invoke_agent"):
        assert span.end_time - span.start_time >= 15e6 and span.attributes["gen_ai.usage.input_tokens"] == 7


def test_two_observers_leave_the_callers_span_current(otel):
    with (
        using(model=mock_provider(["fine"]), observers=[otel.observer(), otel.observer()]),
        otel.span("caller") as span,
    ):
        infer(lambda: ask("a").run())().run()
        assert trace.get_current_span() is span


def test_it_is_reached_from_the_package_and_names_its_extra():
    code = "import sys, nola_core; sys.modules['opentelemetry'] = None; nola_core.otel.observer()"
    assert "NOLA3033" in subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8").stderr


def test_histograms_have_the_advised_buckets(otel):
    with otel.using(["fine"]):
        ask("a").run()
    points = otel.metrics()
    tokens, seconds = (
        points[f"gen_ai.client.{name}"][0].explicit_bounds for name in ("token.usage", "operation.duration")
    )
    assert (*tokens[:4], tokens[-1], len(tokens)) == (1, 4, 16, 64, 67108864, 14)
    assert (*seconds[:4], seconds[-1], len(seconds)) == (0.01, 0.02, 0.04, 0.08, 81.92, 14)


def test_spans_have_cost_faults_and_what_the_host_said(otel):
    price = Price(input=1, output=2, cache_write=3)
    reply = Reply("fine", usage=Usage(300, 50, 0, 100), pricing=price, response_id="r1", dropped_params=("top_k",))
    down = mock_provider([ProviderError("private words", status=529, retryable=True)])
    with using(observers=[otel.observer()]):
        ask("a").with_model(fallback([down, mock_provider([reply])])).run()
        ask("b").with_model(mock_provider(["no price"])).run()
    chat, priced, _, unpriced = otel.spans
    assert priced.attributes["nola.cost"] == 0.0006 and "nola.cost" not in unpriced.attributes
    assert chat.attributes["gen_ai.usage.cache_creation.input_tokens"] == 100
    assert (chat.attributes["gen_ai.response.id"], chat.attributes["nola.dropped_params"]) == ("r1", ("top_k",))
    assert [(event.name, event.attributes["error.type"]) for event in chat.events] == [("nola.fault", "NOLA3026")]
    assert "private words" not in chat.to_json()


def test_content_reads_no_file_that_only_a_call_intents_function_gets(otel, tmp_path):
    (path := tmp_path / "notes.txt").write_text("never sent", encoding="utf-8")

    def attach(title: str, file: object) -> None: ...

    with otel.using([{"title": "Notes"}], content=True):
        call(attach, slot("a title", str), File(path)).run()
    arguments = json.loads(otel.named("execute_tool attach")[0].attributes["gen_ai.tool.call.arguments"])
    assert arguments["title"] == "Notes" and "notes.txt" in arguments["file"]


def test_every_span_has_the_tags_and_a_pause_is_no_error(otel, tmp_path):
    def look(n: int) -> int:
        return n

    runs = journal(tmp_path / "runs.db")
    with otel.using(two_lookups), pytest.raises(nola_core.Paused):
        question = ask("a", [look]).with_approval(lambda name, args: args["n"] == 1 or LATER)
        infer(lambda: question.run())().with_tags(tenant="a").with_journal(runs, "k").run()
    assert [span.attributes["nola.tag.tenant"] for span in otel.spans] == ["a"] * 4
    assert all(span.status.is_ok for span in otel.spans)
    assert otel.named("invoke_agent")[0].attributes["nola.paused"]
