"""An observer that reports to OpenTelemetry, in the GenAI semantic conventions.

    invoke_workflow NAME     an infer function
    └ invoke_agent           an ask, over all its attempts
      ├ chat MODEL           one request and its reply
      └ execute_tool NAME    one call

- An infer function, a request and a tool call are the current span while they run, so other spans nest under them.
  Each starts and ends in one `contextvars` context, which the engine hands on to threads, tasks and streams.
- Unless `content` is set, nothing that a user, a tool or a model wrote leaves the process. That rules out an ask's
  words, which may have values spliced in, every error message, and the name of a tool that the model made up.
"""

from __future__ import annotations

import json
import time
from typing import TYPE_CHECKING, Any

from nola_core.config.settings import current_layer
from nola_core.errors import NolaError, Suspended, missing_extra
from nola_core.models.prices import Usage
from nola_core.models.protocol import Reply, Request
from nola_core.observe.events import Event, Observer
from nola_core.preview import preview
from nola_core.redaction import HIDDEN, is_secret_field, redact
from nola_core.schema.serialize import show
from nola_core.values.messages import AssistantMessage, Message, ToolMessage

try:
    from opentelemetry import context, metrics, trace
except ImportError:
    raise missing_extra("otel", "nola_core.otel") from None

if TYPE_CHECKING:
    from contextvars import Token

_CONTENT_LIMIT = 100_000
_PROVIDERS = {"google": "gcp.gemini"}
_FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter"}
_PROBLEMS = {"invalid": "invalid_call", "unknown": "unknown_outcome"}
_PARAMS = {"temperature": "gen_ai.request.temperature", "max_output_tokens": "gen_ai.request.max_tokens"}
# The boundaries that the conventions advise: 1 to 67,108,864 tokens, and 0.01 to 81.92 seconds.
_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECOND_BUCKETS = [2**power / 100 for power in range(14)]
_ENTERED_FOR = context.create_key("nola event")


def observer(
    *,
    content: bool = False,
    tracer_provider: trace.TracerProvider | None = None,
    meter_provider: metrics.MeterProvider | None = None,
) -> Observer:
    """For `observers=` in a config. `content=True` adds prompts, replies, arguments, results and error messages.

    The providers are OpenTelemetry's global ones unless given.
    """
    return _Reporter(
        content, trace.get_tracer("nola", None, tracer_provider), metrics.get_meter("nola", "", meter_provider)
    )


class _Open:
    """A span that has not ended."""

    __slots__ = ("chat", "discarded", "labels", "request", "span", "started", "token")

    def __init__(self, span: trace.Span) -> None:
        self.span, self.started = span, time.perf_counter()
        self.token: Token[context.Context] | None = None
        self.chat: _Open | None = None
        self.request: Request | None = None
        self.labels: dict[str, str] = {}
        self.discarded: list[Usage] = []
        """The usage of replies that were discarded during the current request."""


