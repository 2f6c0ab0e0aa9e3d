"""Fake vendors that speak each wire format, and answer 400 to what the real vendor is documented to refuse.

    fake = FakeMessages([Calls(("find", {"query": "chain"})), {"name": "KMC X11"}])
    with using(model=fake.model()): ...         # or: with serve(fake.handle) as server
    fake.bodies                                 # what it was sent

A script is a list with one item for each request, or a function of the body. An item is `Calls`, `Say`, an
`httpx.Response` to send as it is, or else a valid answer in the user's own form, which the fake writes as the schema
that it was sent would make a model write it. With `sdk=True`, bodies and replies are checked against the vendor's SDK.
"""

import base64
import json
import re
from dataclasses import dataclass, field, replace

import httpx

import nola_providers
from nola_core import jsontext
from tests.support import fakes_rules as rules
from tests.support import fakes_sdk
from tests.support.fakes_rules import Refused, require
from tests.support.server import Response

KEY = "sk-fake-0123456789abcdef"
INPUT, CACHED, OUTPUT = 100, 40, 30


@dataclass
class Say:
    """A reply, word for word. A call is (name as sent, arguments[, id]); a str of arguments goes as it is."""

    text: str = ""
    calls: list = field(default_factory=list)
    stop: str = "end"  # Or "length", "refusal", or a reason in the vendor's own words.


def Calls(*calls, text=""):
    return Say(text, list(calls))


def pieces(text, size=3):
    return [text[start : start + size] for start in range(0, len(text), size)]


def sse_bytes(events):
    return b"".join(b"data: %b\n\n" % jsontext.dumps(event).encode() for event in events)


class Fake:
    api = vendor = name = path = ""
    options: dict = {}  # noqa: RUF012
    end_marker = b""

    def __init__(self, script, *, sdk=False, alter_stream=None):
        self.script = script if callable(script) else (lambda body, items=iter(script): next(items))  # noqa: B008
        self.sdk = sdk
        self.alter_stream = alter_stream or (lambda data: [data])
        self.requests, self.bodies, self.refusals = [], [], []
        self.issued = {}  # The reasoning state that it gave out, by a call's id or by its own signature.
        self.serial = 0
        self.transport = httpx.MockTransport(self._answer)

    def model(self, name=None, **options):
        make = getattr(nola_providers, self.vendor)
        return make(name or self.name, **{"api_key": KEY, "transport": self.transport, **self.options, **options})

    def handle(self, received):
        """For `tests.support.server.serve`."""
        sent = self._answer(httpx.Request("POST", "http://fake" + received.path, content=received.body))
        kind = {"content-type": sent.headers.get("content-type", "application/json")}
        return Response(sent.read(), sent.status_code, kind)

    def _answer(self, request):
        body = jsontext.loads(request.read().decode("utf-8"))
        self.requests.append(request)
        self.bodies.append(body)
        if self.sdk:
            fakes_sdk.check_request(self.api, self.standard(body))
        try:
            require(re.fullmatch(self.path, request.url.path), f"no such path: {request.url.path}")
            self.check(body)
        except Refused as refusal:
            self.refusals.append(str(refusal))
            return httpx.Response(400, json={"error": {"message": str(refusal), "type": "invalid_request_error"}})
        item = self.script(body)
        if isinstance(item, httpx.Response):
            return item
        self.serial += 1
        reply = self.reply(self.written(item, body), body)
        if self.sdk:
            fakes_sdk.check_reply(self.api, reply)
        if not (body.get("stream") or "stream" in request.url.path):
            return httpx.Response(200, content=jsontext.dumps(reply).encode())
        events = self.events(reply)
        if self.sdk:
            fakes_sdk.check_events(self.api, events)
        stream = _Chunks(self.alter_stream(self.framed(events)))
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, stream=stream)

    def framed(self, events):
        return sse_bytes(events) + self.end_marker

    def written(self, item, body):
        schema = self.schema(body)
        if isinstance(item, Say):
            tools, calls = self.tools(body), []
            for number, (name, arguments, *given) in enumerate(item.calls):
                if name in tools and not isinstance(arguments, str):
                    arguments = rules.conform(arguments, tools[name])
                calls.append((name, arguments, given[0] if given else f"{self.api}_{self.serial}_{number}"))
            return replace(item, calls=calls)
        if schema is not None:
            return Say(jsontext.dumps(rules.conform(item, schema)))
        told = self.system(body).partition("in JSON of this type:\n")[2]
        if not told and isinstance(item, str):
            return Say(item)
        wrapped = told.startswith('{"value":') and not (isinstance(item, dict) and "value" in item)
        return Say(jsontext.dumps({"value": item} if wrapped else item))

    def standard(self, body):
        """The body less what this host adds to the format."""
        return body

    def check_names(self, names):
        require(len(set(names)) == len(names), "tool names must differ")
        require(all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in names), "invalid tool name")

    def signature(self):
        return base64.b64encode(f"{self.api}/{id(self)}/{self.serial}".encode()).decode()