class _Reporter:
    def __init__(self, content: bool, tracer: trace.Tracer, meter: metrics.Meter) -> None:
        self._content, self._tracer = content, tracer
        self._open: dict[int, _Open] = {}
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            "Tokens in a request or a reply.",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self._seconds = meter.create_histogram(
            "gen_ai.client.operation.duration",
            "s",
            "Time from request to reply.",
            explicit_bucket_boundaries_advisory=_SECOND_BUCKETS,
        )

    def __call__(self, event: Event) -> None:
        if handler := getattr(self, f"_on_{event.kind}", None):
            handler(event)

    def _start(
        self, operation: str, subject: str, attributes: dict[str, Any], under: _Open | None, **more: Any
    ) -> _Open:
        parent = None if under is None else trace.set_span_in_context(under.span)
        attributes = {"gen_ai.operation.name": operation, **attributes}
        return _Open(self._tracer.start_span(f"{operation} {subject}".rstrip(), parent, attributes=attributes, **more))

    def _enter(self, opened: _Open, event: Event) -> _Open:
        # With two of these observers, only the first makes its span current. Both would detach in the wrong order.
        if context.get_value(_ENTERED_FOR) != (mark := (event.kind, event.id)):
            opened.token = context.attach(context.set_value(_ENTERED_FOR, mark, trace.set_span_in_context(opened.span)))
        return opened

    def _end(self, opened: _Open, error: BaseException | None, problem: str = "") -> None:
        span = opened.span
        if opened.token is not None:
            context.detach(opened.token)
        if isinstance(error, Exception) or problem:
            span.set_attribute("error.type", problem or _error_type(error))
            message = error.message if isinstance(error, NolaError) else str(error or "")
            span.set_status(trace.StatusCode.ERROR, redact(message, _CONTENT_LIMIT) if self._content else None)
        elif error is not None:
            span.set_attribute("nola.paused" if isinstance(error, Suspended) else "nola.cancelled", True)
        span.end()

    def _on_invocation_start(self, event: Event) -> None:
        opened = self._start("invoke_workflow", event.name, {"gen_ai.workflow.name": event.name, **_tags(event)}, None)
        self._open[event.id] = self._enter(opened, event)

    def _on_invocation_end(self, event: Event) -> None:
        self._end(self._open.pop(event.id), event.error)

    def _on_ask_start(self, event: Event) -> None:
        assert event.receipt is not None
        path, _, line = event.receipt.site.rpartition(":")
        attributes = {"code.file.path": path, "code.line.number": int(line), **_tags(event)}
        # An ask that ran on an executor is already over, and has its duration.
        started = time.time_ns() - int(event.receipt.duration * 1e9)
        self._open[event.id] = self._start("invoke_agent", "", attributes, None, start_time=started)

    def _on_ask_end(self, event: Event) -> None:
        ask, receipt = self._open.pop(event.id), event.receipt
        assert receipt is not None
        self._end_chat(ask, event.error)
        ask.span.set_attributes({"nola.turns": len(receipt.turns), "nola.replayed": receipt.replayed})
        # Not on the chat spans too, or a sum over spans would count it twice. An unknown cost is left out.
        if ask.span.is_recording() and any(receipt.usage) and (cost := receipt.cost) is not None:
            ask.span.set_attribute("nola.cost", float(cost))
        if ask.request is None and receipt.model:  # No chat span has its tokens, so none are counted twice.
            ask.span.set_attributes({"gen_ai.response.model": receipt.model, **_usage(receipt.usage)})
        self._end(ask, event.error)

    def _on_request(self, event: Event) -> None:
        ask, request = self._open[event.id], event.value
        self._end_chat(ask, None, "_OTHER")  # The last request failed, and `with_retry` is trying again.
        attributes = {
            **_tags(event),
            "gen_ai.request.model": event.name,
            "gen_ai.output.type": "text" if request.schema is None else "json",
            **{key: request.params[name] for name, key in _PARAMS.items() if name in request.params},
            **({"gen_ai.request.stream": True} if request.on_text else {}),
        }
        chat = self._start("chat", event.name, attributes, ask, kind=trace.SpanKind.CLIENT)
        chat.labels = {"gen_ai.operation.name": "chat", "gen_ai.request.model": event.name}
        ask.chat, ask.request = self._enter(chat, event), request
        if self._content and chat.span.is_recording():
            chat.span.set_attribute("gen_ai.system_instructions", json.dumps([_text(request.system)]))
            chat.span.set_attribute("gen_ai.input.messages", json.dumps(list(map(_message, request.transcript))))

    def _on_reply(self, event: Event) -> None:
        ask, reply = self._open[event.id], event.value
        assert ask.chat is not None
        span, reason = ask.chat.span, "tool_call" if reply.tool_calls else _FINISH_REASONS[reply.stop]
        ask.chat.labels["gen_ai.response.model"] = reply.model
        span.set_attribute("gen_ai.response.finish_reasons", [reason])
        span.set_attributes({"nola.replayed": reply.replayed, **_usage(reply.usage)})
        if reply.response_id:
            span.set_attribute("gen_ai.response.id", reply.response_id)
        if reply.dropped_params:
            span.set_attribute("nola.dropped_params", reply.dropped_params)
        if self._content and span.is_recording():
            message = _message(AssistantMessage(reply.text, tuple(reply.tool_calls)))
            span.set_attribute("gen_ai.output.messages", json.dumps([{**message, "finish_reason": reason}]))
        self._end_chat(ask, None, reply=reply)

    def _end_chat(self, ask: _Open, error: BaseException | None, problem: str = "", reply: Reply | None = None) -> None:
        chat, ask.chat = ask.chat, None
        if chat is None or ask.request is None:
            return
        vendor = ask.request.attempt.state.get("vendor", "nola")
        labels = {**chat.labels, "gen_ai.provider.name": _PROVIDERS.get(vendor, vendor)}
        chat.span.set_attributes(labels)
        ask.span.set_attribute("gen_ai.provider.name", labels["gen_ai.provider.name"])
        seconds = time.perf_counter() - chat.started
        self._end(chat, error, problem)
        paid, ask.discarded = ask.discarded, []
        if reply is None:
            self._seconds.record(seconds, {**labels, "error.type": problem or _error_type(error)})
        elif not reply.replayed:  # A replayed reply cost nothing.
            self._seconds.record(seconds, labels)
            paid.append(reply.usage)
        for usage in paid:
            self._tokens.record(usage.input_tokens, {**labels, "gen_ai.token.type": "input"})
            self._tokens.record(usage.output_tokens, {**labels, "gen_ai.token.type": "output"})

    def _on_fault(self, event: Event) -> None:
        ask, fault = self._open[event.id], event.value
        attributes: dict[str, Any] = {"gen_ai.request.model": fault.model, "error.type": fault.error.code}
        if any(fault.usage):  # A reply came, was paid for, and was discarded.
            attributes |= _usage(fault.usage)
            ask.discarded.append(fault.usage)
        if self._content:
            attributes["nola.error_message"] = redact(fault.error.message, _CONTENT_LIMIT)
        (ask.chat or ask).span.add_event("nola.fault", attributes)

    def _on_invalid(self, event: Event) -> None:
        attributes: dict[str, Any] = {"nola.problem_count": len(event.value)}
        if self._content:
            attributes["nola.problems"] = [redact(problem, _CONTENT_LIMIT) for problem in event.value[:20]]
        self._open[event.id].span.add_event("nola.invalid_answer", attributes)

    def _on_tool_start(self, event: Event) -> None:
        ask, call, name = self._open.get(event.parent or 0), event.value, event.name
        is_offered = self._is_offered(event)
        if call.outcome == "invalid" and not is_offered:
            name = redact(name, 200) if self._content else "unknown"
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.type": "function", **_tags(event)}
        tool = self._start("execute_tool", name, attributes, ask)
        self._open[event.id] = self._enter(tool, event)
        if self._content and tool.span.is_recording():
            tool.span.set_attribute("gen_ai.tool.call.arguments", _data(call.args, is_offered))

    def _is_offered(self, event: Event) -> bool:
        """Whether this is a call of one of the ask's tools, and not a call intent's function or a made-up name."""
        ask = self._open.get(event.parent or 0)
        return bool(ask and ask.request and any(tool.name == event.name for tool in ask.request.tools))

    def _on_tool_end(self, event: Event) -> None:
        tool, call = self._open.pop(event.id), event.value
        tool.span.set_attribute("nola.tool.outcome", call.outcome)
        if self._content and tool.span.is_recording() and call.outcome not in ("raised", "unknown", "pending"):
            result = call.result if call.outcome == "ok" else call.error
            tool.span.set_attribute("gen_ai.tool.call.result", _data(result, self._is_offered(event)))
        self._end(tool, event.error, _PROBLEMS.get(call.outcome, ""))


def _error_type(error: BaseException | None) -> str:
    return error.code if isinstance(error, NolaError) else type(error).__qualname__


def _usage(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
    }


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "content": redact(text, _CONTENT_LIMIT)}


def _message(message: Message) -> dict[str, Any]:
    if isinstance(message, ToolMessage):
        response = redact(message.text, _CONTENT_LIMIT)
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": message.call_id, "response": response}]}
    parts = [_text(message.text)] if message.text else []
    for call in message.tool_calls if isinstance(message, AssistantMessage) else ():
        arguments = redact(call.arguments, _CONTENT_LIMIT)
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments})
    return {"role": message.role, "parts": parts}


def _tags(event: Event) -> dict[str, Any]:
    return {f"nola.tag.{name}": _tag(name, value) for name, value in (event.tags or {}).items()}


def _tag(name: str, value: Any) -> Any:
    if is_secret_field(name, value):
        return HIDDEN
    return value if isinstance(value, int | float) else redact(str(value), 1000)


def _data(value: Any, is_sent: bool) -> str:
    """JSON, as the model reads it. A call intent's arguments and result may be anything, and are never sent.

    Objects among those are only previewed, because serializing one could read a file or run a query.
    """
    if not is_sent:
        is_object = type(value) is dict
        value = {name: _previewed(item) for name, item in value.items()} if is_object else _previewed(value)
    try:
        return redact(show(value, "a value", False, current_layer().config().send_secrets).text, _CONTENT_LIMIT)
    except NolaError:
        return preview(value, _CONTENT_LIMIT)


def _previewed(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else preview(value, _CONTENT_LIMIT)