class _Chunks(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, chunks):
        self.chunks = chunks

    def __iter__(self):
        yield from self.chunks

    async def __aiter__(self):
        for chunk in self.chunks:
            yield chunk


def _as_text(arguments):
    return arguments if isinstance(arguments, str) else jsontext.dumps(arguments)


def _as_object(arguments):
    return (jsontext.loads(arguments or "{}") or {}) if isinstance(arguments, str) else arguments


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _check_openai_schema(holder, key):
    require(holder[key].get("type") == "object" and "anyOf" not in holder[key], "the root must be an object")
    if holder.get("strict"):
        rules.openai_strict(holder[key])


class FakeChat(Fake):
    """OpenAI's own Chat Completions."""

    api, vendor, name, path = "chat", "openai", "gpt-5.2", r".*/chat/completions"
    options = {"api": "chat"}  # noqa: RUF012
    end_marker = b"data: [DONE]\n\n"

    def schema(self, body):
        return body.get("response_format", {}).get("json_schema", {}).get("schema")

    def system(self, body):
        return body["messages"][0]["content"]

    def tools(self, body):
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}

    def check(self, body):
        self.check_host(body)
        self.check_names([tool["function"]["name"] for tool in body.get("tools", ())])
        waiting = []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(waiting and waiting.pop(0) == message["tool_call_id"], "a result must follow its call")
                require(isinstance(message["content"], str), "a tool's message is text only")
                continue
            require(not waiting, "every call must have its result next")
            for call in message.get("tool_calls", ()):
                require(0 < len(call["id"]) <= 40 and call["id"] not in waiting, "invalid call id")
                require(_is_object(call["function"]["arguments"]), "arguments must be a JSON object")
                self.check_names([call["function"]["name"]])
                waiting.append(call["id"])
        require(not waiting, "every call must have its result")

    def check_host(self, body):
        require(not body.keys() & {"max_tokens", "temperature"}, "not supported with a reasoning model")
        if self.schema(body):
            _check_openai_schema(body["response_format"]["json_schema"], "schema")
        for tool in body.get("tools", ()):
            _check_openai_schema(tool["function"], "parameters")

    def reply(self, say, body):
        calls = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": _as_text(arguments)}}
            for name, arguments, call_id in say.calls
        ]
        message = {"role": "assistant", "refusal" if say.stop == "refusal" else "content": say.text or None}
        reason = {"end": "tool_calls" if calls else "stop", "refusal": "stop"}.get(say.stop, say.stop)
        usage = {"prompt_tokens": INPUT, "completion_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT}
        return {
            **{"id": "c", "object": "chat.completion", "created": 1, "model": f"{body['model']}-dated"},
            "choices": [{"index": 0, "finish_reason": reason, "message": message | {"tool_calls": calls or None}}],
            "usage": usage | {"prompt_tokens_details": {"cached_tokens": CACHED}},
        }

    def events(self, reply):
        choice = reply["choices"][0]
        message = choice["message"]
        texts = ("reasoning_content", "content", "refusal")
        deltas = [{"role": "assistant"}, *({key: piece} for key in texts for piece in pieces(message.get(key) or ""))]
        for index, call in enumerate(message["tool_calls"] or ()):
            deltas.append({"tool_calls": [{**call, "index": index, "function": {"name": call["function"]["name"]}}]})
            for piece in pieces(call["function"]["arguments"]):
                deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        top = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": reply["model"]}
        return [
            *({**top, "choices": [{"index": 0, "delta": delta}]} for delta in deltas),
            {**top, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
            {**top, "choices": [], "usage": reply["usage"]},
        ]


class FakeLocal(FakeChat):
    """llama.cpp or vLLM. They answer 200 to a schema beside tools but call none, so here that is refused."""

    name, options = "small", {"base_url": "http://localhost:8080/v1"}

    def check_host(self, body):
        require(not ("tools" in body and "response_format" in body), "the schema would suppress every tool call")
        require("max_completion_tokens" not in body, "this cap would be ignored")
        require("response_format" not in body or "of this type" in self.system(body), "the model cannot see the type")
        require(sum(message["role"] == "system" for message in body["messages"]) <= 1, "one system message only")
        for schema in filter(None, [self.schema(body), *self.tools(body).values()]):
            rules.grammar(schema)


class FakeDeepSeek(FakeChat):
    name, options = "deepseek-flash", {"base_url": "https://api.deepseek.com"}

    def standard(self, body):
        messages = [{k: v for k, v in message.items() if k != "reasoning_content"} for message in body["messages"]]
        return {**body, "messages": messages}

    def check_host(self, body):
        require(self.schema(body) is None, "this response_format type is unavailable")
        require("response_format" not in body or "json" in self.system(body).lower(), "the prompt must say json")
        require("max_completion_tokens" not in body, "this cap would be ignored")
        for message in body["messages"]:
            if message.get("tool_calls"):
                thought = self.issued.get(message["tool_calls"][0]["id"], "")
                given = message.get("reasoning_content")
                require(given is not None and given.startswith(thought), "reasoning_content must be passed back")

    def reply(self, say, body):
        reply = super().reply(say, body)
        reply["choices"][0]["message"]["reasoning_content"] = self.signature()
        self.issued |= {call_id: self.signature() for *_, call_id in say.calls}
        return reply


class FakeResponses(Fake):
    api, vendor, name, path = "responses", "openai", "gpt-6.2-sol", r".*/responses"

    def schema(self, body):
        return body.get("text", {}).get("format", {}).get("schema")

    def system(self, body):
        return body["input"][0]["content"]

    def tools(self, body):
        return {tool["name"]: tool["parameters"] for tool in body.get("tools", ())}

    def check(self, body):
        require("temperature" not in body, "temperature is not supported with this model")
        require(body.get("store") is False, "the vendor would keep this conversation")
        self.check_names([tool["name"] for tool in body.get("tools", ())])
        if self.schema(body):
            _check_openai_schema(body["text"]["format"], "schema")
        for tool in body.get("tools", ()):
            _check_openai_schema(tool, "parameters")
        calls, results, thought = [], [], None
        for item in body["input"]:
            if item.get("type") == "reasoning":
                require(item in self.issued.values(), "the encrypted content could not be verified")
                thought = item
            elif item.get("type") == "function_call":
                require(self.issued.get(item["call_id"], thought) == thought, "a call needs its reasoning item")
                require(item["call_id"] and item["call_id"] not in calls, "invalid call id")
                require(_is_object(item["arguments"]), "arguments must be a JSON object")
                self.check_names([item["name"]])
                calls.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                results.append(item["call_id"])
        require(calls == results, "every call must have its output")

    def reply(self, say, body):
        thought = {"type": "reasoning", "id": f"rs_{self.serial}", "summary": [], "encrypted_content": self.signature()}
        self.issued[self.signature()] = thought
        output = [thought]
        if say.text:
            part = {"type": "output_text", "text": say.text, "annotations": []}
            part = {"type": "refusal", "refusal": say.text} if say.stop == "refusal" else part
            message = {"type": "message", "id": f"m_{self.serial}", "status": "completed", "role": "assistant"}
            output.append({**message, "phase": "commentary" if say.calls else "final_answer", "content": [part]})
        for name, arguments, call_id in say.calls:
            self.issued.setdefault(call_id, thought)
            output.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": _as_text(arguments)})
        reason = {"end": None, "refusal": None, "length": "max_output_tokens"}.get(say.stop, say.stop)
        return {
            **{"id": "r", "object": "response", "created_at": 1, "model": f"{body['model']}-dated", "output": output},
            **{"parallel_tool_calls": True, "tool_choice": "auto", "tools": []},
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "usage": {
                **{"input_tokens": INPUT, "output_tokens": OUTPUT, "total_tokens": INPUT + OUTPUT},
                "input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 10},
            },
        }

    def events(self, reply):
        events = []
        for index, item in enumerate(reply["output"]):
            events.append({"type": "response.output_item.added", "output_index": index, "item": item})
            place = {"item_id": item.get("id"), "output_index": index, "content_index": 0, "logprobs": []}
            for part in item.get("content", ()):
                for piece in pieces(part.get("text") or part["refusal"]):
                    events.append({"type": f"response.{part['type']}.delta", "delta": piece, **place})
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
        events.append({"type": f"response.{reply['status']}", "response": reply})
        return [{**event, "sequence_number": number} for number, event in enumerate(events)]


class FakeMessages(Fake):
    api, vendor, name, path = "messages", "anthropic", "claude-sonnet-5-6", "/v1/messages"

    def schema(self, body):
        return body.get("output_config", {}).get("format", {}).get("schema")

    def system(self, body):
        return body.get("system", "")

    def tools(self, body):
        return {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}

    def prefix(self, body, length):
        text = jsontext.dumps([body.get("system"), body.get("tools"), body["messages"][:length]])
        return text.replace(',"cache_control":{"type":"ephemeral"}', "")

    def check(self, body):
        require(not body.keys() & {"temperature", "top_p", "top_k", "tool_choice"}, "not supported with this model")
        self.check_names([tool["name"] for tool in body.get("tools", ())])
        strict = [tool["input_schema"] for tool in body.get("tools", ()) if tool.get("strict")]
        require(not strict, "with many strict tools, the compiled grammar is too large")
        rules.anthropic_strict(*filter(None, [self.schema(body)]))
        waiting = []
        for position, message in enumerate(body["messages"]):
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            require(blocks and all(block.get("text", "x").strip() for block in blocks), "text must not be blank")
            answered = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
            require(answered == waiting, "all results must open the next message, in order")
            require(all(block["content"] for block in blocks if block.get("is_error")), "an error needs content")
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(all(re.fullmatch(r"[\w-]+", call_id, re.ASCII) for call_id in waiting), "invalid call id")
            require(len(set(waiting)) == len(waiting), "call ids must differ")
            signatures = [block["signature"] for block in blocks if block["type"] == "thinking"]
            for signature in signatures:
                require(self.issued.get(signature) == self.prefix(body, position), "invalid signature in thinking")
            if position == len(body["messages"]) - 2 and waiting and waiting[0] in self.issued:
                require(signatures, "the last turn's thinking must be passed back")

    def reply(self, say, body):
        self.issued[self.signature()] = self.prefix(body, len(body["messages"]))
        content = [{"type": "thinking", "thinking": "Let me see.", "signature": self.signature()}]
        content += [{"type": "text", "text": say.text}] if say.text else []
        for name, arguments, call_id in say.calls:
            self.issued[call_id] = True
            content.append({"type": "tool_use", "id": call_id, "name": name, "input": _as_object(arguments)})
        usage = {"input_tokens": INPUT - CACHED - 10, "cache_creation_input_tokens": 10}
        return {
            **{"id": "m", "type": "message", "role": "assistant", "model": f"{body['model']}-dated"},
            "content": content,
            "stop_reason": {"end": "tool_use" if say.calls else "end_turn", "length": "max_tokens"}.get(
                say.stop, say.stop
            ),
            "usage": usage | {"cache_read_input_tokens": CACHED, "output_tokens": OUTPUT},
        }

    def events(self, reply):
        opening = {**reply, "content": [], "stop_reason": None, "usage": {**reply["usage"], "output_tokens": 1}}
        events = [{"type": "message_start", "message": opening}]
        for index, block in enumerate(reply["content"]):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(_as_text(block["input"]))]
            else:
                empty = {key: "" for key in block if key != "type"}
                deltas = [{"type": f"{key}_delta", key: piece} for key in empty for piece in pieces(block[key], 5)]
            events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        usage = {"output_tokens": OUTPUT, "input_tokens": None}
        end = {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage}
        return [*events, end, {"type": "message_stop"}]


class FakeGemini(Fake):
    api, vendor, name = "gemini", "google", "gemini-4-hydrogen"
    path = r"/v1(beta)?/models/[\w.-]+:(generateContent|streamGenerateContent)"

    def schema(self, body):
        return body.get("generationConfig", {}).get("responseJsonSchema")

    def system(self, body):
        return body["systemInstruction"]["parts"][0]["text"]

    def declarations(self, body):
        return [each for tool in body.get("tools", ()) for each in tool["functionDeclarations"]]

    def tools(self, body):
        return {each["name"]: each["parametersJsonSchema"] for each in self.declarations(body)}

    def check(self, body):
        self.check_names([each["name"] for each in self.declarations(body)])
        for schema in filter(None, [self.schema(body), *self.tools(body).values()]):
            rules.gemini_subset(schema)
        stand_in = base64.b64encode(b"skip_thought_signature_validator").decode()
        waiting = []
        for content in body["contents"]:
            parts = content["parts"]
            require(parts, "contents.parts must not be empty")
            results = [part.get("functionResponse", {}) for part in parts[: len(waiting)]]
            require([(each.get("id"), each.get("name")) for each in results] == waiting, "results must match calls")
            require(not waiting or len(parts) == len(waiting), "function responses must have their turn to themselves")
            calls = [part for part in parts if "functionCall" in part]
            waiting = [(part["functionCall"].get("id"), part["functionCall"]["name"]) for part in calls]
            if calls:
                signature = calls[0].get("thoughtSignature")
                own = waiting[0][0] in self.issued
                require(signature in self.issued or (signature == stand_in and not own), "missing thought_signature")

    def reply(self, say, body):
        parts = [{"text": "Let me see.", "thought": True}, *([{"text": say.text}] if say.text else [])]
        for number, (name, arguments, call_id) in enumerate(say.calls):
            call = {"name": name, "args": _as_object(arguments)} | ({"id": call_id} if call_id else {})
            parts.append({"functionCall": call} | ({} if number else {"thoughtSignature": self.signature()}))
            self.issued |= {self.signature(): True} | ({call_id: True} if call_id else {})
        reason = {"end": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}.get(say.stop, say.stop)
        usage = {"promptTokenCount": INPUT, "cachedContentTokenCount": CACHED}
        return {
            "responseId": "g",
            "modelVersion": f"{self.name}-dated",
            "candidates": [{"finishReason": reason, "content": {"role": "model", "parts": parts}}],
            "usageMetadata": usage | {"candidatesTokenCount": OUTPUT - 10, "thoughtsTokenCount": 10},
        }

    def events(self, reply):
        candidate = reply["candidates"][0]
        parts = []
        for part in candidate["content"]["parts"]:
            parts += [{"text": piece} for piece in pieces(part["text"])] if part.keys() == {"text"} else [part]
        events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
        return [*events, {**reply, "candidates": [{"finishReason": candidate["finishReason"]}]}]


class FakeOllama(Fake):
    """Ollama's own API. A word is a token here, and `window` is what the model has unless a request sets another."""

    api, vendor, name, path = "ollama", "ollama", "qwen3:8b", "/api/chat"
    options = {"base_url": "http://localhost:8080"}  # noqa: RUF012
    window, largest_window, parameters = 10**6, 10**6, f"num_predict {OUTPUT}"
    capabilities = ("completion", "tools", "vision", "thinking")

    def _answer(self, request):
        if request.url.path == "/api/show":
            about = {"general.architecture": "qwen3", "qwen3.context_length": self.largest_window}
            shown = {"capabilities": self.capabilities, "model_info": about, "parameters": self.parameters}
            return httpx.Response(200, json=shown)
        return super()._answer(request)

    def framed(self, events):
        return b"".join(jsontext.dumps(event).encode() + b"\n" for event in events)

    def schema(self, body):
        return body["format"] if isinstance(body.get("format"), dict) else None

    def system(self, body):
        return body["messages"][0]["content"]

    def tools(self, body):
        return {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}

    def standard(self, body):
        return {key: value for key, value in body.items() if key not in ("truncate", "shift")}

    def check(self, body):
        require(body.get("truncate") is False and body.get("shift") is False, "a long prompt would be cut in silence")
        require("stream" in body, "it would stream, asked or not")
        require(not ("tools" in body and "format" in body), "the schema would suppress every tool call")
        require(not body.get("think") or "thinking" in self.capabilities, "does not support thinking")
        words = sum(len(message["content"].split()) for message in body["messages"])
        window = min(body.get("options", {}).get("num_ctx", self.window), self.largest_window)
        require(words <= window, "the input length exceeds the context length")
        for schema in self.tools(body).values():
            rules.ollama_tool(schema)
        rules.grammar(self.schema(body))

    def reply(self, say, body):
        calls = [{"id": id, "function": {"name": name, "arguments": _as_object(args)}} for name, args, id in say.calls]
        return {
            "model": f"{body['model']}-dated",
            "message": {"role": "assistant", "content": say.text, "thinking": "Let me see.", "tool_calls": calls},
            **{"done": True, "done_reason": {"end": "stop"}.get(say.stop, say.stop)},
            **{"prompt_eval_count": INPUT, "eval_count": OUTPUT},
        }

    def events(self, reply):
        message = reply["message"]
        deltas = [{key: piece} for key in ("thinking", "content") for piece in pieces(message[key])]
        deltas += [{"tool_calls": [call]} for call in message["tool_calls"]]
        events = [{"message": {"role": "assistant", **delta}, "done": False} for delta in deltas]
        return [*events, {**reply, "message": {"role": "assistant", "content": ""}}]


class FakeTypesafe(Fake):
    """An item maps a question's name to its probabilities: a dict by option, a list by level, or one for yes."""

    api, vendor, name, path = "systemone", "typesafe", "jev-latest", r"(/typesafe)?/v1/systemone"

    def check(self, body):
        require(body["questions"], "there must be a question")
        for question in body["questions"].values():
            most = {"choice": 255, "score": 10}.get(question["type"])
            require(most is None or 1 <= len(question["criteria"]) <= most, "too many criteria")

    def written(self, item, body):
        return item

    def reply(self, shares, body):
        answers = {}
        for name, question in body["questions"].items():
            kind, given = question["type"], shares[name]
            if kind == "choice":
                every = {option: given.get(option, 0.0) for option in question["criteria"]}
                answer = {"choice": max(every, key=every.get), "probabilities": every, "confidence": 0.8}
            elif kind == "score":
                answer = {
                    "score": sum(level * share for level, share in enumerate(given)),
                    "probabilities": {str(level): share for level, share in enumerate(given)},
                    "legend": {str(level): text for level, text in enumerate(question["criteria"])},
                    "confidence": 0.4,
                }
            else:
                answer = {"noul": given}
            answers[name] = {"type": kind, **answer}
        return {"model": "jev-1.13.0", "usage": {"input_tokens": INPUT, "output_tokens": OUTPUT}, "answers": answers}


WRITERS = [FakeChat, FakeResponses, FakeMessages, FakeGemini, FakeLocal, FakeDeepSeek, FakeOllama]
"""Every fake whose model writes text."""
